#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/rpc/call_context.h"

namespace neutrond::rpc {

/// neutrond.v1.CompilerService.
std::unique_ptr<grpc::Service> make_service(Daemon& daemon);

}  // namespace neutrond::rpc
