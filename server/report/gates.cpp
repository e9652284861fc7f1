#include "server/report/gates.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "common/base/text.h"
#include "common/report/figures.h"
#include "server/report/shortfall.h"

namespace neutrond::report {
namespace {

struct Verdict {
  const v1::Gates& gates;
  const Bytes& whole;
  v1::Run& run;
  std::optional<v1::Report> parsed;

  const v1::Report& with_lists() {
    if (!parsed) parsed.emplace().ParseFromArray(whole.data(), static_cast<int>(whole.size()));
    return *parsed;
  }

  void fails(const char* gate, std::string_view rule, std::string text) {
    v1::Violation& violation = *run.add_violations();
    violation.set_gate(gate);
    violation.set_rule(fmt::format("gate.{}", rule));
    violation.set_text(std::move(text));
  }

  void placement(const v1::Summary& summary) {
    if (const int elsewhere = summary.cpu_nodes() + summary.other_delegate_nodes();
        gates.require_full_npu() && elsewhere > 0) {
      fails("require_full_npu", "full-npu",
            fmt::format("{} {} not on the NPU", counted(elsewhere, "node"), elsewhere == 1 ? "is" : "are"));
    }
    const auto at_least = [&](const char* gate, const char* rule, const char* what, double share,
                              double least) {
      if (share >= least) return;
      fails(gate, rule,
            fmt::format("{} of the {} are on the NPU, and at least {}% must be", percent_text(share), what,
                        least));
    };
    at_least("min_npu_share", "npu-share", "nodes", npu_node_share(summary), gates.min_npu_share());
    at_least("min_npu_mac_share", "npu-mac-share", "multiply-accumulates", npu_mac_share(summary),
             gates.min_npu_mac_share());
    if (gates.has_max_partitions() && summary.partitions() > gates.max_partitions()) {
      fails("max_partitions", "partitions",
            fmt::format("the program has {}, and may have {}", counted(summary.partitions(), "partition"),
                        gates.max_partitions()));
    }
  }

  void accuracy(const v1::Report& report) {
    std::set<std::string_view> measured;
    for (const v1::Accuracy& accuracy : report.accuracy()) {
      for (const v1::OutputAccuracy& output : accuracy.outputs()) {
        measured.insert(accuracy.method());
        if (output.worst_part_snr_db() >= gates.min_snr_db()) continue;
        fails("min_snr_db", "accuracy",
              fmt::format(
                  "{}{} has a measured SNR of {}{}, and must have {} dB", method_prefix(report, accuracy),
                  output.name(), decibels_text(output.worst_part_snr_db()),
                  output.worst_part().empty() ? "" : " in " + output.worst_part(), gates.min_snr_db()));
      }
    }
    const auto lacking = [&](const std::string& what) {
      fails("min_snr_db", "accuracy",
            what +
                " has no measured accuracy to check. Make it with neutrond.quantize, and write it with "
                "neutrond.save");
    };
    if (measured.empty()) return lacking("the model");
    for (const v1::MethodReport& method : report.methods()) {
      if (!method.steps().empty() && !measured.contains(method.name()))
        lacking("the method " + method.name());
    }
  }

  void memory(const v1::Report& report) {
    const auto at_most = [&](const char* gate, const Budget& need, int64_t most, Pools pools = {}) {
      if (need.figure.bytes() <= most) return;
      fails(gate, "memory",
            fmt::format("the {} needs {}{} bytes{}, and may have {}{}", need.name,
                        need.figure.provenance() == v1::PROVENANCE_ESTIMATED ? "an estimated " : "",
                        need.figure.bytes(), pools.method && pools.temp ? " of RAM" : "", most,
                        pools.method || pools.temp ? "." + explain_shortfall(with_lists(), pools) : ""));
    };
    const auto [program, method_pool, temp_pool] = budgets_of(report);
    if (gates.has_max_program()) at_most("max_program", program, gates.max_program());
    if (gates.has_max_method_pool())
      at_most("max_method_pool", method_pool, gates.max_method_pool(), {.method = true});
    if (gates.has_max_temp_pool()) at_most("max_temp_pool", temp_pool, gates.max_temp_pool(), {.temp = true});
    if (gates.has_max_ram())
      at_most("max_ram", {"model", report.memory().ram()}, gates.max_ram(), {true, true});
  }

