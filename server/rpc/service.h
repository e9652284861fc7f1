#pragma once

#include <memory>

#include "server/rpc/exchange.h"

namespace grpc {
class Service;
}

namespace neutrond::rpc {

/// neutrond.v1.CompilerService.
std::unique_ptr<grpc::Service> make_service(Daemon& daemon);

}  // namespace neutrond::rpc
