#include "server/rpc/service.h"

#include <unistd.h>

#include "common/base/text.h"
#include "common/host/build_id.h"
#include "neutrond/v1/service.grpc.pb.h"
#include "server/jobs/messages.h"
#include "server/rpc/calls.h"

namespace neutrond::rpc {
namespace {

using Context = grpc::CallbackServerContext;

double as_seconds(std::chrono::duration<double> time) { return time.count(); }

void describe_cache(const cache::Statistics& statistics, v1::GetCacheStatisticsResponse& out) {
  for (const auto level : {cache::Level::request, cache::Level::partition}) {
    const cache::LevelStatistics& now = statistics[level];
    v1::CacheLevel& message = *out.add_levels();
    message.set_name(std::string(name_of(level)));
    message.set_memory_hits(now.memory_hits);
    message.set_disk_hits(now.disk_hits);
    message.set_redis_hits(now.redis_hits);
    message.set_misses(now.misses);
    message.set_shared(now.shared);
    message.set_bypassed(now.bypassed);
    message.set_saved_seconds(as_seconds(now.time_saved));
  }
  for (const auto tier : {cache::Tier::memory, cache::Tier::disk, cache::Tier::redis}) {
    const cache::TierStatistics& now = statistics[tier];
    if (!now.enabled) continue;
    v1::CacheTier& message = *out.add_tiers();
    message.set_name(std::string(name_of(tier)));
    message.set_healthy(now.healthy);
    message.set_fault(valid_utf8(now.fault));
    message.set_entries(now.entries);
    message.set_bytes(now.bytes);
    message.set_limit_bytes(now.limit_bytes);
    message.set_writes(now.writes);
    message.set_evictions(now.evictions);
    message.set_damaged(now.damaged);
    message.set_errors(now.errors);
  }
}

void describe_usage(const std::string& account, const Usage& usage, v1::Usage& out) {
  out.set_account(account);
  out.set_running(usage.running);
  out.set_queued(usage.queued);
  out.set_converting(usage.converting);
  out.set_waiting_to_convert(usage.waiting_to_convert);
  out.set_reserved_bytes(usage.reserved_bytes);
  out.set_cache_memory_bytes(usage.cache_memory_bytes);
  out.set_cache_disk_bytes(usage.cache_disk_bytes);
  out.set_hits(usage.hits);
  out.set_misses(usage.misses);
  out.set_refused(usage.refused);
  out.set_converter_seconds(usage.converter_seconds);
}

using Selections = std::vector<cache::Selection>;

/// Entries carry an SDK's full version, and people name an SDK as they do for --toolchain.
Selections sdk_selections(std::string_view name, const Toolchains& toolchains) {
  constexpr std::string_view kPrefix = "neutron@";
  if (name.starts_with(kPrefix) && name != kPrefix) name.remove_prefix(kPrefix.size());
  Selections selections{{.sdk_version = std::string(name)}};
  const auto installed = toolchains.select(std::string(kPrefix).append(name));
  if (installed && (*installed)->info().version != name) {
    selections.push_back({.sdk_version = (*installed)->info().version});
  }
  return selections;
}

Result<Selections> selections_of(const v1::PurgeCacheRequest& request, const Toolchains& toolchains) {
  if (request.all()) return Selections{cache::Selection{}};
  if (!request.sdk_version().empty()) return sdk_selections(request.sdk_version(), toolchains);
  if (!request.has_key()) return fail(ErrorCode::invalid_option, "name a key, an SDK version or all entries");
  if (const auto key = Digest::from_hex(request.key())) return Selections{{.key = key}};
  return fail(ErrorCode::invalid_option,
              "a cache key has 64 hexadecimal digits, as run.cache_key in a report does");
}

class CompilerService final : public v1::CompilerService::CallbackService {
 public:
  explicit CompilerService(Daemon& daemon) : daemon_(daemon), environment_(daemon.dispatcher.environment()) {}

  CompileReactor* Compile(Context* context) override { return serve_stream(daemon_, *context); }

  grpc::ServerUnaryReactor* CompileInline(Context* context, const v1::CompileInlineRequest* request,
                                          v1::CompileInlineResponse* response) override {
    return serve_inline(daemon_, *context, *request, *response);
  }

