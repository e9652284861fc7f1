#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

constexpr std::string_view kSame = "0.05, -3";
constexpr std::string_view kProbabilities = "0.00390625, -128";
const Options kOldSdk = {.sdk = kOldestSdk};
const Options kNoRewrites = {.rewrites = false};

/// The verdict on one call that reads %x.
Names call(std::string_view input, std::string_view text, std::string_view result,
           std::string_view out = kSame, const Options& options = {}) {
  return verdict(analyzed_with(options, "%x = input f32{} -> 0.05, -3; %y = aten::{} : f32{} -> {}", input,
                               text, result, out));
}

Names softmax(std::string_view shape, const Options& options = {}) {
  return call(shape, "_softmax.out(%x, -1, false)", shape, kProbabilities, options);
}

TEST(Softmax, Limits) {
  EXPECT_EQ(softmax("[1,2040]"), kOnNpu);
  EXPECT_EQ(softmax("[1,2041]"), Names{"softmax.channels"});
  EXPECT_EQ(softmax("[4096,128]", kNoRewrites), kOnNpu);
  EXPECT_EQ(softmax("[4097,2]", kNoRewrites), Names{"softmax.rows"});
  EXPECT_EQ(softmax("[4096,129]", kNoRewrites), Names{"softmax.elements"});
  EXPECT_EQ(softmax("[262144,2]"), kOnNpu);
  EXPECT_EQ(softmax("[262145,1]"), (Names{"softmax.rows"}));
  EXPECT_EQ(softmax("[5000,3000]"), (Names{"softmax.channels", "softmax.rows", "softmax.elements"}));
}

TEST(Softmax, OfLogarithmsNeedsFewClasses) {
  EXPECT_EQ(call("[1,23]", "_log_softmax.out(%x, 1, false)", "[1,23]"), kOnNpu);
  EXPECT_EQ(call("[1,25]", "_log_softmax.out(%x, 1, false)", "[1,25]"), Names{"log_softmax.classes"});
}

TEST(Softmax, AReasonHasTheValueTheLimitAndARemedy) {
  const Report report = analyzed(
      "%x = input f32[1,2041] -> 0.05, -3;"
      "%y = aten::_softmax.out(%x, 1, false) : f32[1,2041] -> 0.00390625, -128");
  const Reason& reason = node_named(report, "y").reasons.at(0);
  EXPECT_EQ(reason.seen, "2041");
  EXPECT_EQ(reason.limit, "2040");
  EXPECT_THAT(reason.remedy, testing::HasSubstr("Leave the softmax out"));
}

TEST(Softmax, TinyInputScale) {
  constexpr std::string_view kSketch =
      "%x = input f32[1,8] -> {}, 0; %y = aten::_softmax.out(%x, 1, false) : f32[1,8] -> 0.00390625, -128";
  EXPECT_EQ(verdict(analyzed(kSketch, "1e-06")), kOnNpu);
  EXPECT_EQ(verdict(analyzed(kSketch, "9e-07")), Names{"softmax.scale"});
}

TEST(OlderSdk, HasItsOwnRules) {
  EXPECT_EQ(softmax("[1,16]", kOldSdk), kOnNpu);
  EXPECT_EQ(softmax("[1,10]", kOldSdk), kOnNpu);
  EXPECT_EQ(softmax("[1,10]", {.sdk = kOldestSdk, .rewrites = false}), Names{"softmax.multiple"});
  EXPECT_EQ(softmax("[1,10]"), kOnNpu);
  EXPECT_EQ(call("[4]", "hardswish.out(%x)", "[4]", kSame, kOldSdk), Names{"sdk.operator"});
}

