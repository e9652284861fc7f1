#include "server/jobs/run.h"

#include <new>

#include "common/report/wording.h"
#include "compiler/compiler.h"
#include "compiler/executorch/reader.h"
#include "server/cache/partition_list.h"
#include "server/import/edge_graph.h"
#include "server/import/interface.h"
#include "server/jobs/messages.h"
#include "server/jobs/output.h"
#include "server/report/complete.h"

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

void explain_miss(const JobSpec& spec, const Program& program, const Environment& environment, v1::Run& run) {
  const cache::Fingerprint now{.program = cache::digest_program(program),
                               .options = spec.canonical_options,
                               .sdk = spec.toolchain->info().identity,
                               .compiler = environment.build_id};
  const auto explanation = environment.cache.explain_miss(spec.tenant, spec.label, now);
  for (const auto change : explanation.changes) run.add_changed(std::string(name_of(change)));
  run.set_miss_explanation(explanation.text());
}

cache::Parts assemble(const JobSpec& spec, v1::Report report, Measurements measurements,
                      std::vector<Artifact> artifacts) {
  report::add_accuracy(std::move(measurements), report);
  report::add_memory_needs(report);
  report::rank_cpu_nodes(report);
  report::add_wording(report);
  report.set_input_sha256(spec.input_digest.hex());
  artifacts.push_back({v1::ARTIFACT_KIND_REPORT, {}, Bytes(report.SerializeAsString())});
  report.clear_methods();
  report.clear_nodes();
  report.clear_partitions();
  if (report.has_fitting()) {
    report.mutable_fitting()->clear_stretches();
    report.mutable_fitting()->clear_levels();
    report.mutable_fitting()->clear_table();
  }
  for (v1::Accuracy& accuracy : *report.mutable_accuracy()) accuracy.clear_layers();
  return pack({std::move(report), std::move(artifacts)});
}

}  // namespace

cache::OrFailure<cache::Parts> run_job(const JobSpec& spec, const Bytes& input,
                                       const Environment& environment, const ProgressFunction& progress,
                                       v1::Run& run, const std::stop_token& stop) try {
  const JobContext context{spec.toolchain, environment.cache, spec.tenant,          spec.bypass_cache,
                           stop,           progress,          environment.observer, spec.account};
  ASSIGN_OR_RETURN(Program program, context.stage("import", 0, [&] {
    return spec.edge_graph ? import_edge_graph(input, environment.graph_limits)
                           : read_pte(input, environment.graph_limits);
  }));
  Measurements measurements = take_accuracy(program);
  RETURN_IF_ERROR(take_interfaces(program));
  Options options = spec.options;
  std::ranges::move(nodes_kept_in_float(program, measurements), std::back_inserter(options.excluded_nodes));
  if (spec.is_analysis()) {
    ASSIGN_OR_RETURN(const Report report,
                     context.stage("analyze", 0, [&] { return analyze(program, options); }));
    return assemble(spec, to_message(report), std::move(measurements), {});
  }

  ASSIGN_OR_RETURN(Compiled compiled, compile(program, options, spec.policy, context));
  // A fitted job has been here before, without its budget.
  if (!spec.bypass_cache && !spec.label.empty() && !spec.options.ram.is_set())
    explain_miss(spec, program, environment, run);
  run.set_reused_partitions(std::ranges::count_if(compiled.partitions, &CompiledPartition::reused));
  v1::Report report = to_message(compiled);
  *report.mutable_toolchain() = to_message(spec.toolchain->info());
  share_bytes_with_program(compiled, spec.toolchain->info(), environment.graph_limits);
  std::vector<Digest> keys;
  std::ranges::transform(compiled.partitions, std::back_inserter(keys), &CompiledPartition::cache_key);
  auto parts = assemble(spec, std::move(report), std::move(measurements), artifacts_of(std::move(compiled)));
  parts.push_back(cache::partition_list(keys));
  return parts;
} catch (const std::bad_alloc&) {
  return fail(ErrorCode::limit_exceeded, "the daemon ran out of memory on this model");
} catch (const std::exception& exception) {
  return fail(ErrorCode::internal, "neutrond has a bug: {}", exception.what());
}

}  // namespace neutrond::jobs
