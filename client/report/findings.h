#pragma once

#include <string>
#include <vector>

#include "neutrond/v1/report.pb.h"

// A report for tools: each CPU node's reasons and each warning as a warning, and each violation as an error.
// A finding lies at its node's source line, or else in the file `model`.
namespace neutrond::report {

/// "FILE:LINE: warning: MESSAGE [RULE]"
std::string to_lines(const v1::Report& report, const std::string& model);

/// SARIF 2.1.0.
std::string to_sarif(const v1::Report& report, const std::string& model);

/// Those of the compiler, and then those of the quantizer.
std::vector<std::string> warnings_of(const v1::Report& report);

}  // namespace neutrond::report
