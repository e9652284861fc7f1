#include "compiler/graph/text/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace neutrond {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kEveryFeature = R"text(data "weights" hex"00ff"

method "encode"
pytree "T1#1($)" "$"
%0 = input f32[1,2,3,4]@[0,2,3,1] caller_allocated
input 3
%1 = const i8[2,2]@[1,0] {1,-128,127,0}
%2 = const f32[3] splat(0.1)
%3 = const f16[1] hex"003c"
%4, %5 = my::op.out(%0, [%1,%2], [none,%3], none, true, -7, 2.0, -inf, "a\"\x1b") : f32[], i64[0] name="a"
[%6] = "odd.name" ""([1,2], [0.5], [false], [], doubles[], bools[], tensors[], optionals[%4]) : f32[2] name="b"
%7 = state f32[2] known_as="count" {1.5,1e-05}
%8 = aten::copy_(%7, %6, false) : f32[2] overwrites=%7 name="c" at("m.py", 7, "forward", "x += 1")
%9 = delegate "Other" "blob" (%8) : u8[1] spec("key", hex"01") scratch=[64,0] name="d"
return %9, %5

method "rate"
return 16000
)text";

std::string reprinted(std::string_view text) {
  const Result<Program> program = parse_program(text);
  return program ? to_text(*program) : program.error().message;
}

std::vector<double> data_of(std::string_view constant) {
  const Graph graph = parse_graph(fmt::format("%c = const {}\nreturn %c", constant)).value();
  return graph.values[0].constant->numbers();
}

TEST(Text, EveryFeatureRoundTrips) { EXPECT_EQ(reprinted(kEveryFeature), kEveryFeature); }

TEST(Text, PrintingIgnoresNamesOrderAndUnusedConstants) {
  EXPECT_EQ(reprinted("%unused = const f32[] {1}\n%w = const f32[] {2}\n%x = input f32[]\nreturn %w, %x"),
            "%0 = input f32[]\n%1 = const f32[] {2}\nreturn %1, %0\n");
}

TEST(Text, TakesFilesAsEditorsSaveThem) {
  for (const char* text :
       {"\xEF\xBB\xBF%x = input f32[2]\nreturn %x", "%x = input f32[2]\r\nreturn %x\r\n",
        "%x = input f32[2]\rreturn %x\r", "# é\n\n\t%x=input f32[ 2 ]  # x\nreturn %x \n\n"}) {
    EXPECT_EQ(reprinted(text), "%0 = input f32[2]\nreturn %0\n");
  }
}

TEST(Text, DataIsRowMajorWhateverTheDimOrder) {
  EXPECT_THAT(data_of("i8[2,2]@[1,0] {1,2,3,4}"), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(data_of("i16[1,2]@[1,0] hex\"0100feff\""), ElementsAre(1, -2));
}

TEST(Text, RandomDataReachesBothBoundsAndFollowsItsSeed) {
  const std::vector<double> numbers = data_of("i8[200] random(1, -3, 3)");
  EXPECT_EQ(std::ranges::min(numbers), -3);
  EXPECT_EQ(std::ranges::max(numbers), 3);
  EXPECT_EQ(numbers, data_of("i8[200] random(1, -3, 3)"));
  EXPECT_NE(numbers, data_of("i8[200] random(2, -3, 3)"));
}

TEST(Text, KeepsBitsThatDigitsWouldLose) {
  for (const char* data : {"f32[1] hex\"0100c07f\"", "i64[1] hex\"0100000000000040\"", "f32[2] {-0,0}"}) {
    EXPECT_THAT(reprinted(fmt::format("%c = const {}\nreturn %c", data)), HasSubstr(data));
  }
}

TEST(Text, ErrorsNameTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "no method"},
      {"\xFF\xFE%", "UTF-16"},
      {"%x = input f32[2]", "expected 'return'"},
      {"\r\n\r\nreturn %x", "line 3: %x is not defined"},
      {"%x = input f32[]\n%x = input f32[]", "line 2: %x is defined twice"},
      {"%x = input f33[]", "expected an element type, found 'f33'"},
      {"%x = const i8[1] {128}", "128 cannot be written as an element of type i8"},
      {"%x = const i8[2] {1}", "2 elements, not 1"},
      {"%x = const f32[1] hex\"00\"", "takes 4 bytes, not 1"},
      {"return [1, true]", "a list must hold only"},
      {"return \"open", "expected '\"'"},
      {"return \x1b", "the byte 0x1b"},
      {"return\nreturn", "line 2: expected 'method'"},
  };
  for (const auto& [text, complaint] : cases) EXPECT_THAT(reprinted(text), HasSubstr(complaint)) << text;
}

TEST(Text, AllDataCountsAgainstOneLimit) {
  constexpr std::string_view kText = "%a = const i8[60] splat(1)\n%b = const i8[40] splat(1)\nreturn";
  EXPECT_TRUE(parse_graph(kText, {.max_tensor_bytes = 100}));
  EXPECT_EQ(parse_graph(kText, {.max_tensor_bytes = 99}).error().code, ErrorCode::limit_exceeded);
}

TEST(Text, EachPrefixParsesOrFailsCleanly) {
  for (size_t length = 0; length < kEveryFeature.size(); ++length) {
    const Result<Program> program = parse_program(std::string(kEveryFeature.substr(0, length)));
    if (!program) {
      EXPECT_EQ(program.error().code, ErrorCode::invalid_model) << length;
    } else {
      EXPECT_EQ(reprinted(to_text(*program)), to_text(*program)) << length;
    }
  }
}

}  // namespace
}  // namespace neutrond
