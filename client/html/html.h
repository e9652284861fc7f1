#pragma once

#include <string>

#include "neutrond/v1/service.pb.h"

namespace neutrond::report {

/// One page that needs no other file. It draws the memory limits of `gates` as budgets.
std::string to_html(const v1::Report& report, const v1::Gates& gates);

}  // namespace neutrond::report
