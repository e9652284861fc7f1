#pragma once

#include <grpcpp/support/channel_arguments.h>

#include <string>
#include <string_view>

#include "common/host/certificates.h"

namespace neutrond::client {

/// Turns gRPC's words for a connection that failed into its cause and what to do. `tls` is null for plain
/// text. It may connect once more, to see the server's certificate, and sends nothing then.
std::string connection_advice(std::string_view cause, const TlsFiles* tls, const std::string& target,
                              const grpc::ChannelArguments& arguments);

}  // namespace neutrond::client
