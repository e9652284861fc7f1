#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/error.h"

struct ssl_ctx_st;

// Checks of PEM files, which name the faults that gRPC would report as a failed handshake or not at all.
namespace neutrond {

using Expiry = std::chrono::sys_seconds;

struct Pem {
  std::string path;  // For errors.
  std::string text;
};

/// One side's files. Each may be empty.
struct TlsFiles {
  Pem chain;
  Pem key;
  Pem authorities;  // Those that the other side's certificate must come from.

  /// An empty path gives an empty file.
  static Result<TlsFiles> read(const std::string& chain, const std::string& key,
                               const std::string& authorities);
};

enum class TlsRole { client, server };

/// Fails unless every certificate of the chain is valid now, and the first is the key's and may be used in
/// that role. Gives the earliest expiry.
Result<Expiry> check_identity(const TlsFiles& files, TlsRole role = TlsRole::client);

/// Fails unless there is an authority that has not expired. Gives the latest expiry.
Result<Expiry> check_authorities(const Pem& authorities);

/// Checks the chain that a peer showed, but not its name. Without authorities, the system's are trusted.
/// Gives the earliest expiry. The error is a clause.
Result<Expiry> verify_peer(std::string_view chain, TlsRole role, const Pem& authorities);

/// For connections that demand a trusted server, and show the files' certificate if there is one.
Result<std::shared_ptr<ssl_ctx_st>> client_context(const TlsFiles& files);

/// The cause of this thread's last failure in OpenSSL, which it then forgets.
std::string take_openssl_error();

}  // namespace neutrond
