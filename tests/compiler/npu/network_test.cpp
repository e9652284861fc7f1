#include "compiler/npu/builder.h"
#include "compiler/npu/passes.h"
#include "compiler/npu/text.h"
#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

using testing::HasSubstr;

const Target kNewest = *find_target("imxrt700");

/// Verifies the network after every pass.
std::string after(std::string_view text, std::initializer_list<void (*)(npu::Network&)> passes) {
  npu::Network network = value_of(npu::parse_network(text));
  for (const auto run : passes) {
    const Result<> verdict = npu::run_passes(network, kNewest, {{{"the pass", run}}});
    if (!verdict) return verdict.error().message;
  }
  return "\n" + to_text(network);
}

std::string flaw(std::string_view steps, const Target& target = kNewest) {
  const std::string text = fmt::format("%x = input [1,2,4,4](0.5,1)\n{}\noutput %y", steps);
  const Result<> verdict = verify(value_of(npu::parse_network(text)), target);
  return verdict ? "" : verdict.error().message;
}

TEST(NetworkText, RoundTrips) {
  constexpr std::string_view kText = R"(
%0 = input [1,2,4,4](0.05,-3) @[0,2,3,1]
%1 = PADV2(%0) : [1,2,6,4](0.05,-3) begin=[0,0,1,0] fill=-128 nodes=[3,4]
%2 = CONV_2D(%1) : [1,2,2,4](0.1,0) size=[2,1] stride=[2,1] dilation=[2,1] weights=i8[2,2,2,1] splat(7) scales=[0.01,0.02] bias=i32[2] {5,-6}
%3 = const [1,1,1,1](0.1,0) {0}
%4 = ADD(%2, %3) : [1,2,2,4](0.1,0) idle=1 reads=[0,2,3,1] writes=[0,2,3,1]
%5 = LEAKY_RELU(%4) : [1,2,2,4](0.1,0) slope=0.3
%6 = RESIZE_BILINEAR(%5) : [1,2,3,7](0.1,0) align_corners=1
%7 = MEAN(%6) : [1,2,1,1](0.1,0) axes=[2,3]
output %7
output %6 @[0,2,3,1]
)";
  EXPECT_EQ(after(kText, {[](npu::Network&) {}}), kText);
}

TEST(NetworkText, AnErrorNamesItsLine) {
  const auto error = [](std::string_view line) {
    return npu::parse_network(fmt::format("%x = input [4](1,0)\n{}", line)).error().message;
  };
  EXPECT_EQ(error("%y = MYSTERY(%x) : [4](1,0)"),
            "line 2: expected an operator such as CONV_2D, found 'MYSTERY'");
  EXPECT_EQ(error("%y = ABS(%z) : [4](1,0)"), "line 2: expected a tensor that is defined, found 'z'");
  EXPECT_EQ(error("%x = ABS(%x) : [4](1,0)"), "line 2: %x is defined twice");
  EXPECT_THAT(error("%y = ABS(%x) : [4](1,0) stride=[1]"), HasSubstr("a height and a width"));
  EXPECT_THAT(error("output %x @[1]"), HasSubstr("no permutation"));
}

TEST(NetworkVerifier, FindsStepsThatDoNotFit) {
  EXPECT_EQ(flaw("%y = SLICE(%x) : [1,2,2,4](0.5,1) begin=[0,0,2,0]"), "");
  EXPECT_THAT(flaw("%y = SLICE(%x) : [1,2,2,4](0.5,1) begin=[0,0,3,0]"), HasSubstr("do not fit"));
  EXPECT_THAT(flaw("%y = SLICE(%x) : [1,2,2,4](0.5,0) begin=[0,0,2,0]"), HasSubstr("changes the parameters"));
  EXPECT_THAT(flaw("%y = MAX_POOL_2D(%x) : [1,2,2,2](0.5,1) size=[2,2]"), HasSubstr("do not fit"));
  EXPECT_THAT(flaw("%y = CONV_2D(%x) : [1,2,4,4](0.5,1)"), HasSubstr("do not fit"));
  EXPECT_THAT(flaw("%y = QUANTIZE(%x) : [1,2,4,4](1,0)"), HasSubstr("do not fit"));
  EXPECT_THAT(flaw("%y = ADD(%x) : [1,2,4,4](1,0)"), HasSubstr("too few"));
  EXPECT_THAT(flaw("%y = TANH(%x) : [1,2,4,4](1,0)"), HasSubstr("prescribed"));
  EXPECT_THAT(flaw("%y = MAX_POOL_2D(%x) : [1,2,4,4](0.5,1) reads=[0,1,2,3] writes=[0,1,2,3]"),
              HasSubstr("layout"));
  EXPECT_THAT(flaw("%y = input [4](1,0)"), HasSubstr("the result of no step"));

  npu::Network backwards =
      value_of(npu::parse_network("%x = input [4](1,0)\n%y = ABS(%x) : [4](1,0)\n%z = EXP(%y) : [4](1,0)"));
  std::ranges::reverse(backwards.steps);
  EXPECT_THAT(verify(backwards, kNewest).error().message, HasSubstr("out of turn"));
}

