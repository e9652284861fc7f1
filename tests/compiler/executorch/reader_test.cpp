#include "compiler/executorch/reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/executorch/writer.h"
#include "compiler/graph/text/text.h"
#include "tests/compiler/executorch/crafted_file.h"

namespace neutrond {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

/// The program as text, or the error.
std::string described(const Bytes& file, const GraphLimits& limits = {}) {
  const Result<Program> program = read_pte(file, limits);
  return program ? to_text(*program, {.node_names = false}) : program.error().message;
}

Bytes sample_file() {
  const Program program = parse_program(R"(
      data "key" "blob"
      %x = input f32[2,3]
      %w = const f32[3] {1,2,3}
      %s = state f32[6] known_as="s" splat(1)
      %v = aten::view_copy.out(%x, [6]) : f32[6]
      [%a, %b] = aten::split_copy.Tensor_out(%v, 3, 0) : f32[3], f32[3]
      %t = aten::copy_(%s, %v, false) : f32[6] overwrites=%s
      %c, %d = my::op.out([%a,%w], [none,%b], [0.5], [true], "text", none, 0.5) : f32[1], i64[1]
      %e = delegate "Other" "payload" (%c, %t) : f32[1] spec("k", "v") scratch=[8]
      return %e)")
                              .value();
  return write_pte(program).value();
}

TEST(Reader, NamesForeignFiles) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {"\x1c\0\0"s, "truncated"},
      {"\x1c\0\0\0TFL3\x14\0"s, ".tflite"},
      {"PK\x03\x04\0\0\x08\x08\0\0"s, ".pt2"},
      {"\x08\x0a\x12\x07pytorch", "ONNX"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:", "git lfs pull"},
      {"\xEF\xBB\xBFversion https://git-lfs.github.com/spec/v1\r\n", "git lfs pull"},
      {"\x44\0\0\0FT01FH01"s, ".ptd"},
      {"<!DOCTYPE html>", "web page"},
      {"const unsigned char model_pte[] = {\n", "is text"},
      {"\x1c\0\0\0ET13"s, "format ET13"},
      {std::string(64, '\0'), "lacks the identifier"},
  };
  for (const auto& [file, complaint] : cases) EXPECT_THAT(described(Bytes(file)), HasSubstr(complaint));
}

TEST(Reader, SaysThatAFileIsTruncatedWhereverItIsCut) {
  const Bytes file = sample_file();
  for (size_t length = 1; length < file.size(); ++length) {
    EXPECT_THAT(described(Bytes(std::string(file.view().substr(0, length)))), HasSubstr("truncated"))
        << length;
  }
}

TEST(Reader, ADamagedByteGivesAnErrorOrAProgramThatCanBeWritten) {
  const Bytes file = sample_file();
  size_t refused = 0;
  for (size_t position = 0; position < file.size(); ++position) {
    for (const uint8_t flip : {0x01, 0xFF}) {
      std::vector<uint8_t> bytes(file.span().begin(), file.span().end());
      bytes[position] ^= flip;
      const Result<Program> program = read_pte(Bytes(std::move(bytes)));
      refused += program ? 0 : 1;
      EXPECT_TRUE(program ? write_pte(*program).has_value() : program.error().code != ErrorCode::internal);
    }
  }
  EXPECT_GT(refused, file.size());
}

TEST(Reader, TakesAFileAtAnyAddress) {
  const Bytes file = sample_file();
  EXPECT_EQ(described(Bytes("." + std::string(file.view())).slice(1, file.size())), described(file));
}

TEST(Reader, NamesNodesByOperatorAndDoesNotCopyConstants) {
  const Bytes file = sample_file();
  const Graph graph = read_pte(file).value().methods[0];
  std::vector<std::string> names;
  names.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) names.push_back(node.name);
  EXPECT_THAT(names, testing::ElementsAre("view_copy_0", "split_copy_0", "copy_0", "op_0", "delegate_0"));
  const Bytes weights = graph[std::get<TensorList>(graph.nodes[3].arguments[0])[1]].constant->bytes();
  EXPECT_TRUE(weights.data() > file.data() && weights.data() < file.data() + file.size());
}

TEST(Reader, AViewIsOfTheLatestWriterOfItsPlace) {
  CraftedFile file;
  const int32_t first = file.call({file.input(file.planned({6}, 0))}, file.planned({6}, 16));
  file.call({first, file.constant({3})}, file.planned({6}, 0));
  const int32_t view = file.planned({2, 3}, 0);
  EXPECT_EQ(described(file.finish({view})),
            "%0 = input i8[6]\n"
            "%1 = test::op.out(%0) : i8[6]\n"
            "%2 = const i8[3] {0,1,2}\n"
            "%3 = test::op.out(%1, %2) : i8[6]\n"
            "%4 = aten::view_copy.out(%3, [2,3]) : i8[2,3]\n"
            "return %4\n");
}

