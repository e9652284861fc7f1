#include "compiler/compiler.h"

#include <algorithm>

#include "common/formats/payload/payload.h"
#include "compiler/cpu/legalize.h"
#include "compiler/describe.h"
#include "compiler/exclusions.h"
#include "compiler/executorch/writer.h"
#include "compiler/fit/fit.h"
#include "compiler/graph/parameters.h"
#include "compiler/graph/quantizers.h"
#include "compiler/graph/text/verifier.h"
#include "compiler/partition/place.h"
#include "compiler/passes/passes.h"
#include "compiler/payload/compose.h"

namespace neutrond {
namespace {

/// A plan whose models are not written yet.
struct Draft {
  Program program;
  Report report;
  std::vector<litert::Model> models;
};

/// The importer has applied the user's limits. These only keep sizes from overflowing.
constexpr GraphLimits kInternalLimits{
    .max_nodes = std::numeric_limits<int32_t>::max(), .max_rank = 64, .max_tensor_bytes = int64_t{1} << 40};

Result<> verify_after(std::string_view phase, const Graph& graph) {
  const Result<> verdict = verify(graph, kInternalLimits);
  if (verdict) return {};
  return fail(ErrorCode::internal, "{} left a broken graph, which is a bug in neutrond: {}", phase,
              verdict.error().message);
}

std::vector<TensorReport> describe_ports(const Graph& graph, const std::vector<Argument>& ports,
                                         std::span<const std::string> names,
                                         std::span<const Feedback> feedback,
                                         const std::vector<std::optional<Quantization>>& parameters) {
  std::vector<TensorReport> reports;
  for (int i = 0; i < std::ssize(ports); ++i) {
    const auto state = std::ranges::find(feedback, i, &Feedback::input);
    for_each_tensor(ports[i], [&](ValueId id) {
      reports.push_back({graph.type(id), parameters[index_of(id)], names.empty() ? "" : names[i],
                         state == feedback.end() ? std::nullopt : std::optional(state->output)});
    });
  }
  return reports;
}

/// Simplifies a method, and gives it the inputs and outputs that the options ask for.
MethodReport prepare(Graph& graph, const Options& options, std::vector<std::string>& warnings) {
  if (options.channels_last_inputs) passes::make_inputs_channels_last(graph);
  if (options.channels_last_outputs) passes::make_outputs_channels_last(graph);
  passes::lay_out_state_alike(graph);
  cpu::normalize_pools(graph);
  passes::simplify(graph);

  // Before the nodes that hold them go.
  std::vector<std::optional<Quantization>> parameters = infer_parameters(graph);
  const auto warn = [&](std::string_view kind, const std::vector<Argument>& ports,
                        const std::vector<int>& positions) {
    for (const int position : positions) {
      const DType dtype = graph.type(std::get<ValueId>(ports[position])).dtype;
      warnings.push_back(
          fmt::format("{} {} of {} stays {}, because the model does not hold it as one int8 tensor", kind,
                      position, graph.name, dtype == DType::f32 ? "float" : name_of(dtype)));
    }
  };
  if (!passes::make_state_int8(graph)) {
    warnings.push_back(fmt::format(
        "the state of {} stays float, because its inputs and outputs are not quantized alike", graph.name));
  }
  if (options.int8_outputs) warn("output", graph.outputs, passes::make_outputs_int8(graph));
  if (options.int8_inputs) warn("input", graph.inputs, passes::make_inputs_int8(graph));
  parameters.resize(graph.values.size());
  const Interface& interface = graph.interface;
  MethodReport report{
      .name = graph.name,
      .inputs = describe_ports(graph, graph.inputs, interface.input_names, interface.feedback, parameters),
      .outputs = describe_ports(graph, graph.outputs, interface.output_names, {}, parameters)};
  passes::keep_state_apart(graph);
  return report;
}

std::string why_nothing_is_delegated(const Program& program, const Report& report) {
  const auto any_node = [&](auto predicate) {
    return std::ranges::any_of(
        program.methods, [&](const Graph& method) { return std::ranges::any_of(method.nodes, predicate); });
  };
  if (any_node(
          [](const Node& node) { return node.delegate && node.delegate->backend.starts_with("Neutron"); })) {
    return "nothing new runs on the NPU: the program is already compiled for Neutron";
  }
  if (!any_node(is_dequantize)) {
    return "nothing runs on the NPU, because the model is not quantized. Quantize it to int8 and export it "
           "again";
  }
  const auto has_reason = [](const NodeReport& node) { return !node.reasons.empty(); };
  const auto first = std::ranges::find_if(report.nodes, has_reason);
  if (first == report.nodes.end())
    return "nothing runs on the NPU, because the model has nothing for it to compute";
  return fmt::format(
      "nothing runs on the NPU. The report has each node's reasons; the first is {} for {} ({})",
      first->reasons[0].rule, first->name, first->reasons[0].seen);
}

Result<Draft> draft(const Program& program, const Options& options, std::span<const RefusedNode> refused) {
  ASSIGN_OR_RETURN(const Target target, find_target(options.target, options.sdk));
  Draft result{.program = {.named_data = program.named_data},
               .report = {.target = options.target,
                          .rules = target.rules.text(),
                          .warnings = idle_exclusions(program, options)}};
  Report& report = result.report;
  if (options.sdk && Version{options.sdk->major, options.sdk->minor, 0} > target.rules) {
    report.warnings.push_back(
        fmt::format("eIQ Neutron SDK {} is newer than any that neutrond knows; the rules of {}.{} apply",
                    options.sdk->text(), target.rules.major, target.rules.minor));
  }

  std::vector<fit::Method> methods;
  std::vector<std::pair<MethodReport, MethodNeeds>> figures;
  for (const Graph& original : program.methods) {
    Graph graph = original;
    MethodReport method = prepare(graph, options, report.warnings);
    RETURN_IF_ERROR(verify_after("simplification", graph));

    const ops::Exclusions exclusions = exclusions_in(original, options, refused);
    ASSIGN_OR_RETURN(partition::Placed placed, partition::place(graph, {target, exclusions, options.rewrites},
                                                                options.layout_conversion));
    fit::order_for_memory(placed, options);
    RETURN_IF_ERROR(verify_after("partitioning", placed.graph));

    ASSIGN_OR_RETURN(MethodNeeds needs, options.keep_cpu_calls
                                            ? needs_of(placed.graph)
                                            : cpu::legalize(placed.graph, options, report.warnings));
    methods.push_back({std::move(graph), std::move(placed)});
    figures.emplace_back(std::move(method), std::move(needs));
  }
  ASSIGN_OR_RETURN(report.fitting, fit::fit_to_budget(methods, options, target));

  for (size_t i = 0; i < methods.size(); ++i) {
    const Graph& original = program.methods[i];
    auto& [graph, placed] = methods[i];
    auto& [method, needs] = figures[i];
    if (options.ram.separate_calls) {
      RETURN_IF_ERROR(verify_after("fitting", placed.graph));
      ASSIGN_OR_RETURN(needs, needs_of(placed.graph));
    }
    method.arena_bytes = needs.arena_bytes;
    method.constant_bytes = needs.constant_bytes;
    report.methods.push_back(std::move(method));
    describe(original, graph, placed, needs, report);
    if (options.keep_cpu_calls) RETURN_IF_ERROR(cpu::review(original, options, report));
    result.program.methods.push_back(std::move(placed.graph));
    std::ranges::move(placed.models, std::back_inserter(result.models));
  }
  std::ranges::move(idle_port_options(report.methods, options), std::back_inserter(report.warnings));
  if (program.methods.size() > 1) {
    ASSIGN_OR_RETURN(const std::vector<int64_t> arenas, arena_bytes_of(result.program));
    for (size_t i = 0; i < arenas.size(); ++i) report.methods[i].arena_bytes = arenas[i];
  }
  if (result.models.empty()) report.warnings.push_back(why_nothing_is_delegated(program, report));
  return result;
}

}  // namespace

Result<Plan> plan(const Program& program, const Options& options, std::span<const RefusedNode> refused) {
  ASSIGN_OR_RETURN(Draft drafted, draft(program, options, refused));
  // A flatbuffer cannot reach 2 GiB, and the chip has a few MiB.
  constexpr int64_t kMostWeightBytes = int64_t{1} << 30;
  int64_t weight_bytes = 0;
  for (const PartitionReport& partition : drafted.report.partitions) weight_bytes += partition.weight_bytes;
  if (weight_bytes > kMostWeightBytes) {
    return fail(ErrorCode::limit_exceeded, "the partitions would hold {} bytes of weights; the limit is {}",
                weight_bytes, kMostWeightBytes);
  }

  Plan result{.program = std::move(drafted.program),
              .report = std::move(drafted.report),
              .compile_specs = compile_specs(options)};
  for (size_t i = 0; i < drafted.models.size(); ++i) {
    // After the report is made, so that it describes what a board would run.
    if (!options.for_board) litert::protect_from_in_place_operators(drafted.models[i]);
    ASSIGN_OR_RETURN(const auto header, reference_header(result.report.partitions[i]));
    const Bytes payload = litert::write_tflite(drafted.models[i], header);
    result.litert_models.push_back(payload.slice(header.size(), payload.size() - header.size()));
    result.reference_payloads.push_back(payload);
  }
  return result;
}

Result<Report> analyze(const Program& program, const Options& options, std::span<const RefusedNode> refused) {
  ASSIGN_OR_RETURN(Draft drafted, draft(program, options, refused));
  return std::move(drafted.report);
}

std::vector<CompileSpec> compile_specs(const Options& options) {
  const auto spelled = [](bool flag) { return flag ? "True" : "False"; };
  std::string excluded;
  for (const std::string& op : options.excluded_operators) excluded += (excluded.empty() ? "" : ",") + op;
  for (size_t at = 0; (at = excluded.find("::", at)) != std::string::npos;) excluded.replace(at, 2, "_");
  // Upstream reads some of these by position.
  return {{"output_format", "tflite"},
          {"compile_flags", ""},
          {"target", options.target},
          {"intermediates_dir", "None"},
          {"operators_not_to_delegate", excluded},
          {"use_neutron_for_format_conversion", spelled(options.layout_conversion == LayoutConversion::npu)},
          {"fetch_constants_to_sram", spelled(options.converter.fetch_constants_to_sram)},
          {"dump_kernel_selection_code", spelled(options.converter.dump_kernel_selection_code)},
          {"use_profiling", spelled(options.converter.use_profiling)}};
}

Result<Bytes> link(const Plan& plan, const std::string& backend, std::span<const Bytes> payloads) {
  if (payloads.size() != plan.litert_models.size()) {
    return fail(ErrorCode::internal, "{} payloads for {} partitions", payloads.size(),
                plan.litert_models.size());
  }
  Program program = plan.program;
  auto payload = payloads.begin();
  for (Graph& method : program.methods) {
    for (Node& node : method.nodes) {
      if (!partition::is_partition(node)) continue;
      if (payload == payloads.end())
        return fail(ErrorCode::invalid_model, "a delegate of the program names no backend");
      node.delegate = std::make_shared<Delegate>(Delegate{backend, *payload++, plan.compile_specs});
    }
  }
  return write_pte(program);
}

}  // namespace neutrond
