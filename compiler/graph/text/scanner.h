#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/error.h"

namespace neutrond {

/// Reads the tokens of the text form. It keeps its first error, and from then on acts as if the text had
/// ended, so a parser need only check for errors before it relies on what it has read.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  /// Skips blank lines and comments. Returns false at the end of the text.
  bool next_statement();
  bool at_line_end();
  void end_statement();

  /// The first character of the next token; a newline at the end of the text.
  char peek();
  bool accept(char punctuation);
  void expect(char punctuation);
  /// A run of letters, digits and `_.+-`, which may hold `::`. It is empty if there is none.
  std::string_view peek_word();
  std::string_view word();
  bool accept(std::string_view keyword);

  int64_t integer();
  double number();
  bool at_string();
  /// A quoted string with its escapes resolved, or `hex"..."`.
  std::string string();

  /// Calls `item` for each of the items, separated by commas, between two brackets.
  template <typename Item>
  void list(char open, char close, Item item) {
    expect(open);
    if (accept(close)) return;
    do {
      item();
    } while (accept(','));
    expect(close);
  }

  void reject(Error error);
  void reject(std::string message) { reject(Error{ErrorCode::invalid_model, std::move(message)}); }
  /// Rejects the next token.
  void expected(std::string_view what);
  const std::optional<Error>& error() const { return error_; }

 private:
  char hex_byte();
  char escape();

  std::string_view rest_;
  int64_t line_ = 1;
  std::optional<Error> error_;
};

}  // namespace neutrond
