#include "compiler/graph/text/scanner.h"

#include <algorithm>
#include <charconv>

namespace neutrond {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.' ||
         c == '+' || c == '-';
}

template <typename Number, typename... Base>
std::optional<Number> spelled(std::string_view word, Base... base) {
  Number number{};
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, number, base...);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

}  // namespace

Scanner::Scanner(std::string_view text) : rest_(text) {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  if (rest_.starts_with("\xFF\xFE") || rest_.starts_with("\xFE\xFF"))
    reject("the text is UTF-16; save it as UTF-8");
}

char Scanner::peek() {
  while (rest_.starts_with(' ') || rest_.starts_with('\t')) rest_.remove_prefix(1);
  if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
  return rest_.empty() || rest_[0] == '\r' ? '\n' : rest_[0];
}

bool Scanner::at_line_end() { return peek() == '\n'; }

bool Scanner::next_statement() {
  while (at_line_end() && !rest_.empty()) {
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    ++line_;
  }
  return !rest_.empty();
}

void Scanner::end_statement() {
  if (!at_line_end()) expected("the end of the line");
}

bool Scanner::accept(char punctuation) {
  if (peek() != punctuation) return false;
  rest_.remove_prefix(1);
  return true;
}

void Scanner::expect(char punctuation) {
  if (!accept(punctuation)) expected(fmt::format("'{}'", punctuation));
}

std::string_view Scanner::peek_word() {
  peek();
  size_t length = 0;
  while (length < rest_.size()) {
    if (is_word_character(rest_[length])) {
      ++length;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return rest_.substr(0, length);
}

std::string_view Scanner::word() {
  const std::string_view found = peek_word();
  rest_.remove_prefix(found.size());
  return found;
}

bool Scanner::accept(std::string_view keyword) {
  if (peek_word() != keyword) return false;
  rest_.remove_prefix(keyword.size());
  return true;
}

int64_t Scanner::integer() {
  const std::optional<int64_t> found = spelled<int64_t>(peek_word());
  if (!found) expected("an integer");
  word();
  return found.value_or(0);
}

double Scanner::number() {
  const std::optional<double> found = spelled<double>(peek_word());
  if (!found) expected("a number");
  word();
  return found.value_or(0);
}

bool Scanner::at_string() { return peek() == '"' || rest_.starts_with("hex\""); }

char Scanner::hex_byte() {
  const std::optional<uint8_t> byte =
      rest_.size() < 2 ? std::nullopt : spelled<uint8_t>(rest_.substr(0, 2), 16);
  if (!byte) {
    expected("two hex digits");
    return 0;
  }
  rest_.remove_prefix(2);
  return static_cast<char>(*byte);
}

char Scanner::escape() {
  const char kind = rest_.empty() ? '\0' : rest_[0];
  if (kind != 'x' && kind != 'n' && kind != '"' && kind != '\\') {
    reject(R"(the escapes in a string are \", \\, \n and \x with two hex digits)");
    return 0;
  }
  rest_.remove_prefix(1);
  if (kind == 'x') return hex_byte();
  return kind == 'n' ? '\n' : kind;
}

std::string Scanner::string() {
  if (!at_string()) expected("a string");
  const bool is_hex = accept("hex");
  expect('"');
  std::string text;
  while (!rest_.empty() && rest_[0] != '"' && rest_[0] != '\n' && rest_[0] != '\r') {
    if (is_hex) {
      text += hex_byte();
      continue;
    }
    const char c = rest_[0];
    rest_.remove_prefix(1);
    text += c == '\\' ? escape() : c;
  }
  expect('"');
  return text;
}

void Scanner::reject(Error error) {
  if (error_) return;
  error.message = fmt::format("line {}: {}", line_, error.message);
  error_ = std::move(error);
  rest_ = {};
}

void Scanner::expected(std::string_view what) {
  constexpr size_t kMaxQuoted = 40;
  const char next = peek();
  std::string found = fmt::format("the byte 0x{:02x}", static_cast<uint8_t>(next));
  if (next == '\n') {
    found = "the end of the line";
  } else if (next >= ' ' && next <= '~') {
    found = fmt::format("'{}'", rest_.substr(0, std::clamp<size_t>(peek_word().size(), 1, kMaxQuoted)));
  }
  reject(fmt::format("expected {}, found {}", what, found));
}

}  // namespace neutrond
