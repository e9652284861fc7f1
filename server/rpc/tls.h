#pragma once

#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/server_credentials.h>

#include <mutex>
#include <unordered_map>

#include "common/host/certificates.h"
#include "common/host/replaceable.h"
#include "common/host/sha256.h"

namespace neutrond::rpc {

/// Each handshake uses `files` as they are then. They must outlive the server, and must always or never have
/// authorities.
std::shared_ptr<grpc::ServerCredentials> replaceable_credentials(const Replaceable<TlsFiles>& files);

/// The common name of the client's certificate, or else its first alternative name. Empty if it showed none.
std::string client_name(const grpc::AuthContext& connection);

/// A connection can outlast its client's certificate, and the daemon's trust in its authority. Thread-safe.
class ClientCertificates {
 public:
  /// Fails if a handshake would now refuse the connection's certificate.
  Result<> check(const grpc::AuthContext& connection, const std::shared_ptr<const TlsFiles>& files);

 private:
  std::mutex mutex_;
  std::shared_ptr<const TlsFiles> files_;
  std::unordered_map<Digest, Expiry, DigestHash> accepted_;  // Under `files_`.
};

}  // namespace neutrond::rpc
