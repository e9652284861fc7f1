#include "compiler/passes/passes.h"

#include "compiler/graph/text/text.h"
#include "compiler/graph/text/verifier.h"
#include "tests/compiler/support/compiled.h"

namespace neutrond::passes {
namespace {

/// Q(x, scale) and DQ(x, scale) stand for the per-tensor nodes.
Graph parsed(std::string text) {
  std::ranges::replace(text, ';', '\n');
  for (const auto& [name, rest] :
       {std::pair{"DQ(", "dequantize_per_tensor.out("}, {"Q(", "quantize_per_tensor.out("}}) {
    for (size_t at = 0; (at = text.find(name, at)) != std::string::npos;) {
      text.insert(text.find(')', at), name[0] == 'D' ? ", 3, -128, 127, 1, none" : ", 3, -128, 127, 1");
      text.replace(at, std::string_view(name).size(), std::string("quantized_decomposed::") + rest);
    }
  }
  return test::value_of(parse_graph(text));
}

void expect(void (*pass)(Graph&), const std::string& before, const std::string& after) {
  Graph graph = parsed(before);
  pass(graph);
  ASSERT_TRUE(verify(graph)) << verify(graph).error().message;
  remove_dead_nodes(graph);
  EXPECT_EQ(to_text(graph, {.node_names = false}), to_text(parsed(after), {.node_names = false}));
}

void expect_unchanged(void (*pass)(Graph&), const std::string& text) { expect(pass, text, text); }

TEST(MergeDuplicates, KeepsOneDequantize) {
  expect(merge_duplicates,
         "%x = input i8[4]; %a = DQ(%x, 0.5) : f32[4]; %b = DQ(%x, 0.5) : f32[4];"
         "%y = aten::mul.out(%a, %b) : f32[4]; return %y",
         "%x = input i8[4]; %a = DQ(%x, 0.5) : f32[4]; %y = aten::mul.out(%a, %a) : f32[4]; return %y");
}

TEST(MergeDuplicates, LeavesOtherScales) {
  expect_unchanged(merge_duplicates,
                   "%x = input i8[4]; %a = DQ(%x, 0.5) : f32[4]; %b = DQ(%x, 0.25) : f32[4];"
                   "%y = aten::mul.out(%a, %b) : f32[4]; return %y");
}

TEST(MergeDuplicates, LeavesReadsOfABufferThatAKernelMayChange) {
  expect_unchanged(merge_duplicates,
                   "%s = state i8[4]; %a = DQ(%s, 0.5) : f32[4]; %t = llama::update_cache.out(%s) : i8[1];"
                   "%b = DQ(%s, 0.5) : f32[4]; %y = aten::mul.out(%a, %b) : f32[4]; return %y");
}

TEST(FoldConstants, ComputesTheIndicesOfReflectPadding) {
  expect(
      fold_constants,
      "%x = input f32[3]; %two = const i64[] {2}; %r = aten::arange.start_out(-1, 4, 1) : i64[5];"
      "%a = aten::abs.out(%r) : i64[5]; %b = aten::sub.out(%two, %a, 1) : i64[5]; %c = aten::abs.out(%b) : "
      "i64[5];"
      "%i = aten::sub.out(%two, %c, 1) : i64[5]; %y = aten::index.Tensor_out(%x, [%i]) : f32[5]; return %y",
      "%x = input f32[3]; %i = const i64[5] {1,0,1,2,1}; %y = aten::index.Tensor_out(%x, [%i]) : f32[5]; "
      "return %y");
}

TEST(FoldConstants, TransposesWeightsAndTheirChannelAxis) {
  expect(
      fold_constants,
      "%w = const i8[2,3] {1,2,3,4,5,6}; %s = const f32[2] {0.5,0.25};"
      "%d = quantized_decomposed::dequantize_per_channel.out(%w, %s, none, 0, -127, 127, 1, none) : f32[2,3];"
      "%y = aten::permute_copy.out(%d, [1,0]) : f32[3,2]; return %y",
      "%w = const i8[3,2] {1,4,2,5,3,6}; %s = const f32[2] {0.5,0.25};"
      "%y = quantized_decomposed::dequantize_per_channel.out(%w, %s, none, 1, -127, 127, 1, none) : f32[3,2];"
      "return %y");
}

TEST(FoldConstants, SlicesScalesWithTheirChannels) {
  expect(
      fold_constants,
      "%w = const i8[2,2] {1,2,3,4}; %s = const f32[2] {0.5,0.25};"
      "%d = quantized_decomposed::dequantize_per_channel.out(%w, %s, none, 0, -127, 127, 1, none) : f32[2,2];"
      "%y = aten::slice_copy.Tensor_out(%d, 0, 1, none, 1) : f32[1,2]; return %y",
      "%w = const i8[1,2] {3,4}; %s = const f32[1] {0.25};"
      "%y = quantized_decomposed::dequantize_per_channel.out(%w, %s, none, 0, -127, 127, 1, none) : f32[1,2];"
      "return %y");
}

TEST(FoldConstants, QuantizesFloatWeightsWithTiesToEven) {
  expect(fold_constants,
         "%w = const f32[3] {0.25,0.75,99}; %q = Q(%w, 0.5) : i8[3]; %y = DQ(%q, 0.5) : f32[3]; return %y",
         "%q = const i8[3] {3,5,127}; %y = DQ(%q, 0.5) : f32[3]; return %y");
}

TEST(FoldConstants, LeavesWhatWouldWrapOrGrow) {
  expect_unchanged(fold_constants,
                   "%a = const i8[1] {100}; %b = aten::add.out(%a, %a, 1) : i8[1];"
                   "%y = aten::sin.out(%b) : f32[1]; return %y");
  expect_unchanged(fold_constants,
                   "%a = aten::full.out([1000000], 1.0) : f32[1000000];"
                   "%y = aten::sin.out(%a) : f32[1000000]; return %y");
}

TEST(TurnIdentitiesIntoViews, TakesAMeanOfOneElementButNotOfTwo) {
  expect(turn_identities_into_views,
         "%x = input f32[3,1]; %y = aten::mean.out(%x, [1], false, none) : f32[3]; return %y",
         "%x = input f32[3,1]; %y = aten::view_copy.out(%x, [3]) : f32[3]; return %y");
  expect_unchanged(turn_identities_into_views,
                   "%x = input f32[3,2]; %y = aten::mean.out(%x, [1], false, none) : f32[3]; return %y");
}

TEST(TurnIdentitiesIntoViews, LeavesOneThatReordersBytes) {
  expect_unchanged(
      turn_identities_into_views,
      "%x = input f32[1,3,1,2]@[0,2,3,1]; %y = aten::mean.out(%x, [2], false, none) : f32[1,3,2]; return %y");
}

TEST(SinkDequantize, MovesInt8) {
  expect(sink_dequantize,
         "%x = input i8[2,3]; %a = DQ(%x, 0.5) : f32[2,3]; %y = aten::permute_copy.out(%a, [1,0]) : "
         "f32[3,2]; return %y",
         "%x = input i8[2,3]; %a = aten::permute_copy.out(%x, [1,0]) : i8[3,2]; %y = DQ(%a, 0.5) : f32[3,2]; "
         "return %y");
}

TEST(SinkDequantize, LeavesAConcatenationOfTwoScales) {
  expect_unchanged(
      sink_dequantize,
      "%x = input i8[2]; %z = input i8[2]; %a = DQ(%x, 0.5) : f32[2]; %b = DQ(%z, 0.25) : f32[2];"
      "%y = aten::cat.out([%a,%b], 0) : f32[4]; return %y");
}

TEST(HoistQuantize, MovesInt8) {
  expect(hoist_quantize,
         "%x = input f32[2,3]; %a = aten::permute_copy.out(%x, [1,0]) : f32[3,2]; %y = Q(%a, 0.5) : i8[3,2]; "
         "return %y",
         "%x = input f32[2,3]; %a = Q(%x, 0.5) : i8[2,3]; %y = aten::permute_copy.out(%a, [1,0]) : i8[3,2]; "
         "return %y");
}

TEST(HoistQuantize, LeavesAValueThatIsAlsoReadInFloat) {
  expect_unchanged(hoist_quantize,
                   "%x = input f32[2,3]; %a = aten::permute_copy.out(%x, [1,0]) : f32[3,2];"
                   "%y = Q(%a, 0.5) : i8[3,2]; return %y, %a");
}

TEST(RemoveIdlePairs, RemovesOnlyEqualParameters) {
  expect(remove_idle_pairs,
         "%x = input i8[4]; %a = DQ(%x, 0.5) : f32[4]; %b = Q(%a, 0.5) : i8[4]; %y = DQ(%b, 0.5) : f32[4]; "
         "return %y",
         "%x = input i8[4]; %y = DQ(%x, 0.5) : f32[4]; return %y");
  expect_unchanged(remove_idle_pairs,
                   "%x = input i8[4]; %a = DQ(%x, 0.5) : f32[4]; %b = Q(%a, 0.25) : i8[4]; %y = DQ(%b, 0.25) "
                   ": f32[4]; return %y");
}

TEST(RemoveDeadNodes, KeepsCustomKernels) {
  expect(remove_dead_nodes, "%x = input f32[4]; %a = aten::sin.out(%x) : f32[4]; return %x",
         "%x = input f32[4]; return %x");
  Graph graph = parsed("%x = input f32[4]; %a = llama::update_cache.out(%x) : f32[4]; return %x");
  remove_dead_nodes(graph);
  EXPECT_EQ(graph.nodes.size(), 1);
}

TEST(Int8Ports, SayWhichStayFloat) {
  Graph graph = parsed(
      "%x = input f32[4]; %z = input f32[4]; %q = Q(%x, 0.5) : i8[4]; %y = DQ(%q, 0.5) : f32[4];"
      "%s = aten::sin.out(%z) : f32[4]; return %s, %y");
  EXPECT_EQ(make_outputs_int8(graph), std::vector{0});
  EXPECT_EQ(make_inputs_int8(graph), std::vector{1});
  EXPECT_EQ(
      to_text(graph, {.node_names = false}),
      to_text(parsed("%q = input i8[4]; %z = input f32[4]; %s = aten::sin.out(%z) : f32[4]; return %s, %q"),
              {.node_names = false}));
}

TEST(Int8Ports, AnOutputThatIsReadWithAnotherScaleStaysFloat) {
  Graph graph = parsed(
      "%x = input f32[4]; %q = Q(%x, 0.5) : i8[4]; %a = DQ(%q, 0.25) : f32[4]; %b = DQ(%q, 0.5) : f32[4];"
      "return %a, %b");
  EXPECT_EQ(make_outputs_int8(graph), std::vector{0});
}

TEST(Int8Ports, NeverJoinTwoOfTheCallersBuffers) {
  Graph graph = parsed(
      "%x = input f32[4] caller_allocated; %q = Q(%x, 0.5) : i8[4]; %a = DQ(%q, 0.5) : f32[4] "
      "caller_allocated;"
      "%b = DQ(%q, 0.5) : f32[4] caller_allocated; return %a, %b, %a");
  EXPECT_EQ(make_outputs_int8(graph), std::vector{1});
  EXPECT_EQ(make_inputs_int8(graph), std::vector{0});
}

TEST(ChannelsLastPorts, ARepeatedOutputIsCopiedOnce) {
  Graph graph = parsed(
      "%x = input f32[1,2,3,4]; %y = aten::sin.out(%x) : f32[1,2,3,4] caller_allocated; return %y, %y");
  make_outputs_channels_last(graph);
  EXPECT_EQ(graph.nodes.size(), 2);
  EXPECT_EQ(graph.outputs[0], graph.outputs[1]);
}

}  // namespace
}  // namespace neutrond::passes
