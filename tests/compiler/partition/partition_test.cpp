#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

constexpr std::string_view kDiamond =
    "%x = input f32[4] -> 0.05, -3; %a = aten::abs.out(%x) : f32[4] -> 0.05, -9;"
    "%b = aten::{}.out(%a) : f32[4] -> 0.05, -3; %c = aten::neg.out(%a) : f32[4] -> 0.05, 3;"
    "%y = aten::add.out(%b, %c, 1) : f32[4] -> 0.1, 0";

TEST(Partition, ACpuNodeOnOneBranchMakesTwo) {
  EXPECT_EQ(analyzed(kDiamond, "exp").partitions.size(), 1);
  const Report report = analyzed(kDiamond, "sin");
  EXPECT_EQ(report.partitions.size(), 2);
  EXPECT_EQ(node_named(report, "c").partition, 0);
  EXPECT_EQ(node_named(report, "y").partition, 1);
  EXPECT_THAT(report.cpu_kernels, testing::Contains("aten::sin.out"));
}

TEST(Partition, ExclusionsMatchExactly) {
  EXPECT_EQ(verdict(analyzed_with({.excluded_operators = {"exp"}}, kDiamond, "exp"), "b"),
            Names{"option.excluded"});
  EXPECT_EQ(verdict(analyzed_with({.excluded_nodes = {"forward/b"}}, kDiamond, "exp"), "b"),
            Names{"option.excluded"});
  const Report report = analyzed_with({.excluded_operators = {"aten::ex"}}, kDiamond, "exp");
  EXPECT_EQ(verdict(report, "b"), kOnNpu);
  EXPECT_THAT(report.warnings, testing::ElementsAre(testing::HasSubstr("'aten::ex' is not in the model")));
}

TEST(Partition, ABanKeepsItsReason) {
  const std::vector<RefusedNode> refused = {{"forward", "b", "EXP was left over"}};
  const Report report = value_of(analyze(value_of(parse_sketch(fmt::format(kDiamond, "exp"))), {}, refused));
  EXPECT_EQ(verdict(report, "b"), Names{"converter.refused"});
  EXPECT_EQ(node_named(report, "b").reasons[0].seen, "EXP was left over");
}

TEST(Partition, NeverComputesNothing) {
  const Report report =
      analyzed("%x = input f32[4] -> 0.05, -128; %y = aten::relu.out(%x) : f32[4] -> 0.05, -128");
  EXPECT_EQ(verdict(report), Names{"partition.idle"});
  EXPECT_THAT(report.warnings, testing::ElementsAre(testing::HasSubstr("partition.idle")));
  EXPECT_THAT(analyzed("%x = input f32[2,3] -> 0.05, 0; %a = aten::permute_copy.out(%x, [1,0]) : f32[3,2];"
                       "%y = aten::permute_copy.out(%a, [1,0]) : f32[2,3]")
                  .partitions,
              testing::IsEmpty());
}

std::string branches(int count, bool concatenated) {
  std::string text;
  std::string results;
  for (int i = 0; i < count; ++i) {
    text += fmt::format(
        "%x{0} = input f32[1] -> 0.05, -3; %a{0} = aten::abs.out(%x{0}) : f32[1] -> 0.05, -3;", i);
    results += fmt::format("{}%a{}", i == 0 ? "" : ",", i);
  }
  return text + (concatenated ? fmt::format("%y = aten::cat.out([{}], 0) : f32[{}]", results, count)
                              : "return " + results);
}

TEST(Partition, SplitsAt255Ports) {
  EXPECT_EQ(analyzed(branches(255, false)).partitions.size(), 1);
  const Report report = analyzed(branches(256, false));
  ASSERT_EQ(report.partitions.size(), 2);
  EXPECT_EQ(report.partitions[0].inputs.size(), 255);
  EXPECT_EQ(report.partitions[0].outputs.size(), 255);
  EXPECT_EQ(verdict(analyzed(branches(255, true))), kOnNpu);
  EXPECT_EQ(verdict(analyzed(branches(256, true))), Names{"partition.ports"});
}

TEST(Partition, ReadsABufferBeforeItIsOverwritten) {
  constexpr std::string_view kSketch =
      "%x = input i8[4]; %s = state i8[4];"
      "%d = quantized_decomposed::dequantize_per_tensor.out(%s, 0.1, 0, -128, 127, 1, none) : f32[4]; {}; "
      "{}; return %y";
  constexpr std::string_view kUse = "%y = aten::abs.out(%d) : f32[4] -> 0.1, 0";
  constexpr std::string_view kWrite = "%t = aten::copy_(%s, %x, false) : i8[4] overwrites=%s";
  const Plan early = value_of(plan(value_of(parse_sketch(fmt::format(kSketch, kUse, kWrite))), {}));
  EXPECT_TRUE(early.program.methods[0].nodes[0].delegate);
  EXPECT_EQ(verdict(analyzed(kSketch, kWrite, kUse)), Names{"tensor.state"});
}

TEST(Plan, LiteRtBytesDoNotDependOnNames) {
  const auto model = [](std::string_view name) {
    const std::string sketch =
        fmt::format("%x = input f32[4] -> 0.05, -3; %{} = aten::abs.out(%x) : f32[4] -> 0.05, 0", name);
    return value_of(plan(value_of(parse_sketch(sketch)), {})).litert_models.at(0);
  };
  EXPECT_EQ(model("first"), model("second"));
}

TEST(Plan, CopiesAroundCpuKernelsThatMishandleChannelsLast) {
  const auto copies = [](std::string_view call) {
    const Report report = analyzed(
        "%x = input f32[1,2,3,4]@[0,2,3,1]; %z = input f32[1,2,3,4]; %y = aten::{} : f32[1,2,3,4]@[0,2,3,1]",
        call);
    return report.cpu_kernels.size() > 1;
  };
  EXPECT_TRUE(copies("_softmax.out(%x, 1, false)"));
  EXPECT_TRUE(copies("add.out(%x, %z, 1)"));
  EXPECT_FALSE(copies("add.out(%x, %x, 1)"));
  EXPECT_FALSE(copies("sin.out(%x)"));
}

TEST(Plan, AFloatModelGetsAWarningThatSaysWhy) {
  EXPECT_THAT(analyzed("%x = input f32[4]; %y = aten::abs.out(%x) : f32[4]").warnings,
              testing::ElementsAre(testing::HasSubstr("not quantized")));
}

}  // namespace
}  // namespace neutrond::test
