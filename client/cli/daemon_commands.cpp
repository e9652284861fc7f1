#include <fmt/format.h>

#include "client/cli/terminal.h"
#include "client/cpp/user_daemon.h"
#include "client/report/json.h"
#include "common/base/quantities.h"
#include "common/base/text.h"

namespace neutrond::cli {
namespace {

using Row = report::Page::Row;
using std::to_string;

std::string seconds_text(double seconds) { return duration_text(std::chrono::duration<double>(seconds)); }

/// These calls are quick, so a server that hangs should not hang a script.
client::Outcome<client::Client> impatient_client(client::Settings settings) {
  settings.timeout = settings.timeout.value_or(settings.retry + std::chrono::seconds(30));
  return client::Client::create(std::move(settings));
}

std::vector<Row> usage_rows(const v1::GetStatusResponse& status) {
  std::vector<Row> rows{{"account", "running", "queued", "converting", "reserved", "memory tier", "disk tier",
                         "hits", "misses", "refused", "converter time"}};
  for (const v1::Usage& use : status.usage()) {
    rows.push_back({use.account(), to_string(use.running()), to_string(use.queued()),
                    fmt::format("{} of {}", use.converting(), use.converting() + use.waiting_to_convert()),
                    size_text(use.reserved_bytes()), size_text(use.cache_memory_bytes()),
                    size_text(use.cache_disk_bytes()), to_string(use.hits()), to_string(use.misses()),
                    to_string(use.refused()), seconds_text(use.converter_seconds())});
  }
  return rows;
}

}  // namespace

CommandResult<> show_status(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const client::Client daemon, impatient_client(arguments.connection));
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, daemon.status());
  if (arguments.format == "json") return print(report::to_json(status));

  const std::string& server = arguments.connection.server;
  const v1::Limits& limits = status.limits();
  report::Page page = new_page();
  page.heading(fmt::format("neutrond {}, {}", status.version(), server.empty() ? "per-user" : "at " + server))
      .field("build", status.build_id())
      .field("process",
             fmt::format("{}, up for {}", status.process_id(), seconds_text(status.uptime_seconds())))
      .field("tenant", status.tenant())
      .field("limits", fmt::format("{} a model, {} a tensor, {} nodes", size_text(limits.max_upload_bytes()),
                                   size_text(limits.max_tensor_bytes()), limits.max_nodes()));

  std::vector<Row> toolchains{{"name", "targets", ""}};
  for (const v1::Toolchain& toolchain : status.toolchains()) {
    const bool is_sdk = !toolchain.version().empty();
    const std::string name = is_sdk ? toolchain.name() + "@" + toolchain.version() : toolchain.name();
    toolchains.push_back({name, fmt::format("{}", fmt::join(toolchain.targets(), ", ")),
                          fmt::format("for {}{}", is_sdk ? "the board" : "a host, not for the board",
                                      name == status.default_toolchain() ? " (default)" : "")});
  }
  page.heading("Toolchains").table(toolchains, "<<<");

  std::vector<Row> lanes{{"lane", "running", "queued"}};
  for (const v1::Lane& lane : status.lanes()) {
    lanes.push_back({lane.name(), fmt::format("{} of {}", lane.running(), lane.workers()),
                     fmt::format("{} of {}", lane.queued(), lane.max_queued())});
  }
  page.heading("Load").table(lanes, "<>>");
  if (!status.usage().empty()) page.heading("Use").table(usage_rows(status), "<>>>>>>>>>>");
  return print(page.text());
}

CommandResult<> show_cache(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const client::Client daemon, impatient_client(arguments.connection));
  ASSIGN_OR_RETURN(const v1::GetCacheStatisticsResponse cache, daemon.cache_statistics());
  if (arguments.format == "json") return print(report::to_json(cache));

  std::vector<Row> levels{
      {"level", "memory hits", "disk hits", "redis hits", "shared", "misses", "bypassed", "time saved"}};
  for (const v1::CacheLevel& level : cache.levels()) {
    levels.push_back({level.name(), to_string(level.memory_hits()), to_string(level.disk_hits()),
                      to_string(level.redis_hits()), to_string(level.shared()), to_string(level.misses()),
                      to_string(level.bypassed()), seconds_text(level.saved_seconds())});
  }
  std::vector<Row> tiers{{"tier", "state", "entries", "size", "writes", "evictions", "damaged", "errors"}};
  for (const v1::CacheTier& tier : cache.tiers()) {
    const bool counts = tier.name() != "redis";
    tiers.push_back({tier.name(), tier.healthy() ? "healthy" : "failing",
                     counts ? to_string(tier.entries()) : "-",
                     counts ? size_text(tier.bytes()) + " of " + size_text(tier.limit_bytes()) : "-",
                     to_string(tier.writes()), counts ? to_string(tier.evictions()) : "-",
                     to_string(tier.damaged()), to_string(tier.errors())});
  }
  report::Page page = new_page();
  page.heading("Lookups since the daemon started")
      .table(levels, "<>>>>>>>")
      .heading("Tiers")
      .table(tiers, "<<>>>>>>");
  for (const v1::CacheTier& tier : cache.tiers()) {
    if (!tier.fault().empty()) page.field(tier.name(), tier.fault());
  }
  return print(page.text());
}

CommandResult<> purge_cache(const Arguments& arguments) {
  if (arguments.purges.empty())
    return fail(ErrorCode::invalid_option, "say what to remove: --key, --sdk or --all");
  ASSIGN_OR_RETURN(const client::Client daemon, client::Client::create(arguments.connection));
  uint64_t entries = 0;
  uint32_t replicas = 0;
  std::vector<std::string> failures;
  for (const v1::PurgeCacheRequest& request : arguments.purges) {
    ASSIGN_OR_RETURN(const v1::PurgeCacheResponse purged, daemon.purge_cache(request));
    entries += purged.entries();
    replicas = purged.replicas();
    failures.insert(failures.end(), purged.failures().begin(), purged.failures().end());
  }
  RETURN_IF_ERROR(print(fmt::format("Removed {} {}.\n", entries, entries == 1 ? "entry" : "entries")));
  if (replicas > 0)
    RETURN_IF_ERROR(print(fmt::format("Confirmed by {}.\n", counted(replicas, "other replica"))));
  if (!failures.empty()) return fail(ErrorCode::internal, "{}", fmt::join(failures, "\n"));
  return {};
}

CommandResult<> start_daemon(const Arguments& /*arguments*/) {
  const auto address = client::start_user_daemon();
  if (!address) return std::unexpected(CommandError(ExitStatus::no_daemon, address.error().message));
  return print(address->text() + '\n');
}

CommandResult<> stop_daemon(const Arguments& /*arguments*/) {
  const auto was_running = client::stop_user_daemon();
  if (!was_running) return std::unexpected(CommandError(ExitStatus::no_daemon, was_running.error().message));
  return print(*was_running ? "Stopped the per-user daemon.\n"
                            : "No per-user daemon runs with these settings.\n");
}

}  // namespace neutrond::cli
