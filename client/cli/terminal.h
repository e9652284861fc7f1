#pragma once

#include <string_view>

#include "client/cli/commands.h"
#include "client/report/page.h"

namespace neutrond::cli {

/// A page for standard output, in colour on a terminal unless NO_COLOR is set.
report::Page new_page();

/// To standard output. A full disk is an error, and a reader that has left is not.
CommandResult<> print(std::string_view text);

/// To standard error. The message may have several lines.
void print_warning(std::string_view message);
void print_error(std::string_view message);

/// One line on standard error that each event replaces. It shows only on a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(bool wanted);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  bool is_enabled() const { return enabled_; }
  void show(const v1::Progress& progress);

 private:
  bool enabled_;
  bool shown_ = false;
};

}  // namespace neutrond::cli
