#include "compiler/executorch/writer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "compiler/executorch/arena.h"
#include "compiler/executorch/reader.h"
#include "compiler/graph/text/text.h"

namespace neutrond {
namespace {

using testing::ElementsAre;

Bytes written(std::string_view text) { return write_pte(parse_program(text).value()).value(); }

std::string read_back(std::string_view text) {
  const Result<Program> program = read_pte(written(text));
  return program ? to_text(*program, {.node_names = false}) : program.error().message;
}

MethodNeeds needs(std::string_view text) { return needs_of(parse_graph(text).value()).value(); }

TEST(Writer, EveryFeatureReadsBack) {
  constexpr std::string_view kText = R"text(data "a" "same"
data "b" "same"
data "empty" ""

method "encode"
pytree "T1#1($)" "$"
%0 = input f32[1,2,3,4]@[0,2,3,1] caller_allocated
input 3
%1 = const i8[2,2]@[1,0] {1,2,3,4}
%2 = const f32[0] {}
%3, %4 = my::op.out(%0, [%1,%2], [none,%1], none, true, -7, -0.0, 0.0, -inf, "text") : f32[], i64[0]
[%5] = my::split([1,2], [0.5], [false], [], doubles[], bools[], tensors[], optionals[%3]) : f32[2]
%6 = state f32[2] known_as="count" {1.5,2}
%7 = aten::copy_(%6, %5, false) : f32[2] overwrites=%6
%8 = aten::view_copy.out(%7, [2,1]) : f32[2,1]
%9, %10 = delegate "Other" "blob" (3, %8) : f32[1,2], u8[1] caller_allocated spec("key", hex"0100") scratch=[64,0]
%11 = state i8[1] known_as="idle"
return %10, %4, %1, %0

method "rate"
return 16000
)text";
  EXPECT_EQ(read_back(kText), kText);
}

TEST(Writer, BytesDoNotDependOnValueIdsOrUnusedConstants) {
  EXPECT_EQ(written(R"(%x = input i8[9]
                       %a = const i8[9] splat(1)
                       %b = const i8[9] splat(2)
                       %y = my::op.out(%x, %a, %b) : i8[9]
                       return %y)"),
            written(R"(%b = const i8[9] {2,2,2,2,2,2,2,2,2}
                       %unused = const i8[9] splat(3)
                       %a = const i8[9] splat(1)
                       %x = input i8[9]
                       %z = my::op.out(%x, %a, %b) : i8[9]
                       return %z)"));
}

TEST(Writer, StoresEqualConstantsOnce) {
  EXPECT_EQ(needs(R"(%a = const i8[100] splat(0)
                     %b = const f32[5,5] splat(0)
                     %c = const i8[100] splat(1)
                     return %a, %b, %c)")
                .constant_bytes,
            2 * 112);
}

TEST(Writer, AlignsPayloadsAndConstants) {
  const Bytes file = written(R"(%a = const i8[3] {1,2,3}
                                %b = const i8[5] splat(1)
                                %c = delegate "B" "odd" (%a) : i8[1]
                                %d = delegate "B" "seven.." (%b) : i8[1]
                                return %c, %d)");
  const Graph graph = read_pte(file).value().methods[0];
  for (const Node& node : graph.nodes) {
    EXPECT_EQ((node.delegate->payload.data() - file.data()) % 16, 0);
    EXPECT_EQ((graph[tensors_in(node.arguments)[0]].constant->bytes().data() - file.data()) % 16, 0);
  }
}

TEST(Writer, ElidesExactlyTheCopiesThatMoveNoBytes) {
  const std::tuple<const char*, const char*, bool> cases[] = {
      {"f32[2,3]", "aten::view_copy.out(%x, [3,-1]) : f32[3,2]", true},
      {"f32[1,3]", "aten::squeeze_copy.dims_out(%x, [0]) : f32[3]", true},
      {"f32[3]", "aten::unsqueeze_copy.out(%x, 0) : f32[1,3]", true},
      {"f32[3]", "aten::clone.out(%x, none) : f32[3]", true},
      {"f32[1,2,3,4]@[0,2,3,1]", "aten::view_copy.out(%x, [1,2,12,1]) : f32[1,2,12,1]@[0,2,3,1]", true},
      {"f32[1,2,3,4]@[0,2,3,1]", "aten::view_copy.out(%x, [1,24]) : f32[1,24]", false},
      {"f32[2,1,3]", "aten::permute_copy.out(%x, [1,0,-1]) : f32[1,2,3]", true},
      {"f32[3,3]", "aten::permute_copy.out(%x, [1,0]) : f32[3,3]", false},
      {"f32[3,3]", "aten::permute_copy.out(%x, [0,7]) : f32[3,3]", false},
      {"f32[1,3,4,2]", "aten::permute_copy.out(%x, [0,3,1,2]) : f32[1,2,3,4]@[0,2,3,1]", true},
      {"f32[1,2,3,4]@[0,2,3,1]", "aten::permute_copy.out(%x, [0,2,3,1]) : f32[1,3,4,2]", true},
      {"f32[1,1,3,4]", "dim_order_ops::_clone_dim_order.out(%x, false, [0,2,3,1]) : f32[1,1,3,4]@[0,2,3,1]",
       true},
      {"f32[1,2,3,4]", "dim_order_ops::_clone_dim_order.out(%x, false, [0,2,3,1]) : f32[1,2,3,4]@[0,2,3,1]",
       false},
      {"f32[3]", "dim_order_ops::_to_dim_order_copy.out(%x, false, [0]) : i32[3]", false},
      {"f32[1,3]", "aten::expand_copy.out(%x, [2,3], false) : f32[2,3]", false},
      {"f32[3]", "aten::neg.out(%x) : f32[3]", false},
  };
  for (const auto& [input, call, elided] : cases) {
    EXPECT_THAT(needs(fmt::format("%x = input {}\n%y = {}\nreturn %y", input, call)).elided,
                ElementsAre(elided))
        << call;
  }
}

TEST(Writer, CopiesAViewThatOutlivesAnOverwrite) {
  const MethodNeeds result = needs(R"(
      %x = input f32[4]
      %s = state f32[4]
      %early = aten::view_copy.out(%s, [2,2]) : f32[2,2]
      %late = aten::view_copy.out(%early, [4,1]) : f32[4,1]
      %t = aten::copy_(%s, %x, false) : f32[4] overwrites=%s
      %y = aten::neg.out(%late) : f32[4,1]
      return %y)");
  EXPECT_THAT(result.elided, ElementsAre(true, false, false, false));
  EXPECT_THAT(result.kernels, ElementsAre("aten::copy_", "aten::neg.out", "aten::view_copy.out"));
  EXPECT_EQ(result.arena_bytes, 48);
}

TEST(Writer, AnOutputSharesNothingWithStateConstantsOrTheCaller) {
  for (const char* source : {"state f32[4]", "const f32[4] splat(1)", "input f32[4] caller_allocated"}) {
    const std::string text =
        fmt::format("%x = {}\n%y = aten::clone.out(%x, none) : f32[4]\nreturn %y", source);
    EXPECT_THAT(needs(text).elided, ElementsAre(false)) << source;
  }
}

TEST(Writer, AnElidedPermutationReadsBackAsOne) {
  constexpr std::string_view kText =
      "%0 = input i8[1,3,4,2]\n"
      "%1 = aten::permute_copy.out(%0, [0,3,1,2]) : i8[1,2,3,4]@[0,2,3,1]\n"
      "return %1\n";
  EXPECT_EQ(read_back(kText), kText);
}

TEST(Writer, EmptyStateAndCustomInPlaceKernelsReadBack) {
  constexpr std::string_view kText =
      "%0 = input i8[2]\n"
      "%1 = state i8[0]\n"
      "%2 = my::update(%0, %1, 3) : i8[0] overwrites=%1\n"
      "return %2\n";
  EXPECT_EQ(read_back(kText), kText);
}

TEST(Writer, CallsThatShareADelegateStillDo) {
  Program program = parse_program(R"(%a = delegate "B" "p" () : i8[1]
                                     %b = delegate "B" "p" (%a) : i8[1]
                                     %c = delegate "B" "p" (%b) : i8[1]
                                     return %c)")
                        .value();
  program.methods[0].nodes[2].delegate = program.methods[0].nodes[0].delegate;
  const std::vector<Node> nodes = read_pte(write_pte(program).value()).value().methods[0].nodes;
  EXPECT_NE(nodes[0].delegate, nodes[1].delegate);
  EXPECT_EQ(nodes[0].delegate, nodes[2].delegate);
}

/// Checks the packing of random buffers, and returns its size over that of the fullest step.
double packing_ratio(std::mt19937& random, int count, int longest_life) {
  std::vector<Lifetime> buffers;
  std::vector<int64_t> load(count + longest_life);
  for (int64_t first = 0; first < count; ++first) {
    const auto bytes = static_cast<int64_t>(16 * (1 + random() % 64));
    buffers.push_back({bytes, first, first + static_cast<int64_t>(random() % longest_life)});
    for (int64_t step = first; step <= buffers.back().last; ++step) load[step] += bytes;
  }
  const Arena arena = pack_arena(buffers);
  int faults = 0;
  for (int a = 0; a < count; ++a) {
    const int64_t start = arena.offsets[a];
    const int64_t end = start + buffers[a].bytes;
    faults += start < 0 || start % 16 != 0 || end > arena.bytes;
    for (int b = a + 1; b < count && b <= buffers[a].last; ++b) {
      faults += arena.offsets[b] < end && start < arena.offsets[b] + buffers[b].bytes;
    }
  }
  EXPECT_EQ(faults, 0);
  return static_cast<double>(arena.bytes) / static_cast<double>(std::ranges::max(load));
}

TEST(Arena, BuffersThatAreAliveTogetherStayApartAndPackTightly) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) EXPECT_LE(packing_ratio(random, 1 + trial, 2 + trial % 20), 1.25);
}

TEST(Arena, SoDoBuffersWithTooManyConflictsToList) {
  std::mt19937 random(2);
  EXPECT_LE(packing_ratio(random, 3000, 1500), 1.25);
}

}  // namespace
}  // namespace neutrond
