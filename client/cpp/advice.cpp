#include "client/cpp/advice.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/tls_certificate_verifier.h>

#include "common/host/replaceable.h"

namespace neutrond::client {
namespace {

namespace experimental = grpc::experimental;

/// Keeps the server's chain, and refuses it.
class ChainRecorder final : public experimental::ExternalCertificateVerifier {
 public:
  explicit ChainRecorder(std::shared_ptr<Replaceable<std::string>> chain) : chain_(std::move(chain)) {}

  bool Verify(experimental::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*later*/, grpc::Status* verdict) override {
    const grpc::string_ref chain = request->peer_cert_full_chain();
    chain_->set({chain.begin(), chain.end()});
    *verdict = {grpc::UNAUTHENTICATED, "only looking"};
    return true;
  }
  void Cancel(experimental::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  const std::shared_ptr<Replaceable<std::string>> chain_;
};

/// gRPC 1.51 does not say why it refused a certificate. Asking through gRPC takes the same proxy as the call.
std::string chain_shown_by(const std::string& target, const grpc::ChannelArguments& arguments) {
  const auto chain = std::make_shared<Replaceable<std::string>>();
  experimental::TlsChannelCredentialsOptions options;
  options.set_verify_server_certs(false);
  options.set_certificate_verifier(experimental::ExternalCertificateVerifier::Create<ChainRecorder>(chain));
  const auto channel = grpc::CreateCustomChannel(target, experimental::TlsCredentials(options), arguments);
  const auto deadline = std::chrono::system_clock::now() + std::chrono::seconds(4);
  for (auto state = channel->GetState(true);
       state != GRPC_CHANNEL_TRANSIENT_FAILURE && channel->WaitForStateChange(state, deadline);) {
    state = channel->GetState(false);
  }
  return *chain->get();
}

std::string certificate_advice(const std::string& chain, const TlsFiles& tls) {
  const auto verified = verify_peer(chain, TlsRole::server, tls.authorities);
  const std::string why =
      chain.empty() || verified ? "its certificate is not trusted" : verified.error().message;
  return why + (why.contains("not trusted") ? ". Name its authority with --server-ca"
                                            : ". Tell the daemon's operator, or check this machine's clock");
}

/// A daemon that refuses the handshake's last step does not say so.
std::string hang_up_advice(const TlsFiles* tls) {
  if (tls == nullptr) return "If the daemon has TLS, write grpcs://HOST:PORT";
  if (tls->chain.text.empty()) return "The daemon may want a client certificate; give one with --client-cert";
  // It was good when the client was made, which may be long ago.
  if (const auto valid = check_identity(*tls); !valid)
    return "The daemon refuses it, since " + valid.error().message;
  return fmt::format("The daemon may not accept the client certificate in {}; ask its operator for one",
                     tls->chain.path);
}

}  // namespace

std::string connection_advice(std::string_view cause, const TlsFiles* tls, const std::string& target,
                              const grpc::ChannelArguments& arguments) {
  if (tls != nullptr && cause.contains("certificate verify failed"))
    return certificate_advice(chain_shown_by(target, arguments), *tls);
  if (cause.contains("is not in peer certificate"))
    return "its certificate is for another name. Write the name that it has in the address";
  if (cause.contains("wrong version number"))
    return "it does not speak TLS. Leave out grpcs:// and the PEM files, or give the daemon --tls-cert";

  for (const std::string_view preamble : {"last error: UNKNOWN: ", "last error: UNAVAILABLE: "}) {
    if (const size_t at = cause.find(preamble); at != std::string_view::npos)
      cause.remove_prefix(at + preamble.size());
  }
  if (cause.contains("refused") || cause.contains("No such file"))
    return fmt::format("{}. Start neutrond there, or name no server to use the per-user daemon", cause);
  if (cause.contains("Socket closed") || cause.contains("reset by peer") || cause.contains("Broken pipe") ||
      cause.contains("alert")) {
    return fmt::format("{}. {}", cause, hang_up_advice(tls));
  }
  return std::string(cause);
}

}  // namespace neutrond::client