TEST(Sdk, TooOldIsRefusedAndNewerIsWarnedOf) {
  const Program program =
      value_of(parse_sketch("%x = input f32[4] -> 0.05, -3; %y = aten::abs.out(%x) : f32[4] -> 0.05, 0"));
  EXPECT_THAT(analyze(program, {.sdk = Version{3, 1, 2}}).error().message, testing::HasSubstr("too old"));
  EXPECT_THAT(analyze(program, {.sdk = Version{3, 2, 2}})->warnings, testing::IsEmpty());
  EXPECT_THAT(analyze(program, {.sdk = Version{3, 3, 0}})->warnings,
              testing::ElementsAre(testing::HasSubstr("newer")));
}

TEST(Pooling, Limits) {
  const auto average = [](std::string_view window, std::string_view result) {
    return call("[1,1,1,4097]",
                fmt::format("avg_pool2d.out(%x, {}, [1,1], [0,0], false, true, none)", window), result);
  };
  EXPECT_EQ(average("[1,4096]", "[1,1,1,2]"), kOnNpu);
  EXPECT_EQ(average("[1,4097]", "[1,1,1,1]"), Names{"pool.window"});
  EXPECT_EQ(call("[1,2,9,9]", "avg_pool2d.out(%x, [7,7], [1,1], [3,3], false, false, none)", "[1,2,9,9]"),
            kOnNpu);
  EXPECT_EQ(call("[1,2,9,9]", "avg_pool2d.out(%x, [9,9], [1,1], [4,4], false, false, none)", "[1,2,9,9]"),
            Names{"pool.divisors"});
  EXPECT_EQ(call("[1,2,6,6]", "_adaptive_avg_pool2d.out(%x, [3,3])", "[1,2,3,3]"), kOnNpu);
  EXPECT_EQ(call("[1,2,7,7]", "_adaptive_avg_pool2d.out(%x, [3,3])", "[1,2,3,3]"), kOnNpu);
}

TEST(Pooling, MaxPoolIndicesAndDilation) {
  constexpr std::string_view kSketch =
      "%x = input f32[1,2,6,6] -> 0.05, -3;"
      "%y, %i = aten::max_pool2d_with_indices.out(%x, [2,2], [3,3], [0,0], [{}], false) : f32[1,2,2,2], "
      "i64[1,2,2,2] -> 0.05, -3; return {}";
  EXPECT_EQ(verdict(analyzed(kSketch, 1, "%y")), kOnNpu);
  EXPECT_EQ(verdict(analyzed(kSketch, 1, "%y, %i")), Names{"pool.indices"});
  EXPECT_EQ(verdict(analyzed(kSketch, 2, "%y")), kOnNpu);
  constexpr std::string_view kPadded =
      "%x = input f32[1,2,2] -> 0.05, -3; %y, %i = aten::max_pool2d_with_indices.out(%x, [2,1], [1,1], "
      "[1,0], [{0},1], false) : f32[1,{1},2], i64[1,{1},2] -> 0.05, -3";
  EXPECT_EQ(verdict(analyzed(kPadded, 2, 2)), kOnNpu);
  EXPECT_EQ(verdict(analyzed_with({.keep_cpu_calls = true}, kPadded, 3, 1)),
            (Names{"pool.dilation", "kernel.differs"}));
}

TEST(Reductions, OnlyTheValuesOfAnExtreme) {
  constexpr std::string_view kSketch =
      "%x = input f32[3,4] -> 0.05, -3; %y, %i = aten::min.dim_min(%x, 1, false) : f32[3], i64[3] -> 0.05, "
      "-3; return {}";
  EXPECT_EQ(verdict(analyzed(kSketch, "%y")), kOnNpu);
  EXPECT_EQ(verdict(analyzed(kSketch, "%y, %i")), Names{"reduce.indices"});
}

