// Prints docs/operators.md. With a file name, it fails if that file differs.

#include <fmt/core.h>

#include <fstream>
#include <sstream>
#include <string>

#include "compiler/ops/registry.h"

namespace {

using neutrond::ops::Family;

constexpr std::string_view kIntroduction = R"(# Operators

<!-- Generated from compiler/ops: build/release/test-bin/operator_page > docs/operators.md -->

A node runs on the NPU if its operator is listed here and it breaks no rule. Otherwise it stays on the CPU, and the
report names each rule that it breaks. The limits are those that ExecuTorch's NXP backend checks, and those of
LiteRT's int8 arithmetic. They have not been tried against NXP's converter.

A rewrite reaches the NPU through the same LiteRT operators, in a way that ExecuTorch's backend does not take from an
edge program. The report marks each use, and `--no-rewrites` turns them all off.
)";

std::string section(const Family& family) {
  const neutrond::Target target = *neutrond::find_target("imxrt700");
  std::string text = fmt::format("\n## {}\n", family.title);
  if (!family.lowerings.empty()) text += "\n| Operator | Becomes |\n|---|---|\n";
  std::string_view previous;
  for (const auto& lowering : family.lowerings) {
    if (lowering.op != previous) text += fmt::format("| `{}` | {} |\n", lowering.op, lowering.becomes);
    previous = lowering.op;
  }
  if (!family.rules.empty()) text += "\n| Rule | Demand | Limit | SDK | Remedy |\n|---|---|---|---|---|\n";
  for (const auto* rule : family.rules) {
    text += fmt::format("| `{}` | {} | {} | {} | {} |\n", rule->id, rule->demand,
                        rule->limit ? std::to_string(target.*rule->limit) : "",
                        rule->sdks.empty() ? "all" : rule->sdks, rule->remedy);
  }
  if (!family.rewrites.empty()) text += "\n| Rewrite | How |\n|---|---|\n";
  for (const auto* rewrite : family.rewrites)
    text += fmt::format("| `{}` | {} |\n", rewrite->id, rewrite->how);
  return text;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  std::string page(kIntroduction);
  for (const Family& family : neutrond::ops::families()) page += section(family);
  if (argc < 2) {
    fmt::print("{}", page);
    return 0;
  }
  std::ostringstream committed;
  committed << std::ifstream(argv[1]).rdbuf();
  if (committed.str() == page) return 0;
  fmt::print(stderr, "{1} is stale. Run: {0} > {1}\n", argv[0], argv[1]);
  return 1;
}
