#include "client/html/html.h"

#include <fmt/format.h>

#include "client/report/json.h"
#include "html_page.h"

namespace neutrond::report {
namespace {

/// `PageData` of src/report.ts.
std::string page_data(const v1::Report& report, const v1::Gates& gates) {
  std::vector<std::string> budgets;
  if (gates.has_max_program()) budgets.push_back(fmt::format(R"("program":{})", gates.max_program()));
  if (gates.has_max_method_pool())
    budgets.push_back(fmt::format(R"("methodPool":{})", gates.max_method_pool()));
  if (gates.has_max_temp_pool()) budgets.push_back(fmt::format(R"("tempPool":{})", gates.max_temp_pool()));
  if (gates.has_max_ram()) budgets.push_back(fmt::format(R"("ram":{})", gates.max_ram()));
  if (gates.has_max_time()) budgets.push_back(fmt::format(R"("time":{})", gates.max_time()));
  return fmt::format(R"({{"budgets":{{{}}},"report":{}}})", fmt::join(budgets, ","), to_json(report));
}

}  // namespace

std::string to_html(const v1::Report& report, const v1::Gates& gates) {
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
