#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/formats/pte/limits.h"
#include "common/host/address.h"
#include "server/admission/worker_pool.h"
#include "server/cache/cache.h"
#include "server/telemetry/log.h"
#include "server/toolchain/toolchains.h"

namespace neutrond::startup {

/// The defaults are in settings_table().
struct Settings {
  std::optional<Address> listen;
  std::optional<Address> http;
  std::string tls_certificate_file;
  std::string tls_key_file;
  std::string tls_client_ca_file;
  std::string tokens_file;
  bool insecure = false;

  cache::Config cache;
  std::string redis_signing_key_file;
  std::string redis_ca_file;
  std::string redis_certificate_file;
  std::string redis_key_file;
  ToolchainSettings toolchains;

  PoolLimits jobs;
  int64_t max_upload_bytes = 0;
  GraphLimits graph_limits;
  std::chrono::milliseconds stream_idle{};

  std::chrono::milliseconds drain_timeout{};
  std::chrono::milliseconds idle_exit{};  // Zero for never.
  telemetry::Severity log_level = telemetry::Severity::info;
};

/// One setting. `cache-dir` is the flag --cache-dir, the variable NEUTROND_CACHE_DIR and the key
/// cache-dir of a configuration file.
struct Setting {
  enum class Form {
    value,
    toggle,    // A flag without a value.
    path,      // In a file, relative to that file.
    programs,  // Any number of paths or bare names. A variable separates them with colons.
  };

  std::string_view group;
  std::string_view name;
  std::string_view value_name;
  std::string_view default_value;
  std::string_view help;
  Result<> (*apply)(Settings& settings, std::string_view text);
  Form form = Form::value;
};

std::span<const Setting> settings_table();

}  // namespace neutrond::startup
