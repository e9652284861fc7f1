// Writes the files that are generated from the rows of compiler/ops and compiler/target, and from
// compiler/cost. Run it in the project's root. With --check it writes nothing, and fails if one is stale.

#include <fmt/core.h>

#include <fstream>
#include <set>
#include <sstream>

#include "compiler/cost/npu.h"
#include "compiler/graph/text/literals.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

<!-- Generated from compiler/ops by build/release/test-bin/operator_tables -->

A node runs on the NPU if its operator is listed here and it breaks no rule. Otherwise it stays on the CPU, and the
report names each rule that it breaks. The limits are those that ExecuTorch's NXP backend checks, and those of
LiteRT's int8 arithmetic. They have not been tried against NXP's converter.

A rewrite reaches the NPU through the same LiteRT operators, in a way that ExecuTorch's backend does not take from an
edge program. The report marks each use, and `--no-rewrites` turns them all off.

## All operators
)";

std::string code_span(std::string_view text) { return fmt::format("`{}`", text); }

template <typename T>
void add_new(std::vector<T>& all, const std::vector<T>& more) {
  std::ranges::copy_if(more, std::back_inserter(all),
                       [&](T item) { return std::ranges::count(all, item) == 0; });
}

std::string explanations(const std::vector<const Rule*>& rules, const std::vector<const Rewrite*>& rewrites) {
  const Target target = *find_target(kTargets[0].chip);
  std::string text =
      rules.empty() ? "" : "\n| Rule | Demand | Limit | SDK | Remedy |\n|---|---|---|---|---|\n";
  for (const Rule* rule : rules) {
    text += fmt::format("| `{}` | {} | {} | {} | {} |\n", rule->id, rule->demand,
                        rule->limit ? std::to_string(target.*rule->limit) : "",
                        rule->sdks.empty() ? "all" : rule->sdks, rule->remedy);
  }
  if (!rewrites.empty()) text += "\n| Rewrite | How |\n|---|---|\n";
  for (const Rewrite* rewrite : rewrites) text += fmt::format("| `{}` | {} |\n", rewrite->id, rewrite->how);
  return text;
}

std::string manual_page() {
  std::string page = std::string(kIntroduction) + explanations(shared_rules(), shared_rewrites());
  const auto ids = [](const auto& items) {
    return joined(items, ", ", [](auto* item) { return code_span(item->id); });
  };
  for (const Family& family : families()) {
    page += fmt::format("\n## {}\n\n| Operator | Becomes | Rules | Rewrites |\n|---|---|---|---|\n",
                        family.title);
    std::vector<const Rule*> rules;
    std::vector<const Rewrite*> rewrites;
    for (const Operator& row : family.operators) {
      const std::string line =
          fmt::format("| {} | {} | {} | {} |\n", joined(row.schema.operators(), ", ", code_span), row.becomes,
                      ids(row.rules), ids(row.rewrites));
      if (!page.ends_with(line)) page += line;
      add_new(rules, row.rules);
      add_new(rewrites, row.rewrites);
    }
    page += explanations(rules, rewrites);
  }
  return page +
         "\n## Rewrites of the quantizer\n\n[`neutrond.quantize`](quantization.md) makes these, because "
         "their ranges need data.\n" +
         explanations({}, quantizer_rewrites());
}

std::vector<std::string> traced_names(const Operator& row) {
  std::vector<std::string> names;
  std::istringstream words{std::string(row.traced_as)};
  for (std::string word; words >> word;) names.push_back(word);
  if (!names.empty() || row.scheme == Scheme::none) return names;
  for (const std::string& op : row.schema.operators()) names.push_back(op.substr(op.rfind(':') + 1));
  return names;
}

std::string python_table() {
  constexpr std::array kSchemes = {"", "WEIGHTED", "FREE", "FIXED", "AVERAGE", "SELECTION", "MOVEMENT"};
  std::set<std::string> kinds;
  std::set<std::string> fixed;
  std::set<std::string> bounds;
  for (const Family& family : families()) {
    for (const Operator& row : family.operators) {
      for (const std::string& name : traced_names(row)) {
        kinds.insert(fmt::format(R"("{}": "{}")", name, kSchemes.at(static_cast<size_t>(row.scheme))));
        if (const auto& out = row.result.fixed_output)
          fixed.insert(fmt::format(R"("{}": ({}, {}))", name, out->scale, out->zero_point));
        if (const auto [low, high] = row.result.bounds; std::isfinite(high - low))
          bounds.insert(fmt::format(R"("{}": ({}, {}))", name, low, high));
      }
    }
  }
  const auto tuple = [](Version release) {
    return fmt::format("({}, {}, {})", release.major, release.minor, release.patch);
  };
  std::set<std::string> limits;
  for (const Target& target : kTargets) {
    limits.insert(fmt::format("{}: Limits({}, {}, {}, {}, {}, {})", tuple(target.rules), target.macs,
                              target.max_filter_volume, target.max_softmax_channels, target.max_softmax_rows,
                              target.max_softmax_elements, target.softmax_channel_multiple));
  }
  const auto dict = [](const std::set<std::string>& items) {
    return "{\n    " + joined(items, ",\n    ", std::identity()) + ",\n}";
  };
  return fmt::format(
      R"("""Generated from compiler/ops and compiler/target by build/release/test-bin/operator_tables."""

from typing import NamedTuple


class Limits(NamedTuple):
    macs: int
    filter_volume: int
    softmax_channels: int
    softmax_rows: int
    softmax_elements: int
    softmax_channel_multiple: int


# By SDK release.
LIMITS = {}
# The first release that takes HARD_SWISH and RSQRT.
NEWER_SDK = {}
KINDS = {}
# Scale and zero point.
FIXED_PARAMETERS = {}
RESULT_BOUNDS: dict[str, tuple[float, float]] = {}
)",
      dict(limits), tuple(std::max(info_of(Code::hard_swish).since, info_of(Code::rsqrt).since)), dict(kinds),
      dict(fixed), dict(bounds));
}

std::string python_cycles() {
  return fmt::format(R"("""Generated from compiler/cost by build/release/test-bin/operator_tables."""

CYCLES_PER_MULTIPLY_ACCUMULATE = {}
CYCLES_PER_ELEMENT_WRITTEN = {}
)",
                     cost::kCyclesPerProduct, cost::kCyclesPerWrite);
}

}  // namespace
}  // namespace neutrond::ops

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const bool only_checks = argc == 2 && std::string_view(argv[1]) == "--check";
  for (const auto& [path, text] :
       {std::pair{"docs/operators.md", neutrond::ops::manual_page()},
        {"client/python/src/neutrond/_quantization/table.py", neutrond::ops::python_table()},
        {"client/python/src/neutrond/_quantization/cycles.py", neutrond::ops::python_cycles()}}) {
    std::ostringstream committed;
    committed << std::ifstream(path).rdbuf();
    if (committed.str() == text || (argc == 1 && (std::ofstream(path) << text).flush())) continue;
    fmt::print(stderr, "{} is stale{}. Run {} in the project's root.\n", path,
               only_checks ? "" : ", and was not written", argv[0]);
    return 1;
  }
  return 0;
}
