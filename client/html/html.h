#pragma once

#include <string>

#include "client/report/gates.h"

namespace neutrond::report {

/// One page that needs no other file. It draws the memory limits of `gates` as budgets.
std::string to_html(const v1::Report& report, const Gates& gates);

}  // namespace neutrond::report