TEST(Resize, Factors) {
  EXPECT_EQ(call("[1,2,3,3]", "upsample_nearest2d.vec_out(%x, [24,3], none)", "[1,2,24,3]"), kOnNpu);
  EXPECT_EQ(call("[1,2,3,3]", "upsample_nearest2d.vec_out(%x, [9,3], none)", "[1,2,9,3]", kSame, kNoRewrites),
            Names{"resize.factor"});
  EXPECT_EQ(call("[1,2,3,3]", "upsample_bilinear2d.vec_out(%x, [5,9], true, none)", "[1,2,5,9]"), kOnNpu);
  EXPECT_EQ(call("[1,2,3,3]", "upsample_bilinear2d.vec_out(%x, none, false, [2.2,2.0])", "[1,2,6,6]", kSame,
                 kNoRewrites),
            Names{"resize.factor"});
}

TEST(Resize, AMatrixHasALimitUnlessItRepeats) {
  const auto line = [](int from, int to) {
    return call(fmt::format("[1,1,1,{}]", from),
                fmt::format("upsample_bilinear2d.vec_out(%x, [1,{}], false, none)", to),
                fmt::format("[1,1,1,{}]", to));
  };
  EXPECT_EQ(line(3001, 4000), kOnNpu);
  EXPECT_EQ(line(3001, 4500), Names{"resample.size"});
  EXPECT_EQ(line(40000, 131000), kOnNpu);
  EXPECT_EQ(line(44000, 132000), Names{"resample.size"});
}

TEST(Curves, NeedFewSegmentsAndAQuantizedSource) {
  EXPECT_EQ(call("[4]", "gelu.out(%x, \"none\")", "[4]"), kOnNpu);
  EXPECT_EQ(call("[4]", "reciprocal.out(%x)", "[4]", "0.01, 0"), kOnNpu);
  constexpr std::string_view kFolded =
      "%x = input f32[4] -> 0.05, -3; %a = aten::abs.out(%x) : f32[4]; %b = aten::sub.Scalar_out(%a, 3, 1) : "
      "f32[4]; %y = aten::reciprocal.out(%b) : f32[4] -> {}, 0";
  EXPECT_EQ(verdict(analyzed(kFolded, 2)), kOnNpu);
  EXPECT_EQ(verdict(analyzed(kFolded, 0.03)), Names{"curve.segments"});
  EXPECT_EQ(verdict(analyzed("%x = input f32[4]; %y = aten::sqrt.out(%x) : f32[4] -> 0.05, -3")),
            Names{"quantization.input"});
}

TEST(Norms, NameTheirCause) {
  EXPECT_EQ(call("[2,4]", "native_layer_norm.out(%x, [4], none, none, 1e-05)", "[2,4]"),
            Names{"norm.ranges"});
}

TEST(Prelu, LargeTensorsAvoidTheDefectiveOperator) {
  constexpr std::string_view kSketch =
      "%x = input f32[{0},2] -> 0.05, -3; %w = weights [2]; %y = aten::prelu.out(%x, %w) : f32[{0},2] -> "
      "0.05, 7";
  EXPECT_EQ(operators(analyzed(kSketch, 2048)), Names{"PRELU"});
  EXPECT_THAT(operators(analyzed(kSketch, 2049)), testing::Not(testing::Contains("PRELU")));
  EXPECT_EQ(verdict(analyzed(kSketch, 2049)), kOnNpu);
  EXPECT_EQ(verdict(analyzed_with(kNoRewrites, kSketch, 2049)), Names{"prelu.defect"});
}

TEST(Indexing, NeedsConstantIndices) {
  const auto reversed = [](int count) {
    std::string indices = "0";
    for (int i = 1; i < count; ++i) indices = fmt::format("{},{}", i, indices);
    return operators(
        analyzed("%x = input f32[40] -> 0.05, -3; %i = const i64[{0}] {{{1}}};"
                 "%y = aten::index.Tensor_out(%x, [%i]) : f32[{0}] -> 0.05, -3",
                 count, indices));
  };
  EXPECT_EQ(reversed(32).back(), "CONCATENATION");
  EXPECT_THAT(reversed(33), testing::Contains("FULLY_CONNECTED"));
  EXPECT_EQ(verdict(analyzed("%x = input f32[9] -> 0.05, -3; %i = input i64[2];"
                             "%y = aten::index.Tensor_out(%x, [%i]) : f32[2] -> 0.05, -3")),
            Names{"index.constant"});
}

