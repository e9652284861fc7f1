#include "server/daemon/serve.h"

#include <malloc.h>
#include <semaphore.h>
#include <sys/resource.h>

#include <csignal>

#include "common/host/build_id.h"
#include "common/host/process.h"
#include "server/daemon/toml_files.h"
#include "server/rpc/server.h"
#include "server/telemetry/http.h"

namespace neutrond::startup {
namespace {

using namespace std::chrono_literals;
using telemetry::log;
using telemetry::Severity;

sem_t stop_signals;

/// With handlers, because a converter would inherit a signal that is blocked or ignored.
void catch_signals() {
  sem_init(&stop_signals, 0, 0);
  for (const int number : {SIGTERM, SIGINT}) std::signal(number, [](int) { sem_post(&stop_signals); });
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, [](int) {});
}

/// Each connection takes a descriptor, and the usual soft limit allows only a thousand.
void allow_all_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool signalled_within(std::chrono::nanoseconds time) {
  const auto until = std::chrono::steady_clock::now().time_since_epoch() + time;
  const timespec deadline{until / 1s, (until % 1s).count()};
  return sem_clockwait(&stop_signals, CLOCK_MONOTONIC, &deadline) == 0;
}

Result<std::string> read_pem(const std::string& path) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(const Bytes contents, read_file(path, 4 << 20));
  if (contents.view().contains("-----BEGIN ")) return std::string(contents.view());
  return fail(ErrorCode::invalid_option, "{} is not a PEM file: it has no -----BEGIN line", path);
}

Result<std::optional<rpc::Tls>> read_tls(const Settings& settings) {
  rpc::Tls tls;
  ASSIGN_OR_RETURN(tls.certificate_chain, read_pem(settings.tls_certificate_file));
  ASSIGN_OR_RETURN(tls.private_key, read_pem(settings.tls_key_file));
  ASSIGN_OR_RETURN(tls.client_authorities, read_pem(settings.tls_client_ca_file));
  if (!tls.certificate_chain.empty() && !tls.private_key.empty()) return tls;
  if (tls.certificate_chain.empty() && tls.private_key.empty() && tls.client_authorities.empty())
    return std::nullopt;
  return fail(ErrorCode::invalid_option, "TLS needs both --tls-cert and --tls-key");
}

Result<rpc::ServerSettings> server_settings(const Settings& settings) {
  if (!settings.listen) return fail(ErrorCode::invalid_option, "--listen is missing; see `neutrond --help`");
  rpc::ServerSettings server{.address = *settings.listen, .stream_idle = settings.stream_idle};
  ASSIGN_OR_RETURN(server.tls, read_tls(settings));
  if (!settings.tokens_file.empty()) {
    ASSIGN_OR_RETURN(server.access, read_tokens(settings.tokens_file));
  }
  const bool local = server.address.is_local();
  const bool has_tokens = !server.access.tokens.empty();
  const bool has_certificates = !settings.tls_client_ca_file.empty();
  if (!local && !has_tokens && !has_certificates && !settings.insecure) {
    return fail(
        ErrorCode::invalid_option,
        "other machines can reach {}, and nothing checks who calls; add --tokens or --tls-client-ca, or "
        "accept that with --insecure",
        server.address.text());
  }
  if (!local && has_tokens && !server.tls) {
    log(Severity::warning, "no_tls",
        {{"message",
          "clients send no token here unless a proxy adds TLS, or they are told --insecure-token"}});
  }
  server.access.anonymous.admin = local && !has_certificates && !settings.insecure;
  return server;
}

void log_cache_fault(const cache::Event& event) {
  if (event.message.empty()) return;
  log(Severity::warning, "cache", {{"tier", name_of(event.tier)}, {"message", event.message}});
}

void run_until_stopped(rpc::Server& server, const jobs::Dispatcher& dispatcher, const Settings& settings) {
  const OpenCalls& calls = server.open_calls();
  const auto idle = [&] { return settings.idle_exit > 0ms && calls.idle_time() >= settings.idle_exit; };
  bool signalled = false;
  for (uint64_t tick = 1; !signalled && !idle(); ++tick) {
    signalled = signalled_within(250ms);
    // glibc would keep, in each thread's arena, all that the arena's busiest moment needed.
    if (tick % 8 == 0) malloc_trim(0);
  }

  server.drain();
  log(Severity::info, "draining",
      {{"cause", signalled ? "signal" : "idle"}, {"open_calls", static_cast<int64_t>(calls.size())}});
  const auto deadline = SteadyClock::now() + settings.drain_timeout;
  // A job goes on after its call, to write its entry. Whoever sees the socket close may start a successor.
  const auto busy = [&] {
    return calls.size() > 0 || std::ranges::any_of(dispatcher.load(), &PoolLoad::running);
  };
  // A second signal ends the wait.
  while (busy() && SteadyClock::now() < deadline && !signalled_within(20ms)) {
  }
}

}  // namespace

Result<> serve(Settings settings) {
  telemetry::set_least_severity(settings.log_level);
  allow_all_descriptors();
  ASSIGN_OR_RETURN(const rpc::ServerSettings rpc_settings, server_settings(settings));
  ASSIGN_OR_RETURN(const std::string build_id, read_build_id("/proc/self/exe"));
  ASSIGN_OR_RETURN(const Toolchains toolchains, Toolchains::probe(settings.toolchains));

  catch_signals();
  settings.cache.observer = log_cache_fault;
  ASSIGN_OR_RETURN(const auto cache, cache::Cache::open(settings.cache));

  telemetry::Metrics metrics(build_id);
  const jobs::Observer observer{std::bind_front(&telemetry::Metrics::stage_ended, &metrics),
                                std::bind_front(&telemetry::Metrics::toolchain_ran, &metrics)};
  // A worker mostly waits for converters, so even a small machine needs a few.
  if (settings.jobs.workers == 0) settings.jobs.workers = std::max(4, usable_cores());
  jobs::Dispatcher dispatcher(
      {toolchains, *cache, build_id, settings.max_upload_bytes, settings.graph_limits, observer},
      settings.jobs);
  ASSIGN_OR_RETURN(const auto server, rpc::Server::start(rpc_settings, dispatcher, metrics));

  std::shared_ptr<const void> http;
  if (settings.http) {
    const auto scrape = [&] {
      return metrics.text(
          {cache->statistics(), dispatcher.load(), static_cast<int64_t>(server->open_calls().size())});
    };
    const auto ready = [&] { return !server->open_calls().draining(); };
    ASSIGN_OR_RETURN(http, telemetry::serve_http(*settings.http, {scrape, ready}));
  }

  for (const ToolchainInfo& toolchain : toolchains.list()) {
    log(Severity::info, "toolchain", {{"name", toolchain.name}, {"identity", toolchain.identity}});
  }
  log(Severity::info, "listening",
      {{"address", rpc_settings.address.text()},
       {"http", settings.http ? settings.http->text() : ""},
       {"cache_dir", settings.cache.directory},
       {"redis", settings.cache.redis.url.empty() ? "" : cache::redact_redis_url(settings.cache.redis.url)},
       {"version", version()},
       {"build_id", build_id}});
  run_until_stopped(*server, dispatcher, settings);
  return {};
}

}  // namespace neutrond::startup
