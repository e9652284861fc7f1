#include "server/daemon/serve.h"

#include <sys/resource.h>

#include "common/host/build_id.h"
#include "common/host/process.h"
#include "server/daemon/handover.h"
#include "server/daemon/lifetime.h"
#include "server/rpc/server.h"
#include "server/telemetry/http.h"

namespace neutrond::startup {
namespace {

using telemetry::log;
using telemetry::Severity;

/// Each connection takes a descriptor, and the usual soft limit allows only a thousand.
void allow_all_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Result<> check_exposure(const Settings& settings) {
  const bool local = settings.listen->is_local();
  const bool has_tokens = !settings.tokens_file.empty();
  if (!local && !has_tokens && settings.tls_client_ca_file.empty() && !settings.insecure) {
    return fail(
        ErrorCode::invalid_option,
        "other machines can reach {}, and nothing checks who calls; add --tokens or --tls-client-ca, or "
        "accept that with --insecure",
        settings.listen->text());
  }
  if (!local && has_tokens && settings.tls_certificate_file.empty()) {
    log(Severity::warning, "no_tls",
        {{"message",
          "clients send no token here unless a proxy adds TLS, or they are told --insecure-token"}});
  }
  if (!settings.cache.redis.url.empty() && settings.redis_signing_key_file.empty()) {
    log(Severity::warning, "unsigned_redis",
        {{"message", "whoever can write to Redis can replace any firmware; add --redis-signing-key"}});
  }
  return {};
}

void log_cache_fault(const cache::Event& event) {
  if (event.message.empty()) return;
  log(Severity::warning, "cache", {{"tier", name_of(event.tier)}, {"message", event.message}});
}

}  // namespace

Result<> serve(Settings settings) {
  telemetry::set_least_severity(settings.log_level);
  allow_all_descriptors();
  catch_reload_signal();
  if (!settings.listen) return fail(ErrorCode::invalid_option, "--listen is missing; see `neutrond --help`");
  ASSIGN_OR_RETURN(const std::string build_id, read_build_id("/proc/self/exe"));
  telemetry::Metrics metrics(build_id);
  Secrets secrets(settings, metrics);
  RETURN_IF_ERROR(secrets.load());
  RETURN_IF_ERROR(check_exposure(settings));
  ASSIGN_OR_RETURN(const Toolchains toolchains, Toolchains::probe(settings.toolchains));

  catch_stop_signals();
  settings.cache.redis = secrets.redis();
  settings.cache.observer = log_cache_fault;
  ASSIGN_OR_RETURN(const auto cache, cache::Cache::open(settings.cache));

  const jobs::Observer observer{std::bind_front(&telemetry::Metrics::stage_ended, &metrics),
                                std::bind_front(&telemetry::Metrics::toolchain_ran, &metrics)};
  // A worker mostly waits for converters, so even a small machine needs a few.
  if (settings.jobs.workers == 0) settings.jobs.workers = std::max(4, usable_cores());
  jobs::Dispatcher dispatcher(
      {toolchains, *cache, build_id, settings.max_upload_bytes, settings.graph_limits, observer},
      settings.jobs);
  const rpc::ServerSettings rpc_settings{*settings.listen, secrets.access(), secrets.tls(),
                                         settings.stream_idle};
  ASSIGN_OR_RETURN(const auto server, rpc::Server::start(rpc_settings, dispatcher, metrics));
  RETURN_IF_ERROR(listen_as_successor(*settings.listen, [&] { return server->listen(); }));

  Lifetime lifetime(settings, secrets, *cache, dispatcher, *server);
  std::unique_ptr<telemetry::HttpServer> http;
  if (settings.http) {
    const auto scrape = [&] {
      return metrics.text({cache->statistics(), dispatcher.load(),
                           static_cast<int64_t>(server->open_calls().size()),
                           secrets.access().get()->by_tenant(dispatcher.usage())});
    };
    const telemetry::HttpSources sources{scrape, [&] { return lifetime.why_not_ready(); }};
    ASSIGN_OR_RETURN(http, listen_as_successor(*settings.http, [&] {
                       return telemetry::HttpServer::start(*settings.http, sources);
                     }));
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
  lifetime.run(http.get());
  return {};
}

}  // namespace neutrond::startup
