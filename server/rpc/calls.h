#pragma once

#include <grpcpp/support/server_callback.h>

#include "server/rpc/call_context.h"

// The reactors of the two RPCs that run jobs. `daemon.open_calls` owns each until gRPC is done with it.
namespace neutrond::rpc {

using CompileReactor = grpc::ServerBidiReactor<v1::CompileRequest, v1::CompileResponse>;

CompileReactor* serve_stream(Daemon& daemon, grpc::CallbackServerContext& context);

grpc::ServerUnaryReactor* serve_inline(Daemon& daemon, grpc::CallbackServerContext& context,
                                       const v1::CompileInlineRequest& request,
                                       v1::CompileInlineResponse& response);

}  // namespace neutrond::rpc
