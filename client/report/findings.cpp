#include "client/report/findings.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/report/figures.h"

namespace neutrond::report {
namespace {

struct Finding {
  std::string level;
  std::string rule;
  std::string demand;  // What the rule says of any node.
  std::string message;
  std::string file;
  int line = 0;
  std::string node;
};

std::vector<Finding> findings_of(const v1::Report& report, const std::string& model) {
  std::vector<Finding> findings;
  for (const v1::NodeReport* node : ranked_cpu_nodes(report)) {
    const v1::SourceLine* source = own_frame(*node);
    const std::string name = node_name(report, *node);
    for (const v1::Reason& reason : node->reasons()) {
      findings.push_back({"warning", reason.rule(), reason.message(),
                          fmt::format("{} ({}) stays on the CPU: {}{}{}", name, node->op(), reason.text(),
                                      reason.remedy().empty() ? "" : ". Remedy: ", reason.remedy()),
                          source ? source->file() : model, source ? source->line() : 0, name});
    }
  }
  for (const std::string& warning : warnings_of(report)) {
    findings.push_back({"warning", "model", "A warning about the whole model.", warning, model});
  }
  for (const v1::Violation& violation : report.run().violations()) {
    findings.push_back({"error", violation.rule(), "A gate of the build.", violation.text(), model});
  }
  return findings;
}

std::string file_uri(std::string_view path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) != 0 || std::string_view("/-._~").contains(static_cast<char>(c));
    uri += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri;
}

/// SARIF reads a bracket as the start of a link.
std::string without_links(std::string_view text) {
  if (!text.contains("](")) return std::string(text);
  std::string escaped;
  for (const char c : text) {
    if (c == '[' || c == ']' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

std::vector<std::string> warnings_of(const v1::Report& report) {
  std::vector<std::string> warnings(report.warnings().begin(), report.warnings().end());
  for (const v1::Accuracy& accuracy : report.accuracy()) {
    for (const std::string& warning : accuracy.warnings())
      warnings.push_back("from the quantizer: " + warning);
  }
  return warnings;
}

std::string to_lines(const v1::Report& report, const std::string& model) {
  std::string text;
  for (const Finding& finding : findings_of(report, model)) {
    // Editors' patterns want a line number even where there is none.
    text += terminal_line(fmt::format("{}:{}: {}: {} [{}]", finding.file, std::max(1, finding.line),
                                      finding.level, finding.message, finding.rule));
    text += '\n';
  }
  return text;
}

std::string to_sarif(const v1::Report& report, const std::string& model) {
  using Json = nlohmann::json;
  Json results = Json::array();
  std::map<std::string, std::string> demands;
  for (const Finding& finding : findings_of(report, model)) {
    demands.emplace(finding.rule, finding.demand);
    Json& result = results.emplace_back();
    result["ruleId"] = finding.rule;
    result["level"] = finding.level;
    result["message"]["text"] = without_links(finding.message);
    Json& location = result["locations"][0];
    location["physicalLocation"]["artifactLocation"]["uri"] = file_uri(finding.file);
    if (finding.line > 0) location["physicalLocation"]["region"]["startLine"] = finding.line;
    if (!finding.node.empty()) location["logicalLocations"][0]["name"] = finding.node;
  }

  Json log;
  log["version"] = "2.1.0";
  log["runs"][0]["results"] = std::move(results);
  Json& driver = log["runs"][0]["tool"]["driver"];
  driver["name"] = "neutrond";
  driver["version"] = report.compiler_version();
  for (const auto& [rule, demand] : demands) {
    Json& described = driver["rules"].emplace_back();
    described["id"] = rule;
    described["shortDescription"]["text"] = demand;
  }
  return log.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace neutrond::report
