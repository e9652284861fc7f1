#include "server/rpc/tls.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

namespace neutrond::rpc {
namespace {

constexpr size_t kMostRememberedCertificates = 10'000;

/// Through gRPC's C API. Its C++ API reloads only by reading the files itself, which would take up a
/// certificate that has expired or is not the key's, and then fail every handshake.
class ReplaceableCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReplaceableCredentials(const Replaceable<TlsFiles>& files) : files_(files) {}

 private:
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const auto demand = files_.get()->authorities.text.empty()
                            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(demand, fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  /// gRPC calls it once at the start, and then on the listener's thread before each handshake.
  static grpc_ssl_certificate_config_reload_status fetch(void* credentials,
                                                         grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReplaceableCredentials*>(credentials);
    const auto files = self.files_.get();
    if (std::exchange(self.in_use_, files) == files) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair identity{files->key.text.c_str(), files->chain.text.c_str()};
    // gRPC asserts that a reloaded configuration has authorities, even if it asks clients for no certificate.
    const Pem& authorities = files->authorities.text.empty() ? files->chain : files->authorities;
    *config = grpc_ssl_server_certificate_config_create(authorities.text.c_str(), &identity, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Replaceable<TlsFiles>& files_;
  std::shared_ptr<const TlsFiles> in_use_;
};

std::string property_of(const grpc::AuthContext& connection, const char* name) {
  const auto values = connection.FindPropertyValues(name);
  return values.empty() ? "" : std::string(values.front().data(), values.front().size());
}

}  // namespace

std::shared_ptr<grpc::ServerCredentials> replaceable_credentials(const Replaceable<TlsFiles>& files) {
  return std::make_shared<ReplaceableCredentials>(files);
}

std::string client_name(const grpc::AuthContext& connection) {
  const std::string common = property_of(connection, GRPC_X509_CN_PROPERTY_NAME);
  return common.empty() ? property_of(connection, GRPC_X509_SAN_PROPERTY_NAME) : common;
}

Result<> ClientCertificates::check(const grpc::AuthContext& connection,
                                   const std::shared_ptr<const TlsFiles>& files) {
  const std::string certificate = property_of(connection, GRPC_X509_PEM_CERT_PROPERTY_NAME);
  const Digest digest = sha256(certificate);
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const std::lock_guard lock(mutex_);
  if (std::exchange(files_, files) != files || accepted_.size() > kMostRememberedCertificates)
    accepted_.clear();
  // By the certificate alone, since a resumed session does not show the rest of its chain again.
  if (const auto known = accepted_.find(digest); known != accepted_.end() && now < known->second) return {};
  const std::string chain =
      certificate + "\n" + property_of(connection, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME);
  ASSIGN_OR_RETURN(const Expiry expiry, verify_peer(chain, TlsRole::client, files->authorities));
  accepted_[digest] = expiry;
  return {};
}

}  // namespace neutrond::rpc
