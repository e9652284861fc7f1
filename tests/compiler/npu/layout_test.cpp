#include <random>

#include "compiler/npu/min_cut.h"
#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

constexpr std::string_view kPointwiseConv = "[1,1], [0,0], [1,1], false, [0,0], 1";

/// Adds a convolution of `%a` down to one channel, whose result needs no transpose.
Report before_convolution(std::string_view sketch, int height, const Options& options = {}) {
  return analyzed_with(
      options,
      "{}; %w = weights [1,4,1,1]; %y = aten::convolution.out(%a, %w, none, {}) : f32[1,1,{},6] -> 0.1, 0",
      sketch, kPointwiseConv, height);
}

TEST(Layout, TransposesWhereTheTensorIsSmallest) {
  const Report sliced = before_convolution(
      "%x = input f32[1,4,8,6] -> 0.05, -3; %a = aten::slice_copy.Tensor_out(%x, 2, 0, 2, 1) : f32[1,4,2,6]",
      2);
  EXPECT_EQ(sliced.partitions.at(0).transposed_bytes, 4 * 2 * 6);
  const Report padded = before_convolution(
      "%x = input f32[1,4,2,6] -> 0.05, -3; %a = aten::constant_pad_nd.out(%x, [0,0,3,3], 0) : f32[1,4,8,6]",
      8);
  EXPECT_EQ(padded.partitions.at(0).transposed_bytes, 4 * 2 * 6);
}

TEST(Layout, TransposesASumAndNotItsTerms) {
  const Report report = before_convolution(
      "%x = input f32[1,4,8,6] -> 0.05, -3; %z = input f32[1,4,8,6] -> 0.05, -3;"
      "%a = aten::add.out(%x, %z, 1) : f32[1,4,8,6] -> 0.1, 0",
      8);
  EXPECT_EQ(operators(report), (Names{"ADD", "TRANSPOSE", "CONV_2D", "RESHAPE"}));
}

TEST(Layout, AbsorbsAPermutationFromNhwc) {
  const Report report = before_convolution(
      "%x = input f32[1,8,6,4] -> 0.05, -3; %a = aten::permute_copy.out(%x, [0,3,1,2]) : f32[1,4,8,6]", 8);
  EXPECT_EQ(operators(report), (Names{"CONV_2D", "RESHAPE"}));
}

TEST(Layout, FlagsPortsThatAreOrBecomeChannelsLast) {
  constexpr std::string_view kImage = "%a = input f32[1,4,8,6] -> 0.05, -3";
  EXPECT_FALSE(before_convolution(kImage, 8).partitions.at(0).inputs[0].channels_last);

  const PartitionReport by_cpu =
      before_convolution(kImage, 8, {.layout_conversion = LayoutConversion::cpu}).partitions.at(0);
  EXPECT_TRUE(by_cpu.inputs[0].channels_last);
  EXPECT_EQ(by_cpu.transposition_buffer_bytes, 4 * 8 * 6);
  EXPECT_FALSE(by_cpu.outputs[0].channels_last);

  const Report camera = before_convolution(kImage, 8, {.int8_inputs = true, .channels_last_inputs = true});
  EXPECT_TRUE(camera.partitions.at(0).inputs[0].channels_last);
  EXPECT_EQ(camera.partitions[0].transposed_bytes, 0);
  EXPECT_EQ(camera.methods[0].inputs[0].quantization, (Quantization{0.05F, -3}));
}

TEST(MinCut, AgreesWithExhaustiveSearch) {
  constexpr int kVertices = 8;
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    npu::MinCut cut;
    for (int i = 2; i < kVertices; ++i) cut.add_vertex();
    std::vector<std::array<int, 3>> edges(20);
    for (auto& [from, to, cost] : edges) {
      from = static_cast<int>(random() % kVertices);
      to = static_cast<int>(random() % kVertices);
      cost = static_cast<int>(random() % 9 + 1);
      cut.add_edge(from, to, cost);
    }
    const auto cost_of = [&](auto with_source) {
      int total = 0;
      for (const auto& [from, to, cost] : edges) total += with_source(from) && !with_source(to) ? cost : 0;
      return total;
    };
    int least = 1000;
    for (int set = 1; set < 1 << kVertices; set += 4) {
      least = std::min(least, cost_of([&](int vertex) { return (set >> vertex & 1) != 0; }));
    }
    const std::vector<bool> found = cut.solve();
    EXPECT_EQ(cost_of([&](int vertex) -> bool { return found[vertex]; }), least);
  }
}

}  // namespace
}  // namespace neutrond::test
