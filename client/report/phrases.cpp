#include "client/report/phrases.h"

#include <algorithm>
#include <cmath>

#include "common/base/quantities.h"

namespace neutrond::report {
namespace {

std::array<Budget, 3> budgets_in(const v1::Memory& memory) {
  return {{{"program", memory.program()},
           {"method pool", memory.method_pool()},
           {"temp pool", memory.temp_pool()}}};
}

}  // namespace

std::array<Budget, 3> budgets_of(const v1::Report& report) { return budgets_in(report.memory()); }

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

std::string figure_text(const v1::MemoryFigure& figure) {
  const char* note = figure.provenance() == v1::PROVENANCE_ESTIMATED  ? " (estimated)"
                     : figure.provenance() == v1::PROVENANCE_REPORTED ? " (from the SDK)"
                                                                      : "";
  return size_text(figure.bytes()) + note;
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

std::string magnitude_text(int64_t count) {
  for (const auto& [unit, letter] : {std::pair{1e12, 'T'}, {1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}}) {
    if (static_cast<double>(count) >= unit)
      return fmt::format("{:.1f}{}", static_cast<double>(count) / unit, letter);
  }
  return std::to_string(count);
}

std::string node_name(const v1::Report& report, const v1::NodeReport& node) {
  return report.methods_size() > 1 ? node.method() + "/" + node.name() : node.name();
}

std::vector<std::string> warnings_of(const v1::Report& report) {
  std::vector<std::string> warnings(report.warnings().begin(), report.warnings().end());
  for (const v1::Accuracy& accuracy : report.accuracy()) {
    for (const std::string& warning : accuracy.warnings())
      warnings.push_back("from the quantizer: " + warning);
  }
  return warnings;
}

std::string evidence_text(const v1::Reason& reason) {
  if (reason.limit().empty()) return reason.seen();
  if (reason.seen().empty()) return "limit " + reason.limit();
  return fmt::format("seen {}, limit {}", reason.seen(), reason.limit());
}

const v1::SourceLine* own_frame(const v1::NodeReport& node) {
  const auto is_own = [](const v1::SourceLine& frame) {
    std::string path = frame.file();
    std::ranges::replace(path, '\\', '/');
    return !path.contains("/torch/nn/") && !path.contains("/site-packages/") &&
           !path.contains("/dist-packages/");
  };
  const auto& frames = node.source();
  const auto own = std::find_if(frames.rbegin(), frames.rend(), is_own);
  if (own != frames.rend()) return &*own;
  return frames.empty() ? nullptr : &*frames.rbegin();
}

std::string reason_text(const v1::Reason& reason) {
  std::string text = reason.message();
  if (text.ends_with('.')) text.pop_back();
  const std::string evidence = evidence_text(reason);
  return evidence.empty() ? text : fmt::format("{} ({})", text, evidence);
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
