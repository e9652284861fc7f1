#include "server/jobs/messages.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/host/build_id.h"

namespace neutrond::jobs {
namespace {

constexpr int kReportFormatVersion = 1;

void copy_texts(const std::vector<std::string>& from, google::protobuf::RepeatedPtrField<std::string>& to) {
  for (const std::string& text : from) to.Add(valid_utf8(text));
}

void fill(const TensorType& type, v1::TensorType& out) {
  out.set_dtype(std::string(name_of(type.dtype)));
  out.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
  out.mutable_dim_order()->Assign(type.dim_order.begin(), type.dim_order.end());
}

void fill(const Quantization& quantization, v1::Quantization& out) {
  out.set_scale(quantization.scale);
  out.set_zero_point(quantization.zero_point);
}

void fill(const TensorReport& tensor, v1::TensorReport& out) {
  fill(tensor.type, *out.mutable_type());
  if (tensor.quantization) fill(*tensor.quantization, *out.mutable_quantization());
  out.set_name(valid_utf8(tensor.name));
  if (tensor.fed_by) out.set_fed_by(*tensor.fed_by);
}

void fill(const TimeEstimate& time, v1::TimeEstimate& out) {
  out.set_seconds(time.seconds);
  out.set_low_seconds(time.low_seconds);
  out.set_high_seconds(time.high_seconds);
}

void fill(const Timing& timing, v1::Timing& out) {
  fill(timing.total(), *out.mutable_total());
  fill(timing.npu, *out.mutable_npu());
  fill(timing.cpu, *out.mutable_cpu());
  fill(timing.conversions, *out.mutable_conversions());
  copy_texts(timing.unmeasured_operators, *out.mutable_unmeasured_operators());
  out.set_unmeasured_seconds(timing.unmeasured_seconds);
  out.set_uncounted_calls(timing.uncounted_calls);
  out.set_clock_hz(timing.clock_hz);
}

void fill(const StepReport& step, v1::Step& out) {
  out.set_node(valid_utf8(step.node));
  if (step.partition) out.set_partition(*step.partition);
  out.set_live_bytes(step.live_bytes);
  out.set_temp_pool_bytes(step.temp_pool_bytes);
  out.set_kernel(valid_utf8(step.kernel));
  if (step.owner) out.set_owner(*step.owner);
  out.set_is_conversion(step.is_conversion);
  out.set_estimated_seconds(step.estimated_seconds);
}

void fill(const MethodReport& method, v1::MethodReport& out) {
  out.set_name(valid_utf8(method.name));
  for (const auto& input : method.inputs) fill(input, *out.add_inputs());
  for (const auto& output : method.outputs) fill(output, *out.add_outputs());
  out.set_arena_bytes(method.arena_bytes);
  out.set_constant_bytes(method.constant_bytes);
  for (const auto& step : method.steps) fill(step, *out.add_steps());
  fill(method.estimated_time, *out.mutable_estimated_time());
  out.mutable_estimated_time()->set_method(out.name());
}

void fill(const Reason& reason, v1::Reason& out) {
  out.set_rule(reason.rule);
  out.set_message(valid_utf8(reason.message));
  out.set_seen(valid_utf8(reason.seen));
  out.set_limit(valid_utf8(reason.limit));
  out.set_remedy(valid_utf8(reason.remedy));
}

void fill(const SourceFrame& frame, v1::SourceLine& out) {
  out.set_file(valid_utf8(frame.file));
  out.set_line(frame.line);
  out.set_function(valid_utf8(frame.function));
  out.set_text(valid_utf8(frame.text));
}

v1::Placement placement_message(Placement placement) {
  switch (placement) {
    case Placement::npu: return v1::PLACEMENT_NPU;
    case Placement::cpu: return v1::PLACEMENT_CPU;
    case Placement::removed: return v1::PLACEMENT_REMOVED;
    case Placement::other_delegate: return v1::PLACEMENT_OTHER_DELEGATE;
  }
  std::unreachable();
}

void fill(const NodeReport& node, v1::NodeReport& out) {
  out.set_method(valid_utf8(node.method));
  out.set_name(valid_utf8(node.name));
  out.set_op(valid_utf8(node.op));
  out.set_placement(placement_message(node.placement));
  if (node.partition) out.set_partition(*node.partition);
  for (const auto& reason : node.reasons) fill(reason, *out.add_reasons());
  copy_texts(node.rewrites, *out.mutable_rewrites());
  out.mutable_predecessors()->Assign(node.predecessors.begin(), node.predecessors.end());
  for (const auto& type : node.results) fill(type, *out.add_results());
  out.set_multiply_accumulates(node.multiply_accumulates);
  for (const auto& frame : node.source) fill(frame, *out.add_source());
  if (node.estimated_time.seconds > 0) fill(node.estimated_time, *out.mutable_estimated_time());
}

void fill(const Port& port, v1::Port& out) {
  out.set_name(port.name);
  out.mutable_shape()->Assign(port.shape.begin(), port.shape.end());
  fill(port.quantization, *out.mutable_quantization());
  out.set_channels_last(port.channels_last);
}

void fill(const LiteRtOperator& op, v1::LiteRtOperator& out) {
  out.set_name(op.name);
  copy_texts(op.nodes, *out.mutable_nodes());
  out.set_output(op.output);
  out.set_estimated_live_bytes(op.estimated_live_bytes);
  out.set_estimated_seconds(op.estimated_seconds);
}

void fill(const PartitionReport& partition, v1::PartitionReport& out) {
  out.set_method(valid_utf8(partition.method));
  for (const auto& port : partition.inputs) fill(port, *out.add_inputs());
  for (const auto& port : partition.outputs) fill(port, *out.add_outputs());
  for (const auto& op : partition.operators) fill(op, *out.add_operators());
  out.set_weight_bytes(partition.weight_bytes);
  out.set_transposed_bytes(partition.transposed_bytes);
  out.set_estimated_scratch_bytes(partition.estimated_scratch_bytes);
  out.set_transposition_buffer_bytes(partition.transposition_buffer_bytes);
  out.set_runtime_buffer_bytes(partition.runtime_buffer_bytes);
  fill(partition.estimated_time, *out.mutable_estimated_time());
}

void fill(const ConverterFacts& facts, v1::ConverterFacts& out) {
  out.set_payload_version(facts.payload_version);
  out.set_microcode_bytes(facts.microcode_bytes);
  out.set_weight_bytes(facts.weight_bytes);
  out.set_kernel_bytes(facts.kernel_bytes);
  out.set_scratch_bytes(facts.scratch_bytes);
  out.set_profile_bytes(facts.profile_bytes);
  out.set_debug_bytes(facts.debug_bytes);
  out.set_streaming_bytes(facts.streaming_bytes);
}

void fill(const RefusedNode& ban, v1::Recovery& out) {
  out.set_method(valid_utf8(ban.method));
  out.set_node(valid_utf8(ban.node));
  out.set_why(valid_utf8(ban.why));
}

void fill(const FittingReport::Trade& trade, v1::Fitting::Trade& out) {
  out.set_ram_bytes(trade.ram_bytes);
  out.set_estimated_cycles(trade.estimated_cycles);
  out.set_multiply_accumulates(trade.multiply_accumulates);
}

void fill(const FittingReport::Stretch& stretch, v1::Fitting::Stretch& out) {
  out.set_method(valid_utf8(stretch.method));
  out.set_first_node(valid_utf8(stretch.first_node));
  out.set_last_node(valid_utf8(stretch.last_node));
  out.set_axis(stretch.axis);
  out.set_bands(stretch.bands);
  out.set_kept_overlaps(stretch.kept_overlaps);
  out.set_recomputed_overlaps(stretch.recomputed_overlaps);
  out.set_estimated_extra_cycles(stretch.estimated_extra_cycles);
  out.set_repeats_layers(stretch.repeats_layers);
}

void fill(const FittingReport::Level& level, v1::Fitting::Level& out) {
  out.set_method(valid_utf8(level.method));
  out.set_node(valid_utf8(level.node));
  out.set_unfitted_bytes(level.unfitted_bytes);
  out.set_fitted_bytes(level.fitted_bytes);
}

void fill(const FittingReport& fitting, v1::Fitting& out) {
  fill(fitting.unfitted, *out.mutable_unfitted());
  fill(fitting.fitted, *out.mutable_fitted());
  for (const auto& trade : fitting.trades) fill(trade, *out.add_trades());
  for (const auto& stretch : fitting.stretches) fill(stretch, *out.add_stretches());
  for (const auto& level : fitting.levels) fill(level, *out.add_levels());
  out.set_separate_calls(fitting.separate_calls);
}

void summarize(const Report& report, v1::Summary& out) {
  struct Tally {
    int nodes = 0;
    int64_t work = 0;
  };
  const auto tally = [&](Placement placement) {
    Tally sum;
    for (const NodeReport& node : report.nodes) {
      if (node.placement != placement) continue;
      ++sum.nodes;
      if (__builtin_add_overflow(sum.work, node.multiply_accumulates, &sum.work)) sum.work = INT64_MAX;
    }
    return sum;
  };
  const Tally npu = tally(Placement::npu);
  const Tally cpu = tally(Placement::cpu);
  out.set_npu_nodes(npu.nodes);
  out.set_cpu_nodes(cpu.nodes);
  out.set_removed_nodes(tally(Placement::removed).nodes);
  out.set_other_delegate_nodes(tally(Placement::other_delegate).nodes);
  out.set_partitions(static_cast<int>(report.partitions.size()));
  out.set_npu_multiply_accumulates(npu.work);
  out.set_cpu_multiply_accumulates(cpu.work);
}

}  // namespace

v1::Report to_message(const Report& report) {
  v1::Report out;
  out.set_format_version(kReportFormatVersion);
  out.set_compiler_version(std::string(version()));
  out.set_target(report.target);
  out.set_rules(report.rules);
  summarize(report, *out.mutable_summary());
  copy_texts(report.warnings, *out.mutable_warnings());
  for (const auto& method : report.methods) fill(method, *out.add_methods());
  const auto slowest = std::ranges::max_element(out.methods(), {}, [](const v1::MethodReport& method) {
    return method.estimated_time().total().seconds();
  });
  if (slowest != out.methods().end()) *out.mutable_estimated_time() = slowest->estimated_time();
  for (const auto& node : report.nodes) fill(node, *out.add_nodes());
  for (const auto& partition : report.partitions) fill(partition, *out.add_partitions());
  copy_texts(report.cpu_kernels, *out.mutable_cpu_kernels());
  if (report.fitting) fill(*report.fitting, *out.mutable_fitting());
  return out;
}

v1::Report to_message(const Compiled& compiled) {
  v1::Report out = to_message(compiled.report);
  int64_t payload_bytes = 0;
  for (int i = 0; i < out.partitions_size(); ++i) {
    const CompiledPartition& partition = compiled.partitions[i];
    out.mutable_partitions(i)->set_payload_bytes(partition.payload.size());
    if (partition.facts) fill(*partition.facts, *out.mutable_partitions(i)->mutable_converter());
    payload_bytes += partition.payload.size();
  }
  out.mutable_summary()->set_payload_bytes(payload_bytes);
  out.mutable_summary()->set_program_bytes(compiled.program.size());
  for (const RefusedNode& ban : compiled.moved_to_cpu) fill(ban, *out.add_recoveries());
  return out;
}

v1::Toolchain to_message(const ToolchainInfo& toolchain) {
  v1::Toolchain out;
  out.set_name(toolchain.name.substr(0, toolchain.name.find('@')));
  out.set_version(valid_utf8(toolchain.version));
  out.set_identity(valid_utf8(toolchain.identity));
  out.set_backend(toolchain.backend);
  return out;
}

}  // namespace neutrond::jobs
