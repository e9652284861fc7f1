#pragma once

#include "common/host/certificates.h"
#include "server/admission/access.h"
#include "server/daemon/reloader.h"
#include "server/daemon/settings.h"

namespace neutrond::startup {

/// The daemon's tokens, certificates and keys, as their files were when they were last good.
class Secrets {
 public:
  /// Both must outlive it.
  Secrets(const Settings& settings, telemetry::Metrics& metrics)
      : settings_(settings), metrics_(metrics), reloader_(metrics) {}

  /// Reads them for the first time.
  Result<> load();
  Reloader& reloader() { return reloader_; }

  const Replaceable<Access>& access() const { return access_; }
  /// Null without TLS.
  const Replaceable<TlsFiles>* tls() const {
    return settings_.tls_certificate_file.empty() ? nullptr : &tls_;
  }
  /// The settings' own, with the secrets for Redis.
  cache::RedisConfig redis() const;
  /// Whether no client can complete a handshake any more.
  bool has_expired() const;

 private:
  Result<> load_tokens();
  Result<> load_tls();
  Result<> load_redis_tls();
  Result<> load_signing_keys();

  const Settings& settings_;
  telemetry::Metrics& metrics_;
  Replaceable<Access> access_;
  Replaceable<TlsFiles> tls_;
  Expiry expiry_ = Expiry::max();
  Replaceable<std::shared_ptr<ssl_ctx_st>> redis_tls_;
  Replaceable<cache::SigningKeys> signing_keys_;
  Reloader reloader_;
};

}  // namespace neutrond::startup
