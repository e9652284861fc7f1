#include "client/report/diff.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <tuple>

#include "client/report/findings.h"
#include "common/base/quantities.h"
#include "common/report/figures.h"

namespace neutrond::report {
namespace {

using NodeIndex = std::map<std::tuple<std::string, std::string, std::string>, const v1::NodeReport*>;

NodeIndex index_nodes(const v1::Report& report) {
  NodeIndex index;
  for (const v1::NodeReport& node : report.nodes()) index[{node.method(), node.name(), node.op()}] = &node;
  return index;
}

void add_time_rows(std::vector<Page::Row>& rows, const v1::Report& before, const v1::Report& after) {
  const auto add = [&](std::string name, const v1::Timing& was, const v1::Timing& is, auto part) {
    const auto text = [&](const v1::Timing& timing) {
      if (!timing.has_total()) return std::string("not estimated");
      return (timing.uncounted_calls() > 0 ? "at least " : "") + time_text((timing.*part)().seconds());
    };
    const double growth = (is.*part)().seconds() - (was.*part)().seconds();
    const bool changed = was.has_total() && is.has_total() && text(was) != text(is);
    rows.push_back(
        {std::move(name), text(was), text(is), changed ? (growth > 0 ? "+" : "") + time_text(growth) : ""});
  };
  std::map<std::string, std::pair<v1::Timing, v1::Timing>> methods;
  for (const v1::MethodReport& method : before.methods())
    methods[method.name()].first = method.estimated_time();
  for (const v1::MethodReport& method : after.methods())
    methods[method.name()].second = method.estimated_time();
  if (before.methods_size() <= 1 && after.methods_size() <= 1)
    methods = {{"", {before.estimated_time(), after.estimated_time()}}};
  for (const auto& [name, timings] : methods) {
    const auto& [was, is] = timings;
    if (was.total().seconds() == 0 && is.total().seconds() == 0) continue;
    add(name.empty() ? "time (estimated)" : fmt::format("time of {} (estimated)", name), was, is,
        &v1::Timing::total);
    add("  on the NPU", was, is, &v1::Timing::npu);
    add("  in CPU nodes", was, is, &v1::Timing::cpu);
    add("  in conversions", was, is, &v1::Timing::conversions);
  }
}

void add_totals(Page& page, const v1::Report& before, const v1::Report& after) {
  std::vector<Page::Row> rows{{"", "before", "after", "change"}};
  const auto count = [&](const char* name, auto figure) {
    const int64_t was = (before.summary().*figure)();
    const int64_t is = (after.summary().*figure)();
    rows.push_back(
        {name, std::to_string(was), std::to_string(is), was == is ? "" : fmt::format("{:+}", is - was)});
  };
  if (before.rules() != after.rules()) rows.push_back({"rules", before.rules(), after.rules()});
  count("nodes on the NPU", &v1::Summary::npu_nodes);
  count("nodes on the CPU", &v1::Summary::cpu_nodes);
  count("MACs on the NPU", &v1::Summary::npu_multiply_accumulates);
  count("MACs on the CPU", &v1::Summary::cpu_multiply_accumulates);
  count("partitions", &v1::Summary::partitions);
  add_time_rows(rows, before, after);

  for (const auto& [name, was, is] : comparable_budgets(before, after)) {
    const int64_t growth = growth_of(was, is) == 0 ? 0 : is.bytes() - was.bytes();
    const std::string change = was.provenance() != is.provenance() ? "not comparable"
                               : growth == 0                       ? ""
                                             : (growth > 0 ? "+" : "") + size_text(growth);
    rows.push_back({std::string(name), was.text(), is.text(), change});
  }
  const v1::Summary& was = before.summary();
  const v1::Summary& is = after.summary();
  if (was.has_lowest_snr_db() || is.has_lowest_snr_db()) {
    const auto text = [](const v1::Summary& summary) {
      return summary.has_lowest_snr_db() ? decibels_text(summary.lowest_snr_db()) : "not measured";
    };
    const bool changed = was.has_lowest_snr_db() && is.has_lowest_snr_db() && text(was) != text(is);
    rows.push_back({"lowest measured SNR", text(was), text(is),
                    changed ? fmt::format("{:+.1f} dB", is.lowest_snr_db() - was.lowest_snr_db()) : ""});
  }
  page.table(rows, "<>>>");
}

/// Lists the CPU nodes of `report` that are elsewhere in `other`, and then those that it lacks.
bool add_moves(Page& page, const v1::Report& report, const v1::Report& other, const char* moved_heading,
               const char* unmatched_heading) {
  const NodeIndex others = index_nodes(other);
  std::vector<const v1::NodeReport*> moved;
  std::vector<const v1::NodeReport*> unmatched;
  for (const v1::NodeReport* node : ranked_cpu_nodes(report)) {
    const auto found = others.find({node->method(), node->name(), node->op()});
    if (found == others.end()) {
      unmatched.push_back(node);
    } else if (found->second->placement() != v1::PLACEMENT_CPU) {
      moved.push_back(node);
    }
  }
  for (const auto& [heading, nodes] : {std::pair{moved_heading, moved}, {unmatched_heading, unmatched}}) {
    if (!nodes.empty()) page.heading(heading);
    for (const v1::NodeReport* node : nodes) {
      page.add("  ").add(node_name(report, *node), Tone::strong).line("  " + node->op());
      for (const v1::Reason& reason : node->reasons()) {
        page.add("    ").add(reason.rule(), Tone::warning).line(": " + reason.text());
      }
    }
  }
  return !moved.empty() || !unmatched.empty();
}

void add_kernels(Page& page, const v1::Report& report, const v1::Report& other, const char* heading) {
  std::set<std::string> only(report.cpu_kernels().begin(), report.cpu_kernels().end());
  for (const std::string& kernel : other.cpu_kernels()) only.erase(kernel);
  if (!only.empty()) page.heading(heading).line(fmt::format("  {}", fmt::join(only, ",")));
}

}  // namespace

void add_difference(Page& page, const v1::Report& before, const v1::Report& after) {
  add_totals(page, before, after);
  const bool worse = add_moves(page, after, before, "Moved to the CPU", "New, and on the CPU");
  const bool better = add_moves(page, before, after, "Left the CPU, where these rules had kept them",
                                "Gone, and was on the CPU");
  if (!worse && !better) page.line().line("No node moved to or from the CPU.");
  add_kernels(page, after, before, "CPU kernels that the firmware now needs");
  add_kernels(page, before, after, "CPU kernels that it no longer needs");
}

}  // namespace neutrond::report
