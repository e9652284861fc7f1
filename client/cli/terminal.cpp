#include "client/cli/terminal.h"

#include <unistd.h>

#include <cstdlib>
#include <ranges>

#include "common/base/text.h"
#include "common/host/files.h"

namespace neutrond::cli {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

bool has_colour(int descriptor) {
  const char* refusal = std::getenv("NO_COLOR");
  return is_terminal(descriptor) && (refusal == nullptr || *refusal == '\0');
}

void to_standard_error(std::string_view text) { std::ignore = write_all(STDERR_FILENO, text); }

void print_diagnostic(std::string_view kind, report::Tone tone, std::string_view message) {
  report::Page page(has_colour(STDERR_FILENO));
  page.add("neutronc: ").add(kind, tone).add(": ");
  for (const auto line : std::views::split(trimmed_text(message), '\n'))
    page.line({line.begin(), line.end()});
  to_standard_error(page.text());
}

}  // namespace

report::Page new_page() { return report::Page(has_colour(STDOUT_FILENO)); }

CommandResult<> print(std::string_view text) {
  if (write_all(STDOUT_FILENO, text) || errno == EPIPE) return {};
  return fail(ErrorCode::internal, "cannot write to standard output: {}", system_error_text());
}

void print_warning(std::string_view message) { print_diagnostic("warning", report::Tone::warning, message); }

void print_error(std::string_view message) { print_diagnostic("error", report::Tone::bad, message); }

ProgressLine::ProgressLine(bool wanted) : enabled_(wanted && is_terminal(STDERR_FILENO)) {}

ProgressLine::~ProgressLine() {
  if (shown_) to_standard_error(kClearLine);
}

void ProgressLine::show(const v1::Progress& progress) {
  report::Page page(has_colour(STDERR_FILENO));
  page.add(progress.stage() == "retry"    ? "waiting for the daemon"
           : progress.stage() == "shared" ? "waiting for an identical job"
                                          : progress.stage(),
           report::Tone::faint);
  if (progress.total() > 0)
    page.add(fmt::format(" {}/{}", progress.done(), progress.total()), report::Tone::faint);
  to_standard_error(std::string(kClearLine) + page.text());
  shown_ = true;
}

}  // namespace neutrond::cli
