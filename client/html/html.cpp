#include "client/html/html.h"

#include <fmt/format.h>

#include "client/report/json.h"
#include "html_page.h"

namespace neutrond::report {
namespace {

/// `PageData` of src/report.ts.
std::string page_data(const v1::Report& report, const Gates& gates) {
  constexpr std::array kNames{"program", "methodPool", "tempPool"};
  std::vector<std::string> budgets;
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (const auto& bytes = gates.max_bytes[i])
      budgets.push_back(fmt::format(R"("{}":{})", kNames[i], *bytes));
  }
  const std::string floor = gates.min_snr_db ? fmt::format(R"("minSnrDb":{},)", *gates.min_snr_db) : "";
  return fmt::format(R"({{"budgets":{{{}}},{}"report":{}}})", fmt::join(budgets, ","), floor,
                     to_json(report));
}

}  // namespace

std::string to_html(const v1::Report& report, const Gates& gates) {
  constexpr std::string_view kPage(kHtmlPage, sizeof kHtmlPage - 1);
  constexpr std::string_view kDataTag = R"(<script id="data" type="application/json">)";
  const size_t split = kPage.find(kDataTag) + kDataTag.size();

  std::string html(kPage.substr(0, split));
  for (const char c : page_data(report, gates)) {
    // Only a "<" can end the element, and JSON has it only inside strings.
    if (c == '<') {
      html += "\\u003c";
    } else {
      html += c;
    }
  }
  return html.append(kPage.substr(split));
}

}  // namespace neutrond::report
