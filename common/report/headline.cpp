#include "common/report/headline.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/report/figures.h"

namespace neutrond::report {
namespace {

constexpr int kOperatorsInHeadline = 2;

void add_figure(v1::Report& report, const char* name, std::string figure, std::string_view basis,
                std::string note) {
  v1::Fact& fact = *report.add_overview();
  fact.set_name(name);
  fact.set_text(basis.empty() ? fmt::format("{}: {}", figure, note)
                              : fmt::format("{} ({}): {}", figure, basis, note));
  fact.set_figure(std::move(figure));
  fact.set_basis(std::string(basis));
  fact.set_note(std::move(note));
}

void add_accuracy_figure(v1::Report& report) {
  const v1::Accuracy* method = nullptr;
  const v1::OutputAccuracy* worst = nullptr;
  int outputs = 0;
  for (const v1::Accuracy& accuracy : report.accuracy()) {
    for (const v1::OutputAccuracy& output : accuracy.outputs()) {
      ++outputs;
      if (worst != nullptr && output.worst_part_snr_db() >= worst->worst_part_snr_db()) continue;
      method = &accuracy;
      worst = &output;
    }
  }
  if (worst == nullptr)
    return add_figure(report, "accuracy", "not measured", "", "only neutrond.quantize measures it");

  std::string note = report.methods_size() > 1 ? method->method() + ": " : "";
  if (outputs > 1) note += fmt::format("{}, the worst of {}: ", worst->name(), outputs);
  note += fmt::format("{}; against float, on {}", worst->text(),
                      counted(method->samples(), "calibration sample"));
  add_figure(report, "accuracy", decibels_text(worst->worst_part_snr_db()), "measured", note);
}

std::string part_text(double seconds, const v1::Timing& timing) {
  // The sum of a part can exceed the total's by a rounding.
  const double share = 100 * seconds / std::max(timing.total().seconds(), seconds);
  return share < 0.5                       ? "under 1%"
         : share >= 99.5 && share < 99.999 ? "over 99%"
                                           : fmt::format("{:.0f}%", share);
}

std::string uncounted_text(const v1::Timing& timing) {
  return counted(timing.uncounted_calls(), "delegate call") + " that the model already had";
}

void add_time_figure(v1::Report& report) {
  if (!report.has_estimated_time())
    return add_figure(report, "time", "not estimated", "", "an earlier release made this report");
  const v1::Timing& timing = report.estimated_time();
  std::string note = range_text(timing.total());
  if (report.methods_size() > 1)
    note += fmt::format(" for {}, the slowest of {} methods", timing.method(), report.methods_size());
  if (timing.uncounted_calls() > 0) note += ", without " + uncounted_text(timing);
  if (const auto& names = timing.unmeasured_operators(); !names.empty()) {
    const int shown = std::min(names.size(), kOperatorsInHeadline);
    note +=
        fmt::format("; no measurement covers {} of it ({}{})", part_text(timing.unmeasured_seconds(), timing),
                    fmt::join(names.begin(), names.begin() + shown, ", "),
                    shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
  }
  add_figure(report, "time",
             (timing.uncounted_calls() > 0 ? "at least " : "") + time_text(timing.total().seconds()),
             "estimated", note);
}

void add_memory_figures(v1::Report& report) {
  const v1::Memory& memory = report.memory();
  const v1::MemoryFigure ram = ram_of(memory);
  add_figure(
      report, "RAM", size_text(ram.bytes()), basis_of(ram),
      fmt::format("method pool {}, temp pool {}", memory.method_pool().text(), memory.temp_pool().text()));
  const bool is_exact = memory.program().provenance() == v1::PROVENANCE_EXACT;
  add_figure(report, "flash", size_text(memory.program().bytes()), basis_of(memory.program()),
             is_exact ? "the program, without the firmware"
                      : "the program's constants; NXP's converter adds microcode and kernels");
}

void word_time(v1::TimeEstimate& time) {
  time.set_text(fmt::format("{} ({})", time_text(time.seconds()), range_text(time)));
}

void word_timing(v1::Timing& timing) {
  timing.clear_facts();
  const auto add = [&](const char* name, std::string text) {
    v1::Fact& fact = *timing.add_facts();
    fact.set_name(name);
    fact.set_text(std::move(text));
  };
  word_time(*timing.mutable_total());
  add("in all", fmt::format("{}, at {:g} MHz", timing.total().text(), timing.clock_hz() / 1e6));
  for (const auto& [name, part] : {std::pair{"NPU", timing.mutable_npu()},
                                   {"CPU nodes", timing.mutable_cpu()},
                                   {"conversions", timing.mutable_conversions()}}) {
    word_time(*part);
    if (part->seconds() > 0)
      add(name, fmt::format("{}, {}", part->text(), part_text(part->seconds(), timing)));
  }
  if (timing.uncounted_calls() > 0) add("not counted", uncounted_text(timing));
  if (!timing.unmeasured_operators().empty()) {
    add("unmeasured", fmt::format("{} of the time: {}", part_text(timing.unmeasured_seconds(), timing),
                                  fmt::join(timing.unmeasured_operators(), ", ")));
  }
}

}  // namespace

void add_headline(v1::Report& report) {
  add_accuracy_figure(report);
  add_time_figure(report);
  add_memory_figures(report);
}

void word_times(v1::Report& report) {
  if (report.has_estimated_time()) word_timing(*report.mutable_estimated_time());
  for (v1::MethodReport& method : *report.mutable_methods()) {
    if (method.has_estimated_time()) word_timing(*method.mutable_estimated_time());
  }
  for (v1::PartitionReport& partition : *report.mutable_partitions()) {
    if (partition.has_estimated_time()) word_time(*partition.mutable_estimated_time());
  }
  for (v1::NodeReport& node : *report.mutable_nodes()) {
    if (node.has_estimated_time()) word_time(*node.mutable_estimated_time());
  }
}

}  // namespace neutrond::report
