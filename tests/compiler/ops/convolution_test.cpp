#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

Names convolution(std::string_view input, std::string_view weights, std::string_view arguments,
                  std::string_view result, const Options& options = {}) {
  return verdict(analyzed_with(options,
                               "%x = input f32{} -> 0.05, -3; %w = weights {};"
                               "%y = aten::convolution.out(%x, %w, none, {}) : f32{} -> 0.5, 7",
                               input, weights, arguments, result));
}

constexpr std::string_view kPlain = "[1,1], [0,0], [1,1], false, [0,0], 1";

TEST(Convolution, Window) {
  EXPECT_EQ(convolution("[1,1,1,4100]", "[2,1,1,4096]", kPlain, "[1,2,1,5]"), kOnNpu);
  EXPECT_EQ(convolution("[1,1,1,4100]", "[2,1,1,4097]", kPlain, "[1,2,1,4]"), Names{"conv.window"});
  EXPECT_EQ(convolution("[1,2,1,9]", "[2,2,1,1]", "[1,4096], [0,0], [1,1], false, [0,0], 1", "[1,2,1,1]"),
            kOnNpu);
  EXPECT_EQ(convolution("[1,2,1,9]", "[2,2,1,1]", "[1,4097], [0,0], [1,1], false, [0,0], 1", "[1,2,1,1]"),
            Names{"conv.window"});
}

TEST(Convolution, VolumeCountsPaddedChannels) {
  EXPECT_EQ(convolution("[1,7280,3,3]", "[1,7280,3,3]", kPlain, "[1,1,1,1]"), kOnNpu);
  EXPECT_EQ(convolution("[1,7281,3,3]", "[1,7281,3,3]", kPlain, "[1,1,1,1]"), Names{"weights.volume"});
}

TEST(Convolution, Groups) {
  EXPECT_EQ(
      convolution("[1,256,2,2]", "[128,2,1,1]", "[1,1], [0,0], [1,1], false, [0,0], 128", "[1,128,2,2]"),
      kOnNpu);
  EXPECT_EQ(
      convolution("[1,258,2,2]", "[129,2,1,1]", "[1,1], [0,0], [1,1], false, [0,0], 129", "[1,129,2,2]"),
      Names{"conv.groups"});
}

TEST(Convolution, Transposed) {
  EXPECT_EQ(convolution("[1,2,3,3]", "[2,4,3,3]", "[2,2], [0,0], [1,1], true, [0,0], 1", "[1,4,7,7]"),
            kOnNpu);
  EXPECT_EQ(convolution("[1,1,3,3]", "[1,4,3,3]", "[3,3], [0,0], [1,1], true, [0,0], 1", "[1,4,9,9]"),
            kOnNpu);
  EXPECT_EQ(convolution("[1,1,3,3]", "[1,4,3,3]", "[3,3], [0,0], [1,1], true, [0,0], 1", "[1,4,9,9]",
                        {.rewrites = false}),
            (Names{"conv.transposed_stride", "conv.transposed_channels"}));
}

TEST(Convolution, KnownDefects) {
  EXPECT_EQ(convolution("[1,1,4096,1]", "[2,1,4095,1]", kPlain, "[1,2,2,1]"), kOnNpu);
  EXPECT_EQ(convolution("[1,1,4096,1]", "[2,1,4096,1]", kPlain, "[1,2,1,1]"), Names{"conv.defect"});
  EXPECT_EQ(convolution("[1,80,32,24]", "[1,80,32,24]", kPlain, "[1,1,1,1]"), Names{"conv.defect"});
  EXPECT_EQ(convolution("[16,8,32,64]", "[8,2,1,1]", "[1,1], [0,0], [1,1], true, [0,0], 1", "[16,2,32,64]",
                        {.rewrites = false}),
            Names{"conv.defect"});
}

TEST(Convolution, DefectsConcernTheKernelsThatAreEmitted) {
  EXPECT_EQ(convolution("[1,160,32,24]", "[2,80,32,24]", "[1,1], [0,0], [1,1], false, [0,0], 2", "[1,2,1,1]"),
            Names{"conv.defect"});
  EXPECT_EQ(convolution("[1,2,1,1]", "[2,1,1,1366]", "[1,1], [0,0], [1,3], true, [0,0], 1", "[1,1,1,4096]",
                        {.rewrites = false}),
            (Names{"option.rewrites", "conv.defect"}));
}

TEST(Convolution, TransposedDilation) {
  EXPECT_EQ(convolution("[1,2,1,1]", "[2,1,2,2]", "[1,1], [0,0], [15,15], true, [0,0], 1", "[1,1,16,16]"),
            kOnNpu);
  EXPECT_EQ(convolution("[1,2,1,1]", "[2,1,2,2]", "[1,1], [0,0], [15,16], true, [0,0], 1", "[1,1,16,17]"),
            Names{"conv.transposed_dilation"});
}

TEST(Convolution, ThreeDimensions) {
  EXPECT_EQ(convolution("[1,2,3,3,3]", "[2,2,1,1,1]", "[1], [0], [1], false, [0], 1", "[1,2,3,3,3]"),
            Names{"conv.dimensions"});
}

TEST(Convolution, ShapesThatDisagreeStayOnTheCpu) {
  EXPECT_EQ(convolution("[1,2,4,4]", "[2,2,3,3]", kPlain, "[1,2,4,4]"), Names{"operator.form"});
  EXPECT_EQ(convolution("[1,2,4,4]", "[2,3,1,1]", kPlain, "[1,2,4,4]"), Names{"operator.form"});
}

Names linear(std::string_view weights, std::string_view bias = "1") {
  return verdict(
      analyzed("%x = input f32[2,4] -> 0.05, -3; {}; %b = const f32[3] splat({});"
               "%y = aten::addmm.out(%b, %x, %w, 1, 1) : f32[2,3] -> 0.5, 7",
               weights, bias));
}

TEST(Linear, Weights) {
  EXPECT_EQ(linear("%w = weights [4,3] along 1"), kOnNpu);
  EXPECT_EQ(linear("%w = weights [4,3] along 0"), Names{"weights.symmetric"});
  EXPECT_EQ(linear("%w = const f32[4,3] splat(1) -> 0.01, 5"), Names{"weights.symmetric"});
  EXPECT_EQ(linear("%w = const f32[4,3] splat(1)"), Names{"weights.constant"});
  EXPECT_EQ(linear("%w = input f32[4,3] -> 0.01, 0"), Names{"weights.constant"});
}

TEST(Linear, BiasMustFitTheAccumulator) {
  EXPECT_EQ(linear("%w = weights [4,3]", "1e6"), kOnNpu);
  EXPECT_EQ(linear("%w = weights [4,3]", "1.1e6"), Names{"weights.accumulator"});
}

TEST(Bmm, NeedsTwoSymmetricOperands) {
  constexpr std::string_view kSketch =
      "%a = input f32[2,3,3] -> 0.05, {}; %b = input f32[2,3,3] -> 0.05, 0;"
      "%y = aten::bmm.out(%a, {}) : f32[2,3,3] -> 0.5, 7";
  EXPECT_EQ(verdict(analyzed(kSketch, 0, "%b")), kOnNpu);
  EXPECT_EQ(verdict(analyzed(kSketch, 1, "%b")), Names{"bmm.zero_point"});
  EXPECT_EQ(verdict(analyzed(kSketch, 0, "%a")), Names{"bmm.distinct"});
}

}  // namespace
}  // namespace neutrond::test
