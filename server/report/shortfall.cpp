#include "server/report/shortfall.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "common/base/text.h"
#include "common/report/figures.h"

namespace neutrond::report {
namespace {

struct Peak {
  std::pair<int64_t, int64_t> bytes{-1,
                                    -1};  // The second tells apart the operators of one converted partition.
  std::string method;
  std::string node;
  const v1::PartitionReport* partition = nullptr;

  void raise(Peak other) {
    if (other.bytes > bytes) *this = std::move(other);
  }
};

Peak method_pool_peak(const v1::Report& report) {
  Peak peak;
  for (const v1::MethodReport& method : report.methods()) {
    for (const v1::Step& step : method.steps()) {
      const auto* partition = step.has_partition() ? &report.partitions(step.partition()) : nullptr;
      peak.raise({{method.arena_bytes(), step.live_bytes()}, method.name(), step.node(), partition});
    }
  }
  return peak;
}

Peak temp_pool_peak(const v1::Report& report) {
  Peak peak;
  for (const v1::MethodReport& method : report.methods()) {
    for (const v1::Step& step : method.steps())
      peak.raise({{step.temp_pool_bytes(), 0}, method.name(), step.node()});
  }
  for (const v1::PartitionReport& partition : report.partitions()) {
    for (const v1::LiteRtOperator& op : partition.operators()) {
      peak.raise(
          {{op.temp_pool_bytes(), op.estimated_live_bytes()}, partition.method(), op.nodes(0), &partition});
    }
  }
  return peak;
}

const v1::NodeReport* node_at(const v1::Report& report, const std::string& method, const std::string& name) {
  const auto node = std::ranges::find_if(report.nodes(), [&](const v1::NodeReport& entry) {
    return entry.method() == method && entry.name() == name;
  });
  return node == report.nodes().end() ? nullptr : &*node;
}

std::string node_text(const v1::Report& report, const v1::NodeReport& node) {
  const v1::SourceLine* source = own_frame(node);
  return fmt::format(
      "{} ({}{})", node_name(report, node), node.op(),
      source ? fmt::format(", {}:{}: {}", source->file(), source->line(), trimmed_text(source->text())) : "");
}

std::string layer_text(const v1::Report& report, const std::string& method, const std::string& name) {
  if (const v1::NodeReport* node = node_at(report, method, name)) return node_text(report, *node);
  std::string text = name + " (a conversion to or from int8)";
  for (const v1::MethodReport& each : report.methods()) {
    for (const v1::Step& step : each.steps()) {
      if (each.name() == method && step.node() == name && step.has_owner())
        return text + " for " + node_text(report, report.nodes(step.owner()));
    }
  }
  return text;
}

std::string place_text(const v1::Report& report, const Peak& peak) {
  if (!peak.node.empty()) return layer_text(report, peak.method, peak.node);
  if (peak.partition == nullptr) return "the inputs and outputs";
  return "the inputs and outputs of the partition that begins with " +
         layer_text(report, peak.method, peak.partition->operators(0).nodes(0));
}

/// Whether some method has a float among those ports, and the program calls a kernel that could convert it.
bool converts_floats(const v1::Report& report, auto ports_of, std::string_view kernel) {
  const auto is_float = [](const v1::TensorReport& port) { return port.type().dtype() == "f32"; };
  return std::ranges::any_of(report.cpu_kernels(),
                             [&](std::string_view name) { return name.contains(kernel); }) &&
         std::ranges::any_of(report.methods(), [&](const v1::MethodReport& method) {
           return std::ranges::any_of(ports_of(method), is_float);
         });
}

}  // namespace

std::string explain_shortfall(const v1::Report& report, Pools pools) {
  std::string text;
  std::vector<std::string> remedies;
  if (pools.temp && report.has_fitting()) text += " That is the least that neutrond can reach.";
  if (const Peak peak = method_pool_peak(report); pools.method) {
    text += fmt::format(" The method pool, {}, peaks at {}.", report.memory().method_pool().text(),
                        place_text(report, peak));
    if (converts_floats(report, [](const auto& method) -> auto& { return method.inputs(); }, "::quantize_"))
      remedies.emplace_back("--int8-inputs");
    // A float output exists only after the last partition.
    if (peak.partition == nullptr &&
        converts_floats(
            report, [](const auto& method) -> auto& { return method.outputs(); }, "::dequantize_"))
      remedies.emplace_back("--int8-outputs");
    if (report.summary().cpu_nodes() > 0)
      remedies.emplace_back("moving the CPU's nodes to the NPU, since they hold whole tensors");
  }
  if (const Peak peak = temp_pool_peak(report); pools.temp && peak.bytes.first > 0) {
    text += fmt::format(" The temp pool, {}, peaks at {}.", report.memory().temp_pool().text(),
                        place_text(report, peak));
    const v1::PartitionReport& partition =
        peak.partition ? *peak.partition : v1::PartitionReport::default_instance();
    if (partition.transposition_buffer_bytes() > 0)
      remedies.emplace_back("--channels-last-inputs and --channels-last-outputs, or --layout-conversion npu");
    if (partition.converter().streaming_bytes() > 0)
      remedies.emplace_back("leaving out --fetch-constants-to-sram");
    if (partition.converter().profile_bytes() > 0) remedies.emplace_back("leaving out --profiling");
  }
  remedies.emplace_back("a smaller input, or fewer channels there");
  return fmt::format("{} What would help: {}", text, fmt::join(remedies, "; "));
}

std::string explain_slowness(const v1::Report& report, const v1::MethodReport& method) {
  const v1::Timing& timing = method.estimated_time();
  std::string text =
      fmt::format(" The NPU takes {}, CPU nodes {} and conversions {}.", time_text(timing.npu().seconds()),
                  time_text(timing.cpu().seconds()), time_text(timing.conversions().seconds()));
  const auto seconds_of = [&](const v1::NodeReport& node) {
    return node.method() == method.name() ? node.estimated_time().seconds() : 0;
  };
  const auto slowest = std::ranges::max_element(report.nodes(), {}, seconds_of);
  if (slowest != report.nodes().end() && seconds_of(*slowest) > 0) {
    text += fmt::format(" The slowest node is {}, with {}.",
                        layer_text(report, method.name(), slowest->name()), time_text(seconds_of(*slowest)));
  }
  const auto conversion = std::ranges::max_element(method.steps(), {}, [](const v1::Step& step) {
    return step.is_conversion() ? step.estimated_seconds() : 0;
  });
  if (slowest != report.nodes().end() && conversion != method.steps().end() && conversion->is_conversion() &&
      conversion->estimated_seconds() > seconds_of(*slowest)) {
    text +=
        fmt::format(" Slower still is {}, with {}.", layer_text(report, method.name(), conversion->node()),
                    time_text(conversion->estimated_seconds()));
  }
  std::vector<std::string> remedies;
  const auto matters = [&](const v1::TimeEstimate& part) {
    return part.seconds() > timing.total().seconds() / 20;
  };
  if (matters(timing.cpu())) remedies.emplace_back("moving the CPU's nodes to the NPU");
  if (matters(timing.conversions())) {
    if (converts_floats(report, [](const auto& any) -> auto& { return any.inputs(); }, "::quantize_"))
      remedies.emplace_back("--int8-inputs");
    if (converts_floats(report, [](const auto& any) -> auto& { return any.outputs(); }, "::dequantize_"))
      remedies.emplace_back("--int8-outputs");
  }
  if (!report.fitting().stretches().empty())
    remedies.emplace_back("more RAM, so that fewer layers run in bands");
  remedies.emplace_back("a smaller input, or fewer channels");
  return fmt::format("{} What would help: {}", text, fmt::join(remedies, "; "));
}

}  // namespace neutrond::report
