#include "compiler/graph/text/verifier.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/graph/text/text.h"

namespace neutrond {
namespace {

constexpr ValueId kInput{0}, kWeight{1}, kState{2}, kSum{3};

Graph sound_graph() {
  return parse_graph(R"(
      %x = input f32[2,3]
      %w = const f32[2,3] splat(1)
      %s = state f32[2,3]
      %sum = aten::add.out(%x, %w, 1) : f32[2,3]
      %stored = aten::copy_(%s, %sum, false) : f32[2,3] overwrites=%s
      return %sum)")
      .value();
}

std::string complaint_of(const Result<>& result) { return result ? "accepted" : result.error().message; }

TEST(Verifier, NamesEachFault) {
  const std::pair<void (*)(Graph&), const char*> cases[] = {
      {[](Graph&) {}, "accepted"},
      {[](Graph& g) { g.outputs[0] = ValueId{99}; }, "value 99 does not exist"},
      {[](Graph& g) { g.nodes[0].outputs[0] = ValueId{-1}; }, "value -1 does not exist"},
      {[](Graph& g) { std::swap(g.nodes[0], g.nodes[1]); },
       "in node stored of method forward: value 3 is used before"},
      {[](Graph& g) { g.nodes[0].outputs[0] = kInput; }, "defined twice"},
      {[](Graph& g) { g.inputs.emplace_back(kWeight); }, "defined twice"},
      {[](Graph& g) { g.nodes[0].outputs.clear(); }, "must have an output"},
      {[](Graph& g) { g.nodes[0].op.clear(); }, "either a kernel or a delegate"},
      {[](Graph& g) { g.outputs[0] = kState; }, "used after it was overwritten"},
      {[](Graph& g) { g.nodes[1].overwrites = kInput; }, "must overwrite its first argument"},
      {[](Graph& g) { g.nodes[1].overwrites.reset(); }, "must overwrite its first argument"},
      {[](Graph& g) { g.nodes[0].overwrites = kState; }, "only one of its arguments"},
      {[](Graph& g) { g.nodes[0].op = "aten::a dd"; }, "without spaces"},
      {[](Graph& g) { g.nodes[0].op = "executorch_prim::et_view"; }, "use aten::view_copy"},
      {[](Graph& g) { g.name += '\0'; }, "zero byte"},
      {[](Graph& g) {
         g[kState].qualified_name = "s";
         g.values.push_back(g[kState]);
       },
       "two buffers are named s"},
      {[](Graph& g) { g.nodes[0].overwrites = kWeight; }, "a constant cannot be overwritten"},
      {[](Graph& g) { g[kState].type.dtype = DType::i8; }, "one output, of its type"},
      {[](Graph& g) { g[kWeight].type.shape = {3, 2}; }, "does not have its type"},
      {[](Graph& g) { g[kWeight].is_state = true; }, "state cannot be constant"},
      {[](Graph& g) { g[kSum].initial_state = g[kWeight].constant; }, "only state can have"},
      {[](Graph& g) { g[kSum].type.dim_order = {0, 0}; }, "does not name each axis once"},
      {[](Graph& g) { g[kSum].type.shape = {2, -3}; }, "negative size"},
  };
  for (const auto& [damage, complaint] : cases) {
    Graph graph = sound_graph();
    damage(graph);
    EXPECT_THAT(complaint_of(verify(graph)), testing::HasSubstr(complaint));
  }
}

TEST(Verifier, HoldsEachLimitExactly) {
  const Graph graph = sound_graph();
  EXPECT_TRUE(verify(graph, {.max_nodes = 2, .max_rank = 2, .max_tensor_bytes = 24}));
  for (const GraphLimits& limits :
       {GraphLimits{.max_nodes = 1}, GraphLimits{.max_rank = 1}, GraphLimits{.max_tensor_bytes = 23}}) {
    const Error error = verify(graph, limits).error();
    EXPECT_EQ(error.code, ErrorCode::limit_exceeded);
    EXPECT_EQ(std::stoi(error.seen), std::stoi(error.limit) + 1);
  }
}

TEST(Verifier, SizesCannotOverflowEvenWhenOneIsZero) {
  constexpr int64_t kLarge = 1 << 30;
  EXPECT_EQ(verify(TensorType::contiguous(DType::f32, {kLarge, kLarge, kLarge, 0})).error().seen,
            "2^63 or more");
}

TEST(Verifier, NamesInAProgramAreUnique) {
  EXPECT_THAT(complaint_of(verify(Program{{sound_graph(), sound_graph()}})),
              testing::HasSubstr("two methods"));
  EXPECT_THAT(complaint_of(verify(Program{{sound_graph()}, {{"k"}, {"k"}}})),
              testing::HasSubstr("two blobs"));
}

}  // namespace
}  // namespace neutrond
