#include "client/report/json.h"

#include <google/protobuf/util/json_util.h>

#include "common/base/text.h"
#include "common/report/wording.h"

namespace neutrond::report {
namespace {

constexpr uint32_t kNewestFormat = 1;

bool is_utf16(std::string_view text) { return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"); }

}  // namespace

std::string to_json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  std::string text;
  std::ignore = google::protobuf::util::MessageToJsonString(message, &text, options);  // Only Any can fail.
  return text;
}

Result<v1::Report> from_json(std::string_view text, std::string_view file_name) {
  if (is_utf16(text)) {
    return fail(ErrorCode::invalid_option,
                "{} is saved as UTF-16; write it with --report, or save it as UTF-8", file_name);
  }
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  v1::Report report;
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(std::string(trimmed_text(text)), &report, options);
  if (report.format_version() > kNewestFormat) {
    return fail(ErrorCode::invalid_option,
                "{} is a report of format {}, and this neutronc reads up to {}; upgrade it", file_name,
                report.format_version(), kNewestFormat);
  }
  if (!parsed.ok() || report.format_version() == 0 || !report.has_summary()) {
    const std::string cause = parsed.ok() ? "It lacks formatVersion or summary" : parsed.message().ToString();
    return fail(ErrorCode::invalid_option, "{} is not a report as --report writes it. {}", file_name,
                utf8_prefix(cause.substr(0, cause.find('\n')), 200));
  }
  add_wording(report);
  return report;
}

bool looks_like_json(std::string_view contents) {
  return is_utf16(contents) || trimmed_text(contents).starts_with('{');
}

}  // namespace neutrond::report
