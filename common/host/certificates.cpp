#include "common/host/certificates.h"

#include <fmt/chrono.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/base/text.h"
#include "common/host/files.h"

namespace neutrond {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Certificates = std::vector<Owned<X509>>;

Result<Pem> read_pem(const std::string& path) {
  if (path.empty()) return Pem{};
  ASSIGN_OR_RETURN(const Bytes contents, read_file(expand_home(path), 4 << 20));
  if (contents.empty()) return fail(ErrorCode::invalid_option, "{} is empty", path);
  if (contents.view().contains("-----BEGIN ")) return Pem{path, std::string(trimmed_text(contents.view()))};
  return fail(ErrorCode::invalid_option, "{} is not a PEM file: it has no -----BEGIN line", path);
}

Owned<BIO> reader_of(const Pem& pem) {
  return {BIO_new_mem_buf(pem.text.data(), static_cast<int>(pem.text.size())), BIO_free_all};
}

/// Without it, OpenSSL would ask the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Result<Certificates> certificates_in(const Pem& pem) {
  const auto reader = reader_of(pem);
  Certificates certificates;
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, no_passphrase, nullptr))
    certificates.emplace_back(next, X509_free);
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string cause = take_openssl_error();
  if (!reached_end)
    return fail(ErrorCode::invalid_option, "{} has a damaged certificate: {}", pem.path, cause);
  if (certificates.empty()) return fail(ErrorCode::invalid_option, "{} holds no certificate", pem.path);
  return certificates;
}

Expiry time_of(const ASN1_TIME* time) {
  std::tm fields{};
  ASN1_TIME_to_tm(time, &fields);
  return Expiry(std::chrono::seconds(timegm(&fields)));
}

Expiry expiry_of(const X509* certificate) { return time_of(X509_get0_notAfter(certificate)); }

std::string date_text(Expiry time) {
  return fmt::format("{:%Y-%m-%d %H:%M} UTC", fmt::gmtime(time.time_since_epoch().count()));
}

std::string name_text(const X509_NAME* name) {
  std::array<char, 256> text{};
  return X509_NAME_oneline(name, text.data(), text.size());
}

std::string title_of(const X509* certificate) {
  return fmt::format("the certificate '{}'", name_text(X509_get_subject_name(certificate)));
}

/// A predicate, or nothing if the certificate is valid now.
std::string fault_in_time(const X509* certificate) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const Expiry start = time_of(X509_get0_notBefore(certificate));
  if (now >= expiry_of(certificate)) return "expired on " + date_text(expiry_of(certificate));
  return now < start ? "is not yet valid: it begins on " + date_text(start) : "";
}

Result<Expiry> use_identity(SSL_CTX* context, const TlsFiles& files, TlsRole role) {
  ASSIGN_OR_RETURN(const Certificates chain, certificates_in(files.chain));
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader_of(files.key).get(), nullptr, no_passphrase, nullptr), EVP_PKEY_free);
  const bool matches = key && X509_check_private_key(chain.front().get(), key.get()) == 1;
  ERR_clear_error();
  if (!key) {
    return fail(ErrorCode::invalid_option, "{} {}", files.key.path,
                files.key.text.contains("ENCRYPTED") ? "is encrypted; `openssl pkey` removes its passphrase"
                                                     : "holds no private key");
  }
  if (!matches) {
    return fail(ErrorCode::invalid_option, "the key in {} does not match the certificate in {}",
                files.key.path, files.chain.path);
  }

  const bool serves = role == TlsRole::server;
  if (X509_check_purpose(chain.front().get(), serves ? X509_PURPOSE_SSL_SERVER : X509_PURPOSE_SSL_CLIENT,
                         0) != 1) {
    return fail(ErrorCode::invalid_option, "the key usage of the certificate in {} is not a TLS {}'s",
                files.chain.path, serves ? "server" : "client");
  }
  Expiry earliest = Expiry::max();
  for (const auto& certificate : chain) {
    if (const std::string fault = fault_in_time(certificate.get()); !fault.empty())
      return fail(ErrorCode::invalid_option, "{} in {} {}", title_of(certificate.get()), files.chain.path,
                  fault);
    earliest = std::min(earliest, expiry_of(certificate.get()));
    const bool taken = certificate == chain.front()
                           ? SSL_CTX_use_cert_and_key(context, certificate.get(), key.get(), nullptr, 1) == 1
                           : SSL_CTX_add1_chain_cert(context, certificate.get()) == 1;
    if (!taken)
      return fail(ErrorCode::invalid_option, "TLS cannot use {}: {}", files.chain.path, take_openssl_error());
  }
  return earliest;
}

