#include "server/daemon/secrets.h"

#include <algorithm>
#include <sstream>

#include "common/base/text.h"
#include "server/daemon/toml_files.h"

namespace neutrond::startup {
namespace {

constexpr size_t kShortestSigningKey = 32;
/// An entry that none of them has signed is tried against each.
constexpr size_t kMostSigningKeys = 8;

}  // namespace

Result<> Secrets::load() {
  const Settings& s = settings_;
  if (s.tls_certificate_file.empty() != s.tls_key_file.empty() || (!tls() && !s.tls_client_ca_file.empty()))
    return fail(ErrorCode::invalid_option, "TLS needs both --tls-cert and --tls-key");
  if (s.redis_certificate_file.empty() != s.redis_key_file.empty())
    return fail(ErrorCode::invalid_option, "--redis-tls-cert and --redis-tls-key must be given together");
  const bool redis_has_tls = s.cache.redis.url.starts_with("rediss://");
  if (!redis_has_tls && !(s.redis_ca_file.empty() && s.redis_key_file.empty()))
    return fail(ErrorCode::invalid_option,
                "the --redis-tls settings need a --redis that starts with rediss://");

  RETURN_IF_ERROR(reloader_.watch("tokens", {s.tokens_file}, [this] { return load_tokens(); }));
  if (tls()) {
    RETURN_IF_ERROR(reloader_.watch("tls", {s.tls_certificate_file, s.tls_key_file, s.tls_client_ca_file},
                                    [this] { return load_tls(); }));
  }
  if (redis_has_tls) {
    RETURN_IF_ERROR(reloader_.watch("redis_tls",
                                    {s.redis_certificate_file, s.redis_key_file, s.redis_ca_file},
                                    [this] { return load_redis_tls(); }));
  }
  if (s.redis_signing_key_file.empty()) return {};
  return reloader_.watch("redis_signing_key", {s.redis_signing_key_file},
                         [this] { return load_signing_keys(); });
}

cache::RedisConfig Secrets::redis() const {
  cache::RedisConfig config = settings_.cache.redis;
  config.tls = &redis_tls_;
  if (!settings_.redis_signing_key_file.empty()) config.signing_keys = &signing_keys_;
  return config;
}

bool Secrets::has_expired() const {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()) >= expiry_;
}

Result<> Secrets::load_tokens() {
  Access access;
  if (!settings_.tokens_file.empty()) {
    ASSIGN_OR_RETURN(access, read_tokens(settings_.tokens_file));
  }
  access.anonymous.admin = settings_.listen && settings_.listen->is_local() &&
                           settings_.tls_client_ca_file.empty() && !settings_.insecure;
  access_.set(std::move(access));
  return {};
}

Result<> Secrets::load_tls() {
  ASSIGN_OR_RETURN(TlsFiles files, TlsFiles::read(settings_.tls_certificate_file, settings_.tls_key_file,
                                                  settings_.tls_client_ca_file));
  ASSIGN_OR_RETURN(const Expiry own, check_identity(files, TlsRole::server));
  Expiry authorities = Expiry::max();
  if (!settings_.tls_client_ca_file.empty()) {
    ASSIGN_OR_RETURN(authorities, check_authorities(files.authorities));
    metrics_.certificate_expires("tls_client_ca", authorities);
  }
  metrics_.certificate_expires("tls_cert", own);
  expiry_ = std::min(own, authorities);
  tls_.set(std::move(files));
  return {};
}

Result<> Secrets::load_redis_tls() {
  ASSIGN_OR_RETURN(const TlsFiles files, TlsFiles::read(settings_.redis_certificate_file,
                                                        settings_.redis_key_file, settings_.redis_ca_file));
  ASSIGN_OR_RETURN(auto context, client_context(files));
  if (!settings_.redis_ca_file.empty()) {
    ASSIGN_OR_RETURN(const Expiry expiry, check_authorities(files.authorities));
    metrics_.certificate_expires("redis_tls_ca", expiry);
  }
  if (!settings_.redis_certificate_file.empty()) {
    ASSIGN_OR_RETURN(const Expiry expiry, check_identity(files));
    metrics_.certificate_expires("redis_tls_cert", expiry);
  }
  redis_tls_.set(std::move(context));
  return {};
}

Result<> Secrets::load_signing_keys() {
  const std::string& path = settings_.redis_signing_key_file;
  ASSIGN_OR_RETURN(const Bytes contents, read_file(path, 64 << 10));
  std::istringstream words{std::string(trimmed_text(contents.view()))};
  cache::SigningKeys keys;
  for (std::string key; words >> key;) keys.push_back(key);
  const auto is_key = [](const std::string& key) {
    return key.size() >= kShortestSigningKey &&
           std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; });
  };
  if (keys.empty() || keys.size() > kMostSigningKeys || !std::ranges::all_of(keys, is_key)) {
    return fail(ErrorCode::invalid_option,
                "{} must hold 1 to {} keys, one a line, each of at least {} ASCII characters and no spaces; "
                "`openssl rand -hex 32` makes one",
                path, kMostSigningKeys, kShortestSigningKey);
  }
  signing_keys_.set(std::move(keys));
  return {};
}

}  // namespace neutrond::startup
