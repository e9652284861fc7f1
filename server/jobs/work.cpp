#include "server/jobs/work.h"

#include <future>
#include <new>

#include "compiler/compiler.h"
#include "compiler/executorch/reader.h"
#include "server/import/edge_graph.h"
#include "server/jobs/accuracy.h"
#include "server/jobs/insight.h"
#include "server/jobs/messages.h"

namespace neutrond::jobs {
namespace {

/// Points each payload at its copy inside the program, and each LiteRT model at its copy inside a
/// reference payload, so that the cache holds the weights once and not three times.
void share_bytes_with_program(Compiled& compiled, const ToolchainInfo& toolchain, const GraphLimits& limits) {
  const auto linked = read_pte(compiled.program, limits);
  if (!linked) return;
  std::vector<Bytes> payloads;
  for (const Graph& method : linked->methods) {
    for (const Node& node : method.nodes) {
      if (node.delegate && node.delegate->backend == toolchain.backend)
        payloads.push_back(node.delegate->payload);
    }
  }
  // There are more if the input had been compiled before.
  if (payloads.size() != compiled.partitions.size()) return;
  for (size_t i = 0; i < payloads.size(); ++i) {
    const Bytes& payload = compiled.partitions[i].payload = payloads[i];
    Bytes& model = compiled.partitions[i].litert_model;
    if (!toolchain.for_board()) model = payload.slice(payload.size() - model.size(), model.size());
  }
}

std::vector<Artifact> artifacts_of(Compiled compiled) {
  std::vector<Artifact> artifacts{{v1::ARTIFACT_KIND_PROGRAM, {}, compiled.program}};
  for (int i = 0; i < std::ssize(compiled.partitions); ++i) {
    CompiledPartition& partition = compiled.partitions[i];
    artifacts.push_back({v1::ARTIFACT_KIND_PAYLOAD, i, partition.payload});
    artifacts.push_back({v1::ARTIFACT_KIND_LITERT_MODEL, i, partition.litert_model});
    if (!partition.profiling_log.empty()) {
      artifacts.push_back({v1::ARTIFACT_KIND_CONVERTER_LOG, i, Bytes(std::move(partition.profiling_log))});
    }
  }
  if (!compiled.kernel_selection.empty()) {
    artifacts.push_back(
        {v1::ARTIFACT_KIND_KERNEL_SELECTION, {}, Bytes(std::move(compiled.kernel_selection))});
  }
  return artifacts;
}

struct Producer {
  const Order& order;
  const Environment& environment;
  Bulletin& bulletin;
  v1::Run& run;
  const std::stop_token& stop;

  template <typename Step>
  auto stage(const char* name, Step step) {
    bulletin.post({name});
    const auto start = std::chrono::steady_clock::now();
    auto result = step();
    environment.observer.stage_ended(name, std::chrono::steady_clock::now() - start);
    return result;
  }

  Result<Product> produce(const Bytes& input) {
    ASSIGN_OR_RETURN(Program program, stage("import", [&] {
                       return order.edge_graph ? import_edge_graph(input, environment.graph_limits)
                                               : read_pte(input, environment.graph_limits);
                     }));
    Measurements measurements = take_accuracy(program);
    if (order.is_analysis()) {
      ASSIGN_OR_RETURN(const Report report,
                       stage("analyze", [&] { return analyze(program, order.options); }));
      return assemble(to_message(report), std::move(measurements), {});
    }

    // The digests read every weight, which another core can do meanwhile.
    std::future<cache::ProgramDigests> digests;
    if (!order.bypass_cache && !order.label.empty())
      digests = std::async(cache::digest_program, std::cref(program));
    ASSIGN_OR_RETURN(Compiled compiled, compile_program(program));
    if (digests.valid()) explain_miss(digests.get());
    for (const CompiledPartition& partition : compiled.partitions) {
      const bool ran =
          partition.source == cache::Source::computed || partition.source == cache::Source::bypassed;
      if (!ran) run.set_reused_partitions(run.reused_partitions() + 1);
    }
    v1::Report report = to_message(compiled);
    *report.mutable_toolchain() = to_message(order.toolchain->info());
    share_bytes_with_program(compiled, order.toolchain->info(), environment.graph_limits);
    return assemble(std::move(report), std::move(measurements), artifacts_of(std::move(compiled)));
  }

  Result<Compiled> compile_program(const Program& program) {
    const CompileObserver observer{
        .progress = [&](std::string_view stage, int done,
                        int total) { bulletin.post({std::string(stage), done, total}); },
        .stage_ended = environment.observer.stage_ended,
        .toolchain_ran =
            [&](std::string_view outcome, std::chrono::nanoseconds took) {
              environment.observer.toolchain_ran(order.toolchain->info().name, outcome, took);
            }};
    auto compiled =
        compile(program, order.options, order.policy,
                {*order.toolchain, environment.cache, order.tenant, order.bypass_cache, stop, observer});
    if (compiled) return *std::move(compiled);
    bulletin.set_reproduction(std::move(compiled.error().bundle));
    return std::unexpected(std::move(compiled.error().error));
  }

  void explain_miss(const cache::ProgramDigests& digests) {
    const cache::Fingerprint now{.program = digests,
                                 .options = order.canonical_options,
                                 .sdk = order.toolchain->info().identity,
                                 .compiler = environment.build_id};
    const auto explanation = environment.cache.explain_miss(order.tenant, order.label, now);
    for (const auto change : explanation.changes) run.add_changed(std::string(name_of(change)));
    run.set_miss_explanation(explanation.text());
  }

  Product assemble(v1::Report report, Measurements measurements, std::vector<Artifact> artifacts) const {
    add_accuracy(std::move(measurements), report);
    add_memory_needs(report);
    rank_cpu_nodes(report);
    report.set_input_sha256(order.input_digest.hex());
    artifacts.push_back({v1::ARTIFACT_KIND_REPORT, {}, Bytes(report.SerializeAsString())});
    report.clear_methods();
    report.clear_nodes();
    report.clear_partitions();
    keep_worst_layers(report);
    return {std::move(report), std::move(artifacts)};
  }
};

}  // namespace

Result<Product> produce(const Order& order, const Bytes& input, const Environment& environment,
                        Bulletin& bulletin, v1::Run& run, const std::stop_token& stop) try {
  bulletin.set_reproduction({});
  return Producer{order, environment, bulletin, run, stop}.produce(input);
} catch (const std::bad_alloc&) {
  return fail(ErrorCode::limit_exceeded, "the daemon ran out of memory on this model");
} catch (const std::exception& exception) {
  return fail(ErrorCode::internal, "neutrond has a bug: {}", exception.what());
}

}  // namespace neutrond::jobs
