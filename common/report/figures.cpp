#include "common/report/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

namespace neutrond::report {
namespace {

std::array<Budget, 3> budgets_in(const v1::Memory& memory) {
  return {{{"program", memory.program()},
           {"method pool", memory.method_pool()},
           {"temp pool", memory.temp_pool()}}};
}

}  // namespace

std::array<Budget, 3> budgets_of(const v1::Report& report) { return budgets_in(report.memory()); }

v1::MemoryFigure ram_of(const v1::Memory& memory) {
  v1::MemoryFigure ram = memory.temp_pool();
  // A report may be anyone's file.
  ram.set_bytes(std::clamp<int64_t>(ram.bytes(), 0, INT64_MAX / 2) +
                std::clamp<int64_t>(memory.method_pool().bytes(), 0, INT64_MAX / 2));
  return ram;
}

std::string_view basis_of(const v1::MemoryFigure& figure) {
  if (figure.provenance() == v1::PROVENANCE_ESTIMATED) return "estimated";
  return figure.provenance() == v1::PROVENANCE_REPORTED ? "from the SDK" : "exact";
}

std::vector<BudgetPair> comparable_budgets(const v1::Report& before, const v1::Report& after) {
  const auto estimates_of = [](const v1::Report& report) {
    return budgets_in(report.has_estimated_memory() ? report.estimated_memory() : report.memory());
  };
  auto was = budgets_of(before);
  auto is = budgets_of(after);
  std::vector<BudgetPair> pairs;
  for (size_t i = 0; i < is.size(); ++i) {
    if (was[i].figure.provenance() != is[i].figure.provenance()) {
      was[i] = estimates_of(before)[i];
      is[i] = estimates_of(after)[i];
    }
    pairs.push_back({is[i].name, was[i].figure, is[i].figure});
  }
  return pairs;
}

int64_t growth_of(const v1::MemoryFigure& before, const v1::MemoryFigure& after) {
  // A report may be anyone's file.
  const auto net = [](const v1::MemoryFigure& figure) {
    const int64_t bytes = std::max<int64_t>(figure.bytes(), 0);
    return bytes - std::clamp<int64_t>(figure.overhead_bytes(), 0, bytes);
  };
  return net(after) - net(before);
}

double npu_node_share(const v1::Summary& summary) {
  const double all = 0.0 + summary.npu_nodes() + summary.cpu_nodes() + summary.other_delegate_nodes();
  return all > 0 ? 100.0 * summary.npu_nodes() / all : 100;
}

double npu_mac_share(const v1::Summary& summary) {
  const auto npu = static_cast<double>(summary.npu_multiply_accumulates());
  const double all = npu + static_cast<double>(summary.cpu_multiply_accumulates());
  return all > 0 ? 100 * npu / all : 100;
}

std::string percent_text(double share) { return fmt::format("{:g}%", std::floor(share * 10) / 10); }

std::string decibels_text(double decibels) {
  return fmt::format("{:.1f} dB", std::floor(decibels * 10) / 10);
}

std::string time_text(double seconds) {
  const double size = std::abs(seconds);
  const auto [unit, name] = size < 999.5e-6   ? std::pair{1e-6, "us"}
                            : size < 999.5e-3 ? std::pair{1e-3, "ms"}
                                              : std::pair{1.0, "s"};
  const int decimals = size == 0 || size >= 99.95 * unit ? 0 : size >= 9.995 * unit ? 1 : 2;
  return fmt::format("{:.{}f} {}", seconds / unit, decimals, name);
}

std::string range_text(const v1::TimeEstimate& time) {
  return fmt::format("{} to {}", time_text(time.low_seconds()), time_text(time.high_seconds()));
}

std::string method_prefix(const v1::Report& report, const v1::Accuracy& accuracy) {
  return report.accuracy_size() > 1 ? accuracy.method() + ": " : "";
}

std::string node_name(const v1::Report& report, const v1::NodeReport& node) {
  return report.methods_size() > 1 ? node.method() + "/" + node.name() : node.name();
}

const v1::SourceLine* own_frame(const v1::NodeReport& node) {
  const auto& frames = node.source();
  const auto own = std::find_if_not(frames.rbegin(), frames.rend(), std::mem_fn(&v1::SourceLine::in_library));
  return frames.empty() ? nullptr : &*(own != frames.rend() ? own : frames.rbegin());
}

std::map<std::string, int> cpu_operator_counts(const v1::Report& report) {
  std::map<std::string, int> counts;
  for (const v1::NodeReport* node : ranked_cpu_nodes(report)) ++counts[node->op()];
  return counts;
}

std::vector<const v1::NodeReport*> ranked_cpu_nodes(const v1::Report& report) {
  std::vector<const v1::NodeReport*> nodes;
  for (const v1::NodeReport& node : report.nodes()) {
    if (node.placement() == v1::PLACEMENT_CPU) nodes.push_back(&node);
  }
  std::ranges::sort(nodes, {}, [](const v1::NodeReport* node) { return node->estimated_gain().rank(); });
  return nodes;
}

}  // namespace neutrond::report
