#include "common/formats/tflite/operators.h"

#include <algorithm>
#include <cctype>

namespace neutrond::litert {
namespace {

using enum Form;
using enum LayoutDemand;

struct Row {
  Code code;
  const char* name;
  OperatorInfo info;
};

constexpr Row kRows[] = {
#define ROW(name, code, ...) {Code::name, #name, {__VA_ARGS__}},
#include "common/formats/tflite/operators.inc"
#undef ROW
};

template <Code code>
constexpr const Row* kRow = std::ranges::find(kRows, code, &Row::code);

}  // namespace

const OperatorInfo& info_of(Code code) {
  static constexpr OperatorInfo kUnlisted;
  switch (code) {
#define ROW(name, ...) \
  case Code::name: return kRow<Code::name>->info;
#include "common/formats/tflite/operators.inc"
#undef ROW
  }
  return kUnlisted;
}

std::string name_of(Code code) {
  const Row* row = std::ranges::find(kRows, code, &Row::code);
  if (row == std::end(kRows)) return "operator " + std::to_string(static_cast<int32_t>(code));
  std::string name = row->name;
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

std::optional<Code> code_named(std::string_view name) {
  const Row* row = std::ranges::find(kRows, name, [](const Row& other) { return name_of(other.code); });
  return row == std::end(kRows) ? std::nullopt : std::optional(row->code);
}

}  // namespace neutrond::litert