Result<> trust(X509_STORE* store, const Pem& authorities) {
  if (authorities.text.empty()) {
    X509_STORE_set_default_paths(store);
    return {};
  }
  ASSIGN_OR_RETURN(const Certificates certificates, certificates_in(authorities));
  for (const auto& certificate : certificates) X509_STORE_add_cert(store, certificate.get());
  return {};
}

}  // namespace

Result<TlsFiles> TlsFiles::read(const std::string& chain, const std::string& key,
                                const std::string& authorities) {
  TlsFiles files;
  ASSIGN_OR_RETURN(files.chain, read_pem(chain));
  ASSIGN_OR_RETURN(files.key, read_pem(key));
  ASSIGN_OR_RETURN(files.authorities, read_pem(authorities));
  return files;
}

Result<Expiry> check_identity(const TlsFiles& files, TlsRole role) {
  return use_identity(Owned<SSL_CTX>(SSL_CTX_new(TLS_method()), SSL_CTX_free).get(), files, role);
}

Result<Expiry> check_authorities(const Pem& authorities) {
  ASSIGN_OR_RETURN(const Certificates certificates, certificates_in(authorities));
  Expiry latest = Expiry::min();
  for (const auto& certificate : certificates) latest = std::max(latest, expiry_of(certificate.get()));
  if (latest > std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now())) return latest;
  return fail(ErrorCode::invalid_option, "the last authority in {} expired on {}", authorities.path,
              date_text(latest));
}

Result<Expiry> verify_peer(std::string_view chain, TlsRole role, const Pem& authorities) {
  ASSIGN_OR_RETURN(const Certificates shown, certificates_in({"the peer's chain", std::string(chain)}));
  const Owned<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  RETURN_IF_ERROR(trust(store.get(), authorities));
  const Owned<STACK_OF(X509)> untrusted(sk_X509_new_null(),
                                        [](STACK_OF(X509) * list) { sk_X509_free(list); });
  for (const auto& certificate : shown) sk_X509_push(untrusted.get(), certificate.get());

  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(check.get(), store.get(), shown.front().get(), untrusted.get());
  X509_STORE_CTX_set_default(check.get(), role == TlsRole::client ? "ssl_client" : "ssl_server");
  const bool verified = X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  if (verified) {
    const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(check.get());
    Expiry earliest = Expiry::max();
    for (int i = 0; i < sk_X509_num(path); ++i)
      earliest = std::min(earliest, expiry_of(sk_X509_value(path, i)));
    return earliest;
  }
  const X509* culprit = X509_STORE_CTX_get_current_cert(check.get());
  if (culprit == nullptr) culprit = shown.front().get();
  const std::string fault = fault_in_time(culprit);
  if (!fault.empty()) return fail(ErrorCode::invalid_option, "{} {}", title_of(culprit), fault);
  return fail(ErrorCode::invalid_option, "{} from '{}' is not trusted: {}", title_of(culprit),
              name_text(X509_get_issuer_name(culprit)),
              X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
}

Result<std::shared_ptr<SSL_CTX>> client_context(const TlsFiles& files) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  RETURN_IF_ERROR(trust(SSL_CTX_get_cert_store(context.get()), files.authorities));
  if (!files.chain.text.empty()) RETURN_IF_ERROR(use_identity(context.get(), files, TlsRole::client));
  return context;
}

std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason was given";
}

}  // namespace neutrond