  void time(const v1::Report& brief) {
    const double most = gates.max_time();
    // The slowest method is in the brief report, but another may have calls that are not counted.
    if (brief.summary().other_delegate_nodes() == 0 && brief.estimated_time().total().high_seconds() <= most)
      return;
    const v1::Report& report = with_lists();
    for (const v1::MethodReport& method : report.methods()) {
      const v1::Timing& timing = method.estimated_time();
      const std::string subject = report.methods_size() > 1 ? "the method " + method.name() : "the model";
      if (timing.total().seconds() > most) {
        fails("max_time", "time",
              fmt::format("{} takes an estimated {}, and may take {}.{}", subject, timing.total().text(),
                          time_text(most), explain_slowness(report, method)));
      } else if (timing.uncounted_calls() > 0) {
        fails("max_time", "time",
              fmt::format("{} has {} already, whose time cannot be estimated. Check the model as it was "
                          "before it was delegated",
                          subject, counted(timing.uncounted_calls(), "delegate call")));
      } else if (timing.total().high_seconds() > most) {
        run.add_unchecked(
            fmt::format("{} takes an estimated {}, so only a board can tell whether it meets the limit of {}",
                        subject, timing.total().text(), time_text(most)));
      }
    }
  }

  void kernels(const v1::Report& report) {
    for (const std::string& kernel : report.cpu_kernels()) {
      const bool built_in = kernel.starts_with("executorch_prim::");
      if (!built_in && std::ranges::count(gates.kernels().names(), kernel) == 0)
        fails("kernels", "kernels", "the firmware lacks the CPU kernel " + kernel);
    }
  }

  void baseline(const v1::Report& report) {
    const auto compare = [&](std::string_view what, int64_t before, int64_t now) {
      if (now > before)
        fails("baseline", "baseline",
              fmt::format("since the baseline, {} rose from {} to {}", what, before, now));
    };
    const auto& counts = gates.baseline().cpu_operators();
    for (const auto& [op, count] : cpu_operator_counts(report))
      compare(op + " nodes on the CPU", counts.contains(op) ? counts.at(op) : 0, count);
    const v1::Report& before = gates.baseline().report();
    compare("multiply-accumulates on the CPU", before.summary().cpu_multiply_accumulates(),
            report.summary().cpu_multiply_accumulates());
    // A first partition is progress.
    compare("partitions", std::max(1, before.summary().partitions()), report.summary().partitions());

    for (const auto& [name, was, is] : comparable_budgets(before, report)) {
      if (was.provenance() != is.provenance()) {
        run.add_unchecked(fmt::format(
            "the {} is not compared with the baseline, because only one report has an estimate of it; save "
            "the baseline again",
            name));
      } else if (growth_of(was, is) > 0) {
        compare(fmt::format("the {}'s bytes", name), was.bytes(), is.bytes());
      }
    }
  }
};

}  // namespace

Result<> validate(const v1::Gates& gates) {
  if (!gates.GetReflection()->GetUnknownFields(gates).empty())
    return fail(ErrorCode::invalid_option, "this daemon does not know one of the gates; upgrade it");
  for (const double share : {gates.min_npu_share(), gates.min_npu_mac_share()}) {
    if (std::isnan(share) || share < 0 || share > 100)
      return fail(ErrorCode::invalid_option, "a gate's share is {}, but must be from 0 to 100", share);
  }
  if (!std::isfinite(gates.min_snr_db()))
    return fail(ErrorCode::invalid_option, "min_snr_db must be a number of decibels");
  if (!(gates.max_time() >= 0))
    return fail(ErrorCode::invalid_option, "max_time must be a number of seconds, and not negative");
  return {};
}

void check_gates(const v1::Gates& gates, const v1::Report& brief, const Bytes& whole, v1::Run& run) {
  Verdict verdict{gates, whole, run};
  verdict.placement(brief.summary());
  if (gates.has_min_snr_db()) verdict.accuracy(verdict.with_lists());
  verdict.memory(brief);
  if (gates.has_max_time()) verdict.time(brief);
  if (gates.has_kernels()) verdict.kernels(brief);
  if (gates.has_baseline()) verdict.baseline(verdict.with_lists());
}

bool lacks_scratch(const v1::Run& run) {
  return std::ranges::any_of(run.violations(), [](const v1::Violation& violation) {
    return violation.gate() == "max_ram" || violation.gate() == "max_temp_pool";
  });
}

}  // namespace neutrond::report