TEST(Tensors, RankAndSize) {
  EXPECT_EQ(call("[2,2,2,2,2]", "abs.out(%x)", "[2,2,2,2,2]"), kOnNpu);
  EXPECT_EQ(call("[2,2,2,2,2,2]", "abs.out(%x)", "[2,2,2,2,2,2]"), Names{"tensor.rank"});
  EXPECT_EQ(call("[2,0]", "sum.IntList_out(%x, [1], false, none)", "[2]"), Names{"tensor.size"});
  EXPECT_EQ(verdict(analyzed("%w = weights [4]; %y = aten::exp.out(%w) : f32[4] -> 0.05, -3")),
            Names{"tensor.variable"});
}

TEST(Scales, FarApart) {
  EXPECT_EQ(call("[4]", "abs.out(%x)", "[4]", "3.1e-06, 0"), kOnNpu);
  EXPECT_EQ(call("[4]", "abs.out(%x)", "[4]", "3e-06, 0"), Names{"quantization.ratio"});
  EXPECT_EQ(call("[4]", "add.out(%x, %x, 1)", "[4]", "0.00041, 0"), kOnNpu);
  EXPECT_EQ(call("[4]", "add.out(%x, %x, 1)", "[4]", "0.0004, 0"), Names{"quantization.overshoot"});
  EXPECT_EQ(call("[4]", "rsqrt.out(%x)", "[4]", "4500, 0"), kOnNpu);
  EXPECT_EQ(call("[4]", "rsqrt.out(%x)", "[4]", "4600, 0"), Names{"rsqrt.scale"});
  EXPECT_EQ(call("[4]", "sigmoid.out(%x)", "[4]", "0.002, 0"), kOnNpu);
  EXPECT_EQ(call("[4]", "sigmoid.out(%x)", "[4]", "0.0019, 0"), Names{"quantization.resolution"});
  EXPECT_EQ(call("[4]", "hardswish.out(%x)", "[4]", "0.0004, 0"), kOnNpu);
  EXPECT_EQ(call("[4]", "hardswish.out(%x)", "[4]", "0.00039, 0"), Names{"hardswish.ratio"});
}

TEST(Scales, AReaderMustAgreeWithTheWriter) {
  EXPECT_EQ(
      verdict(analyzed(
          "%x = input f32[4] -> 0.05, -3;"
          "%d = quantized_decomposed::dequantize_per_tensor.out(%x_q, 0.1, -3, -128, 127, 1, none) : f32[4];"
          "%y = aten::abs.out(%d) : f32[4] -> 0.05, -3")),
      Names{"quantization.consistent"});
}

TEST(DerivedRanges, MustCostAtMostTwoSteps) {
  // The product must cover the sum's range plus the other term's.
  constexpr std::string_view kSketch =
      "%x = input f32[4] -> 0.05, -3; %z = input f32[4] -> {}, 0; %p = aten::mul.out(%x, %x) : f32[4];"
      "%y = aten::add.out(%p, %z, 1) : f32[4] -> 0.1, 0";
  EXPECT_EQ(node_named(analyzed(kSketch, 0.29), "y").rewrites, Names{"derived_range"});
  const Report refused = analyzed(kSketch, 0.31);
  EXPECT_EQ(verdict(refused), Names{"quantization.precision"});
  EXPECT_EQ(verdict(refused, "p"), Names{"quantization.neighbour"});
}

TEST(DerivedRanges, AreNeverGuessed) {
  const Report report = analyzed(
      "%x = input f32[4] -> 0.05, -3; %p = aten::exp.out(%x) : f32[4];"
      "%y = aten::mean.out(%p, [0], true, none) : f32[1] -> 0.1, 0");
  EXPECT_EQ(verdict(report), Names{"quantization.input"});
  EXPECT_EQ(verdict(report, "p"), Names{"quantization.output"});
}

