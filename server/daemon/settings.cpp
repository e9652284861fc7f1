#include "server/daemon/settings.h"

#include <algorithm>
#include <array>

#include "common/base/quantities.h"

namespace neutrond::startup {
namespace {

using std::chrono::milliseconds;
using Text = std::string_view;

template <typename Field, typename Value>
Result<> assign(Field& field, Result<Value> parsed) {
  ASSIGN_OR_RETURN(field, std::move(parsed));
  return {};
}

Result<> assign(std::string& field, Text text) {
  field = text;
  return {};
}

/// An empty value is most often a shell variable that is not set, and must not turn a check off.
Result<> assign_security_file(std::string& field, Text text) {
  if (text.empty()) return fail(ErrorCode::invalid_option, "the value is empty");
  return assign(field, text);
}

Result<bool> parse_toggle(Text text) {
  if (text == "true" || text == "1" || text == "yes") return true;
  if (text == "false" || text == "0" || text == "no") return false;
  return fail(ErrorCode::invalid_option, "'{}' is neither true nor false", text);
}

template <typename Value>
Result<Value> positive(Result<Value> parsed) {
  if (parsed && *parsed == Value{}) return fail(ErrorCode::invalid_option, "it must be more than 0");
  return parsed;
}

Result<int64_t> size_up_to(Text text, int64_t most) {
  ASSIGN_OR_RETURN(const int64_t size, positive(parse_size(text)));
  if (size > most) return fail(ErrorCode::invalid_option, "it may be at most {}", size_text(most));
  return size;
}

Result<milliseconds> time_limit(Text text) { return positive(parse_duration(text)); }

Result<std::chrono::seconds> whole_seconds(Text text) {
  ASSIGN_OR_RETURN(const milliseconds time, time_limit(text));
  return std::chrono::ceil<std::chrono::seconds>(time);
}

Result<Address> parse_port(Text text) {
  auto address = Address::parse(text);
  if (!address || address->is_socket()) return fail(ErrorCode::invalid_option, "'{}' is not HOST:PORT", text);
  return address;
}

Result<telemetry::Severity> parse_severity(Text text) {
  constexpr std::array<Text, 4> kNames{"debug", "info", "warning", "error"};
  const auto* found = std::ranges::find(kNames, text);
  if (found != kNames.end()) return static_cast<telemetry::Severity>(found - kNames.begin());
  return fail(ErrorCode::invalid_option, "'{}' is not debug, info, warning or error", text);
}

using enum Setting::Form;
constexpr int64_t kTwoGiB = int64_t{1} << 31;  // The most that FlatBuffers and protobuf can address.

constexpr Setting kSettings[] = {
    {"Addresses", "listen", "ADDRESS", "", "Where to serve gRPC: unix:PATH or HOST:PORT",
     [](Settings& s, Text text) { return assign(s.listen, Address::parse(text)); }},
    {"Addresses", "http", "HOST:PORT", "", "Where to serve /metrics, /healthz and /readyz",
     [](Settings& s, Text text) { return assign(s.http, parse_port(text)); }},

    {"Security", "tls-cert", "FILE", "", "The daemon's certificate chain, in PEM",
     [](Settings& s, Text text) { return assign_security_file(s.tls_certificate_file, text); }, path},
    {"Security", "tls-key", "FILE", "", "Its private key, in PEM",
     [](Settings& s, Text text) { return assign_security_file(s.tls_key_file, text); }, path},
    {"Security", "tls-client-ca", "FILE", "", "Demand a client certificate from one of these authorities",
     [](Settings& s, Text text) { return assign_security_file(s.tls_client_ca_file, text); }, path},
    {"Security", "tokens", "FILE", "", "Demand one of these bearer tokens",
     [](Settings& s, Text text) { return assign_security_file(s.tokens_file, text); }, path},
    {"Security", "insecure", "", "", "Listen beyond loopback without tokens or client certificates",
     [](Settings& s, Text text) { return assign(s.insecure, parse_toggle(text)); }, toggle},

    {"Cache", "cache-dir", "DIR", "", "Where results outlive the daemon; without it they stay in memory",
     [](Settings& s, Text text) { return assign(s.cache.directory, text); }, path},
    {"Cache", "cache-memory", "SIZE", "256MiB", "The size of the memory tier",
     [](Settings& s, Text text) { return assign(s.cache.memory_bytes, parse_size(text)); }},
    {"Cache", "cache-disk", "SIZE", "4GiB", "The size of the disk tier",
     [](Settings& s, Text text) { return assign(s.cache.disk_bytes, parse_size(text)); }},
    {"Cache", "share-cache-dir", "", "", "Share the folder with other daemons that set this",
     [](Settings& s, Text text) { return assign(s.cache.share_directory, parse_toggle(text)); }, toggle},
    {"Cache", "redis", "URL", "", "A tier shared by replicas: redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB]",
     [](Settings& s, Text text) { return assign(s.cache.redis.url, text); }},
    {"Cache", "redis-signing-key", "FILE", "", "Sign what goes to Redis, and use only what replicas signed",
     [](Settings& s, Text text) { return assign_security_file(s.redis_signing_key_file, text); }, path},
    {"Cache", "redis-tls-ca", "FILE", "", "Trust this authority for rediss://, and not the system's",
     [](Settings& s, Text text) { return assign_security_file(s.redis_ca_file, text); }, path},
    {"Cache", "redis-tls-cert", "FILE", "", "A client certificate for Redis, in PEM",
     [](Settings& s, Text text) { return assign_security_file(s.redis_certificate_file, text); }, path},
    {"Cache", "redis-tls-key", "FILE", "", "Its private key, in PEM",
     [](Settings& s, Text text) { return assign_security_file(s.redis_key_file, text); }, path},
    {"Cache", "redis-expiry", "TIME", "14d", "How long Redis keeps an unused entry",
     [](Settings& s, Text text) { return assign(s.cache.redis.expiry, whole_seconds(text)); }},
    {"Cache", "redis-timeout", "TIME", "500ms", "How long to wait for Redis before going on without it",
     [](Settings& s, Text text) { return assign(s.cache.redis.timeout, time_limit(text)); }},
    {"Cache", "redis-lease", "TIME", "5s", "How long a dead replica holds up the others",
     [](Settings& s, Text text) { return assign(s.cache.redis.lease, time_limit(text)); }},

    {"SDK", "sdk", "PYTHON", "", "An interpreter that has NXP's eIQ Neutron SDK; repeat it for several",
     [](Settings& s, Text text) { return assign(s.toolchains.sdk_interpreters.emplace_back(), text); },
     programs},
    {"SDK", "sdk-timeout", "TIME", "300s", "The time limit of one converter run",
     [](Settings& s, Text text) { return assign(s.toolchains.limits.timeout, time_limit(text)); }},
    {"SDK", "sdk-memory", "SIZE", "8GiB", "The memory limit of one run",
     [](Settings& s, Text text) {
       return assign(s.toolchains.limits.memory_bytes, positive(parse_size(text)));
     }},
    {"SDK", "sdk-output", "SIZE", "512MiB", "The most that one run may write",
     [](Settings& s, Text text) {
       return assign(s.toolchains.limits.output_bytes, positive(parse_size(text)));
     }},
    {"SDK", "sdk-runs", "N", "0", "Runs at once; 0 is one for each core",
     [](Settings& s, Text text) {
       return assign(s.toolchains.limits.parallel_runs, parse_count(text, 0, 1024));
     }},
    {"SDK", "work-dir", "DIR", "", "Where runs get their private folders; by default $TMPDIR",
     [](Settings& s, Text text) { return assign(s.toolchains.work_directory, text); }, path},

    {"Limits", "workers", "N", "0", "Compiles at once; 0 is one for each core, and at least 4",
     [](Settings& s, Text text) { return assign(s.jobs.workers, parse_count(text, 0, 1024)); }},
    {"Limits", "max-queued", "N", "64", "Compiles that may wait, and likewise analyses",
     [](Settings& s, Text text) { return assign(s.jobs.max_queued, parse_count(text, 0, 100'000)); }},
    {"Limits", "job-memory", "SIZE", "2GiB", "The memory budget of all admitted jobs",
     [](Settings& s, Text text) { return assign(s.jobs.memory_bytes, positive(parse_size(text))); }},
    {"Limits", "max-upload", "SIZE", "256MiB", "The largest model",
     [](Settings& s, Text text) { return assign(s.max_upload_bytes, size_up_to(text, kTwoGiB / 2)); }},
    {"Limits", "max-nodes", "N", "200000", "The most nodes in a model",
     [](Settings& s, Text text) {
       return assign(s.graph_limits.max_nodes, parse_count(text, 1, 10'000'000));
     }},
    {"Limits", "max-tensor", "SIZE", "2GiB", "The largest tensor",
     [](Settings& s, Text text) {
       return assign(s.graph_limits.max_tensor_bytes, size_up_to(text, kTwoGiB));
     }},
    {"Limits", "stream-idle", "TIME", "30s", "How long a client may keep a stream waiting",
     [](Settings& s, Text text) { return assign(s.stream_idle, time_limit(text)); }},

    {"Process", "drain-timeout", "TIME", "330s", "How long open calls may go on after SIGTERM",
     [](Settings& s, Text text) { return assign(s.drain_timeout, parse_duration(text)); }},
    {"Process", "idle-exit", "TIME", "0", "Exit after this long without a job; 0 is never",
     [](Settings& s, Text text) { return assign(s.idle_exit, parse_duration(text)); }},
    {"Process", "log-level", "LEVEL", "info", "debug, info, warning or error",
     [](Settings& s, Text text) { return assign(s.log_level, parse_severity(text)); }},
};

}  // namespace

std::span<const Setting> settings_table() { return kSettings; }

}  // namespace neutrond::startup
