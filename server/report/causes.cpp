#include "server/report/causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

namespace neutrond::report {
namespace {

/// Its `seen` starts with the other node's name.
constexpr std::string_view kNeighbour = "quantization.neighbour";

/// These ask for another quantizer. Ours leaves a tensor unquantized only for some node's sake.
bool lacks_parameters(const v1::Reason& reason) {
  constexpr auto kRules = std::to_array<std::string_view>(
      {"quantization.input", "quantization.output", "quantization.precision", "quantization.stretch"});
  return std::ranges::count(kRules, reason.rule()) > 0;
}

bool blames_neighbour(const v1::Reason& reason) { return reason.rule() == kNeighbour; }

/// See Options.keep_cpu_calls.
bool is_about_kernel(const v1::Reason& reason) { return reason.rule().starts_with("kernel."); }

/// Returns whether the node has a cause of its own, and then drops the reasons that only follow from one.
bool keep_own_reasons(v1::NodeReport& node, bool is_ours) {
  const auto follows = [&](const v1::Reason& reason) {
    return blames_neighbour(reason) || (is_ours && lacks_parameters(reason));
  };
  auto& reasons = *node.mutable_reasons();
  const auto is_own = [&](const v1::Reason& reason) { return !follows(reason) && !is_about_kernel(reason); };
  if (std::ranges::none_of(reasons, is_own)) return false;
  reasons.erase(std::remove_if(reasons.begin(), reasons.end(), follows), reasons.end());
  return true;
}

void blame(const v1::NodeReport& cause, v1::NodeReport& node) {
  v1::Reason& reason = replace_reasons(node);
  reason.set_rule(std::string(kNeighbour));
  reason.set_message("Nodes with no quantization between them run on the NPU together or not at all.");
  reason.set_seen(cause.name() + " is on the CPU");
  reason.set_remedy(fmt::format("Start with {}. {}", cause.name(), cause.reasons(0).remedy()));
}

void explain_unquantized(v1::NodeReport& node) {
  for (v1::Reason& reason : *node.mutable_reasons()) {
    if (is_about_kernel(reason)) continue;
    reason.set_remedy(
        "neutrond.quantize left it unquantized. Drop it from the Quantizer's exclusions if it is there. If "
        "it "
        "computes with integers or masks, move it out of the model, or to its start, where it splits no "
        "partition.");
  }
}

}  // namespace

v1::Reason& replace_reasons(v1::NodeReport& node) {
  auto& reasons = *node.mutable_reasons();
  reasons.erase(std::remove_if(reasons.begin(), reasons.end(), std::not_fn(is_about_kernel)), reasons.end());
  reasons.Add();
  std::rotate(reasons.pointer_begin(), reasons.pointer_end() - 1, reasons.pointer_end());
  return reasons[0];
}

std::vector<int> trace_causes(const std::vector<Edge>& edges, v1::Report& report) {
  constexpr int kUnknown = -1;
  std::set<std::string_view> ours;
  for (const v1::Accuracy& accuracy : report.accuracy()) ours.insert(accuracy.method());

  std::vector<int> causes(report.nodes_size(), kUnknown);
  std::vector<int> explained;
  std::map<std::pair<std::string_view, std::string_view>, int> on_cpu;  // By method and name.
  for (int i = 0; i < report.nodes_size(); ++i) {
    v1::NodeReport& node = *report.mutable_nodes(i);
    if (node.placement() != v1::PLACEMENT_CPU) continue;
    on_cpu[{node.method(), node.name()}] = i;
    if (keep_own_reasons(node, ours.contains(node.method()))) explained.push_back(causes[i] = i);
  }

  // A node follows the one that it names, or else any that it exchanges tensors with.
  std::vector<std::vector<int>> followers(causes.size());
  std::vector<bool> is_open(causes.size());
  for (const auto& [key, i] : on_cpu) {
    const auto& reasons = report.nodes(i).reasons();
    if (causes[i] != kUnknown || reasons.empty()) continue;
    const std::string_view seen = reasons[0].seen();
    const auto named = blames_neighbour(reasons[0]) ? on_cpu.find({key.first, seen.substr(0, seen.find(' '))})
                                                    : on_cpu.end();
    is_open[i] = named == on_cpu.end();
    if (!is_open[i]) followers[named->second].push_back(i);
  }
  for (const auto [producer, consumer] : edges) {
    if (is_open[consumer]) followers[producer].push_back(consumer);
    if (is_open[producer]) followers[consumer].push_back(producer);
  }

  size_t next = 0;
  const auto spread = [&] {
    for (; next < explained.size(); ++next) {
      for (const int follower : followers[explained[next]]) {
        if (causes[follower] != kUnknown) continue;
        causes[follower] = causes[explained[next]];
        blame(report.nodes(causes[follower]), *report.mutable_nodes(follower));
        explained.push_back(follower);
      }
    }
  };
  spread();
  for (int i = 0; i < report.nodes_size(); ++i) {
    if (causes[i] != kUnknown || std::ranges::none_of(report.nodes(i).reasons(), lacks_parameters)) continue;
    explain_unquantized(*report.mutable_nodes(i));
    explained.push_back(causes[i] = i);
    spread();
  }
  for (int i = 0; i < report.nodes_size(); ++i) {
    if (causes[i] == kUnknown) causes[i] = i;
  }
  return causes;
}

}  // namespace neutrond::report