TEST(Reader, RefusesAViewOfPartOfATensor) {
  for (const auto& [offset, complaint] : {std::pair(0, "holds i8[32] as i8[16]"), {16, "part of another"}}) {
    CraftedFile file;
    file.input(file.planned({32}, 0));
    EXPECT_THAT(described(file.finish({file.planned({16}, offset)})), HasSubstr(complaint));
  }
}

TEST(Reader, RefusesAnOutTensorOnTopOfState) {
  CraftedFile file;
  const int32_t state = file.planned({4}, 0);
  EXPECT_THAT(described(file.finish({file.call({state}, file.planned({4}, 0))})), HasSubstr("over state"));
}

/// The delegate's second argument lies on the result of a call. It is a view of that, or an output.
std::string delegate_call(bool result_was_read, const char* backend, const std::vector<uint8_t>& payload) {
  CraftedFile file;
  const int32_t x = file.input(file.planned({6}, 0));
  const int32_t result = file.call({x}, file.planned({6}, 16));
  if (result_was_read) file.call({result}, file.planned({1}, 32));
  const int32_t doubtful = file.planned({2, 3}, 16);
  const int32_t output = file.planned({5}, 48);
  file.call_delegate({x, doubtful, output});
  return described(file.finish({output}, backend, payload));
}

TEST(Reader, TellsADelegatesInputsFromItsOutputsOrRefuses) {
  EXPECT_THAT(delegate_call(false, "Other", {}), HasSubstr("(%0, %2) : i8[5]"));
  EXPECT_THAT(delegate_call(true, "NeutronBackend", {2, 1, 2}), HasSubstr("(%0, %3) : i8[5]"));
  EXPECT_THAT(delegate_call(true, "NeutronBackend", {1, 2, 1}), HasSubstr("(%0) : i8[2,3], i8[5]"));
  EXPECT_THAT(delegate_call(true, "Other", {}), HasSubstr("which arguments of a delegate call"));
}

TEST(Reader, HugeTensorsCostNothing) {
  CraftedFile file;
  int32_t last = file.input(file.planned({1 << 30}, 0));
  for (uint32_t i = 1; i < 1000; ++i) last = file.call({last}, file.planned({1 << 30}, i % 2 << 30));
  const Program program = read_pte(file.finish({last})).value();
  EXPECT_EQ(needs_of(program.methods[0])->arena_bytes, CraftedFile::kArenaBytes);
  EXPECT_LT(write_pte(program)->size(), 200'000);
}

TEST(Reader, RefusesTensorsThatTheFileCannotHold) {
  const auto returning = [](auto make) {
    CraftedFile file;
    return described(file.finish({make(file)}));
  };
  EXPECT_THAT(returning([](auto& f) { return f.constant({1 << 30}); }), HasSubstr("shorter than its tensor"));
  EXPECT_THAT(returning([](auto& f) { return f.planned({2}, (1U << 31) - 1); }),
              HasSubstr("outside its arena"));
  EXPECT_THAT(returning([](auto& f) { return f.planned({1 << 30, 3}, 0); }), HasSubstr("the limit is"));
}

TEST(Reader, RefusesOneTableUsedAMillionTimes) {
  CraftedFile file;
  file.planned({1}, 0);
  file.repeat_last_slot(1'000'000);
  EXPECT_THAT(described(file.finish({})), HasSubstr("tables are unsound"));
}

TEST(Reader, RefusesALongListUsedByManyCalls) {
  CraftedFile file;
  const int32_t list = file.list(CraftedFile::Slots(50'000, file.input(file.planned({1}, 0))));
  file.call({list}, file.planned({1}, 16));
  file.repeat_last_call(10'000);
  EXPECT_THAT(described(file.finish({})), HasSubstr("tables expand to more than"));
}

TEST(Reader, RefusesConstantsThatOverlapManyTimes) {
  CraftedFile file;
  CraftedFile::Slots constants(100);
  for (int i = 0; i < 100; ++i) constants[i] = file.constant({CraftedFile::kBufferBytes - i});
  EXPECT_THAT(described(file.finish(constants)), HasSubstr("buffers overlap"));
}

TEST(Reader, ViewsCountTowardsTheNodeLimit) {
  EXPECT_TRUE(read_pte(sample_file(), {.max_nodes = 5}));
  EXPECT_THAT(described(sample_file(), {.max_nodes = 4}), HasSubstr("number of nodes is 5"));
  EXPECT_THAT(described(sample_file(), {.max_nodes = 3}), HasSubstr("number of nodes is 4"));
}

}  // namespace
}  // namespace neutrond
