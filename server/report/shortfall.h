#pragma once

#include <string>

#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// The pools that a budget covers.
struct Pools {
  bool method = false;
  bool temp = false;
};

/// Sentences that say where those pools peak, and what would lower them. The report must have its lists.
std::string explain_shortfall(const v1::Report& report, Pools pools);

/// Likewise, where one of its methods spends its time.
std::string explain_slowness(const v1::Report& report, const v1::MethodReport& method);

}  // namespace neutrond::report