TEST(Reasons, ALongStretchWithoutQuantization) {
  const auto concatenation = [](int count) {
    std::string text = "%x = input f32[1] -> 0.05, -3;";
    std::string parts;
    for (int i = 0; i < count; ++i) {
      text += fmt::format("%a{} = aten::relu.out(%x) : f32[1];", i);
      parts += fmt::format("{}%a{}", i == 0 ? "" : ",", i);
    }
    return verdict(analyzed("{} %y = aten::cat.out([{}], 0) : f32[{}] -> 0.05, -3", text, parts, count));
  };
  EXPECT_EQ(concatenation(30), kOnNpu);
  EXPECT_EQ(concatenation(31), Names{"quantization.stretch"});
}

TEST(Lowering, AValueWithTwoReadersIsLoweredOnce) {
  const Report report = analyzed(
      "%x = input f32[4] -> 0.05, -3; %p = aten::exp.out(%x) : f32[4];"
      "%y = aten::cat.out([%p, %p], 0) : f32[8] -> 0.1, 0");
  EXPECT_EQ(operators(report), (Names{"EXP", "CONCATENATION"}));
}

TEST(Reductions, RefuseAHugeSumWithoutBuildingItsWeights) {
  const auto mean = [](std::string_view shape) {
    return call(shape, "mean.out(%x, [0], true, none)", "[1]", "0.01, 0");
  };
  EXPECT_EQ(mean("[131000]"), kOnNpu);
  EXPECT_EQ(mean("[132000]"), Names{"weights.accumulator"});
  EXPECT_EQ(mean("[500000000]"), Names{"weights.accumulator"});
}

TEST(Pooling, AnAverageAvoidsDefectiveKernels) {
  constexpr std::string_view kSketch =
      "%x = input f32[1,1,4096,1] -> 0.05, -3;"
      "%y = aten::avg_pool2d.out(%x, [4096,1], [1,1], [0,0], false, true, {}) : f32[1,1,1,1] -> 0.04, 7";
  EXPECT_THAT(operators(analyzed(kSketch, "none")), testing::Contains("AVERAGE_POOL_2D"));
  EXPECT_EQ(verdict(analyzed(kSketch, 4000)), Names{"conv.defect"});
}

TEST(Reasons, AFloatNodeHasItsOtherRulesToo) {
  EXPECT_EQ(verdict(analyzed("%x = input f32[1,3000]; %y = aten::_softmax.out(%x, 1, false) : f32[1,3000]")),
            (Names{"softmax.channels", "quantization.input", "quantization.output"}));
}

TEST(Reasons, OperatorsAndForms) {
  EXPECT_EQ(call("[4]", "sin.out(%x)", "[4]"), Names{"operator.known"});
  EXPECT_EQ(call("[4]", "div.out_mode(%x, %x, \"floor\")", "[4]"), Names{"operator.form"});
  EXPECT_EQ(verdict(analyzed("%x = input f32[4] -> 0.05, -3; %z = input f32[4] -> 0.05, -3; %y = "
                             "aten::div.out(%x, %z) : f32[4] -> 0.05, -3")),
            Names{"div.constant"});
  EXPECT_EQ(call("[4]", "where.self_out(%x, %x, %x)", "[4]"), Names{"where.prelu"});
  EXPECT_EQ(
      call("[4,4]", "_native_batch_norm_legit_no_training.out(%x, none, none, %x, %x, 0.1, 0.1)", "[4,4]"),
      Names{"batch_norm.constant"});
  EXPECT_EQ(call("[4]", "mul.Scalar_out(%x, 3)", "[4]", kSame, kNoRewrites), Names{"option.rewrites"});
}

}  // namespace
}  // namespace neutrond::test
