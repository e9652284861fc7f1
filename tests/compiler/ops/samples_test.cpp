#include "compiler/samples.h"

#include <set>

#include "compiler/ops/registry.h"
#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

TEST(Samples, RunWhollyOnTheNpuAndCoverEveryOperatorAndRewrite) {
  std::set<std::string> litert_operators;
  std::set<std::string> shown;
  std::set<std::string> declared;
  for (const ops::Rewrite* rewrite : ops::quantizer_rewrites()) declared.emplace(rewrite->id);
  for (const Sample& sample : operator_samples()) {
    SCOPED_TRACE(sample.name);
    const std::string id =
        sample.name.starts_with("rewrite ") ? sample.name.substr(8, sample.name.find(',') - 8) : "";
    Options options{.sdk = id == "softmax_padding" ? kOldestSdk : kNewestSdk};
    const Report report = value_of(analyze(sample.program, options));
    EXPECT_EQ(report.partitions.size(), 1);
    Names rewrites;
    for (const NodeReport& node : report.nodes) {
      EXPECT_NE(node.placement, Placement::cpu) << node.name;
      rewrites.insert(rewrites.end(), node.rewrites.begin(), node.rewrites.end());
    }
    for (const std::string& name : operators(report)) litert_operators.insert(name);
    if (!id.empty()) shown.insert(id);
    // The quantizer has made its rewrites before the compiler sees the program.
    if (declared.contains(id)) continue;

    options.rewrites = false;
    const Report plain = value_of(analyze(sample.program, options));
    if (id.empty()) {
      EXPECT_THAT(rewrites, testing::IsEmpty());
      EXPECT_EQ(operators(plain), operators(report));
    } else {
      EXPECT_THAT(rewrites, testing::Contains(id));
      EXPECT_THAT(plain.partitions, testing::IsEmpty());
    }
  }
  constexpr int kCodesInLiteRt = 256;
  for (int number = 0; number < kCodesInLiteRt; ++number) {
    const litert::Code code{number};
    EXPECT_EQ(litert_operators.contains(name_of(code)), info_of(code).form != litert::Form::foreign)
        << name_of(code);
  }
  for (const ops::Rewrite* rewrite : ops::shared_rewrites()) declared.emplace(rewrite->id);
  for (const ops::Family& family : ops::families()) {
    for (const ops::Operator& row : family.operators) {
      for (const ops::Rewrite* rewrite : row.rewrites) declared.emplace(rewrite->id);
    }
  }
  EXPECT_EQ(shown, declared);
}

}  // namespace
}  // namespace neutrond::test