  grpc::ServerUnaryReactor* GetStatus(Context* context, const v1::GetStatusRequest* /*request*/,
                                      v1::GetStatusResponse* response) override {
    CallContext call(daemon_, *context, "GetStatus");
    const grpc::Status status = call.authenticate();
    if (status.ok()) describe(call, *response);
    return answer(*context, call.close(status));
  }

  grpc::ServerUnaryReactor* GetCacheStatistics(Context* context,
                                               const v1::GetCacheStatisticsRequest* /*request*/,
                                               v1::GetCacheStatisticsResponse* response) override {
    // The counters would tell one tenant what the others do.
    CallContext call(daemon_, *context, "GetCacheStatistics");
    const grpc::Status status = call.authenticate_admin();
    if (status.ok()) describe_cache(environment_.cache.statistics(), *response);
    return answer(*context, call.close(status));
  }

  grpc::ServerUnaryReactor* PurgeCache(Context* context, const v1::PurgeCacheRequest* request,
                                       v1::PurgeCacheResponse* response) override {
    CallContext call(daemon_, *context, "PurgeCache");
    if (const auto status = call.authenticate_for_purge(); !status.ok()) {
      return answer(*context, call.close(status));
    }
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    const auto selections = selections_of(*request, environment_.toolchains);
    const auto purge = [=, this] {
      for (const cache::Selection& selection : *selections) {
        const cache::Purged purged = environment_.cache.purge(selection);
        response->set_entries(response->entries() + purged.entries);
        response->set_replicas(purged.replicas);
        for (const std::string& failure : purged.failures) response->add_failures(valid_utf8(failure));
      }
      reactor->Finish(call.close(grpc::Status::OK));
    };
    const auto queued =
        selections ? daemon_.dispatcher.lookup_pool().submit(purge) : std::unexpected(selections.error());
    if (!queued) reactor->Finish(call.close(call.note(jobs::Reply{.error = queued.error()})));
    return reactor;
  }

 private:
  static grpc::ServerUnaryReactor* answer(Context& context, const grpc::Status& status) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

  void describe(const CallContext& call, v1::GetStatusResponse& out) const {
    const Caller& caller = call.caller();
    out.set_version(std::string(version()));
    out.set_build_id(environment_.build_id);
    out.set_uptime_seconds(as_seconds(SteadyClock::now() - started_));
    out.set_tenant(caller.tenant);
    out.set_process_id(getpid());
    for (const ToolchainInfo& toolchain : environment_.toolchains.list()) {
      v1::Toolchain& message = *out.add_toolchains() = jobs::to_message(toolchain);
      message.mutable_targets()->Assign(toolchain.targets.begin(), toolchain.targets.end());
    }
    if (const auto usual = environment_.toolchains.select(""))
      out.set_default_toolchain((*usual)->info().name);

    v1::Limits& limits = *out.mutable_limits();
    limits.set_max_upload_bytes(environment_.max_upload_bytes);
    limits.set_max_nodes(environment_.graph_limits.max_nodes);
    limits.set_max_tensor_bytes(environment_.graph_limits.max_tensor_bytes);
    limits.set_stream_idle_seconds(as_seconds(daemon_.stream_idle));
    for (const PoolLoad& load : daemon_.dispatcher.load()) {
      v1::Lane& lane = *out.add_lanes();
      lane.set_name(load.name);
      lane.set_workers(load.limits.workers);
      lane.set_running(load.running);
      lane.set_queued(load.queued);
      lane.set_max_queued(load.limits.max_queued);
    }

    UsageByAccount usage = daemon_.dispatcher.usage();
    describe_usage(caller.account, usage[caller.account], *out.add_usage());
    if (!call.is_operator()) return;
    for (const auto& [account, each] : usage) {
      if (!account.empty() && account != caller.account) describe_usage(account, each, *out.add_usage());
    }
  }

  Daemon& daemon_;
  const jobs::Environment& environment_;
  const SteadyClock::time_point started_ = SteadyClock::now();
};

}  // namespace

std::unique_ptr<grpc::Service> make_service(Daemon& daemon) {
  return std::make_unique<CompilerService>(daemon);
}

}  // namespace neutrond::rpc
