#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace neutrond::report {

enum class Tone { plain, strong, faint, good, warning, bad };

/// Builds text for a terminal. Whatever it is given stays text: only the page itself adds escapes.
class Page {
 public:
  using Row = std::vector<std::string>;

  explicit Page(bool colour) : colour_(colour) {}

  /// Continues the current line.
  Page& add(std::string_view text, Tone tone = Tone::plain);
  /// Ends it.
  Page& line(std::string_view text = {}, Tone tone = Tone::plain);
  Page& heading(std::string_view text);
  /// An indented line whose value starts in the same column as the others'.
  Page& field(std::string_view name, std::string_view value, Tone tone = Tone::plain);
  /// The first row is the header. `alignment` has a '<' or a '>' for each column.
  Page& table(const std::vector<Row>& rows, std::string_view alignment);

  const std::string& text() const { return text_; }

 private:
  bool colour_;
  std::string text_;
};

}  // namespace neutrond::report