TEST(NetworkVerifier, HoldsTheLimitsOfEachTarget) {
  EXPECT_EQ(flaw("%y = RESIZE_BILINEAR(%x) : [1,2,8,32](0.5,1)"), "");
  EXPECT_EQ(flaw("%y = RESIZE_BILINEAR(%x) : [1,2,8,12](0.5,1)"),
            "step 0, RESIZE_BILINEAR, breaks resize.factor with 4 to 12");
  EXPECT_EQ(flaw("%y = RSQRT(%x) : [1,2,4,4](1,0)"), "");
  EXPECT_THAT(flaw("%y = RSQRT(%x) : [1,2,4,4](1,0)", kTargets[0]), HasSubstr("sdk.operator"));
}

TEST(NetworkBuilder, InfersShapesAndSkipsIdleSteps) {
  npu::Network network = value_of(npu::parse_network("%x = input [2,4,6](0.5,1)"));
  npu::Builder builder(kNewest, network.tensors, network.steps);
  const npu::TensorId x = builder.with_rank(builder.reshape(network.inputs[0].tensor, {2, 4, 6}), 4);
  const npu::TensorId band = builder.pad(x, {0, 0, -2, 0}, {0, 0, 0, 2}, 1);
  builder.concatenate(
      {builder.pool(npu::Code::max_pool_2d, band, {{1, 2}, {1, 2}}), builder.slice(x, 3, 1, 4)}, 2);
  EXPECT_EQ(builder.violation, std::nullopt);
  EXPECT_EQ("\n" + to_text(network), R"(
%0 = input [2,4,6](0.5,1)
%1 = RESHAPE(%0) : [1,2,4,6](0.5,1)
%2 = SLICE(%1) : [1,2,2,6](0.5,1) begin=[0,0,2,0]
%3 = PADV2(%2) : [1,2,2,8](0.5,1) begin=[0,0,0,0] fill=1
%4 = MAX_POOL_2D(%3) : [1,2,2,4](0.5,1) size=[1,2] stride=[1,2]
%5 = SLICE(%1) : [1,2,4,4](0.5,1) begin=[0,0,0,1]
%6 = CONCATENATION(%4, %5) : [1,2,6,4](0.5,1) axes=[2]
)");
  builder.with_rank(x, 8);
  EXPECT_EQ(builder.violation, "breaks tensor.rank with 8");
}

TEST(NetworkPasses, ADenseLayerReadsPastAFlatten) {
  constexpr std::string_view kText = R"(
%0 = input [1,2,3,4](1,0)
%1 = RESHAPE(%0) : [{0},{1}](1,0)
%2 = FULLY_CONNECTED(%1) : [{0},5](1,0) weights=i8[5,{1}] splat(1) scales=[1]
output %2
)";
  EXPECT_EQ(after(fmt::format(kText, 2, 12), {npu::fuse_flattens, npu::remove_dead_steps}), R"(
%0 = input [1,2,3,4](1,0)
%1 = FULLY_CONNECTED(%0) : [1,2,5](1,0) weights=i8[5,12] splat(1) scales=[1]
%2 = RESHAPE(%1) : [2,5](1,0)
output %2
)");
  const std::string splits_an_axis = fmt::format(kText, 4, 6);
  EXPECT_EQ(after(splits_an_axis, {npu::fuse_flattens, npu::remove_dead_steps}), splits_an_axis);
}

TEST(NetworkPasses, EqualStepsAreMergedUnlessTheirParametersDiffer) {
  EXPECT_EQ(after(R"(%x = input [4](1,0)
                     %a = EXP(%x) : [4](1,0) nodes=[1]
                     %b = EXP(%x) : [4](1,0) nodes=[2]
                     %c = EXP(%x) : [4](2,0)
                     %d = ADD(%b, %c) : [4](1,0)
                     output %a
                     output %d)",
                  {npu::merge_duplicates, npu::remove_dead_steps}),
            R"(
%0 = input [4](1,0)
%1 = EXP(%0) : [4](1,0) nodes=[1,2]
%2 = EXP(%0) : [4](2,0)
%3 = ADD(%1, %2) : [4](1,0)
output %1
output %3
)");
}

TEST(NetworkPasses, LayoutTransposesTheSmallestTensor) {
  EXPECT_EQ(after(R"(%0 = input [1,2,8,4](1,0)
                     %1 = SLICE(%0) : [1,2,2,4](1,0) begin=[0,0,0,0]
                     %2 = MAX_POOL_2D(%1) : [1,2,1,4](1,0) size=[2,1]
                     %3 = ABS(%2) : [1,2,1,4](1,0)
                     output %3 @[0,2,3,1])",
                  {npu::choose_layouts}),
            R"(
%0 = input [1,2,8,4](1,0)
%1 = SLICE(%0) : [1,2,2,4](1,0) begin=[0,0,0,0] reads=[0,1,2,3] writes=[0,1,2,3]
%2 = MAX_POOL_2D(%1) : [1,2,1,4](1,0) size=[2,1] reads=[0,2,3,1] writes=[0,2,3,1]
%3 = ABS(%2) : [1,2,1,4](1,0) reads=[0,2,3,1] writes=[0,2,3,1]
output %3 @[0,2,3,1]
)");
}

TEST(NetworkPasses, ABrokenPassIsAnInternalError) {
  EXPECT_THAT(after("%x = input [4](1,0)\n%y = ABS(%x) : [4](1,0)\noutput %y",
                    {[](npu::Network& network) { network.steps.clear(); }}),
              HasSubstr("the pass left a broken network"));
}

}  // namespace
}  // namespace neutrond::test
