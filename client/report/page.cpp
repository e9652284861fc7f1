#include "client/report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/base/text.h"

namespace neutrond::report {

Page& Page::add(std::string_view text, Tone tone) {
  constexpr std::array kCodes{0, 1, 2, 32, 33, 31};
  if (colour_ && tone != Tone::plain) {
    text_ += fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(tone)], terminal_line(text));
  } else {
    text_ += terminal_line(text);
  }
  return *this;
}

Page& Page::line(std::string_view text, Tone tone) {
  add(text, tone).text_ += '\n';
  return *this;
}

Page& Page::heading(std::string_view text) {
  if (!text_.empty()) line();
  return line(text, Tone::strong);
}

Page& Page::field(std::string_view name, std::string_view value, Tone tone) {
  return add(fmt::format("  {:<12} ", name), Tone::faint).line(value, tone);
}

Page& Page::table(const std::vector<Row>& rows, std::string_view alignment) {
  // One long name must not widen every row.
  constexpr size_t kWidest = 48;
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], std::min(row[i].size(), kWidest));
  }
  for (const Row& row : rows) {
    std::string text;
    for (size_t i = 0; i < row.size(); ++i) {
      text += alignment[i] == '>' ? fmt::format("  {:>{}}", row[i], widths[i])
                                  : fmt::format("  {:<{}}", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    line(text, &row == &rows.front() ? Tone::faint : Tone::plain);
  }
  return *this;
}

}  // namespace neutrond::report
