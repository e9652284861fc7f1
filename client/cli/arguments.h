#pragma once

#include <string>
#include <vector>

#include "client/cpp/client.h"

namespace neutrond::cli {

/// What the command line says. Each command reads its own part, and an empty path means "not asked for".
struct Arguments {
  std::vector<std::string> operands;
  client::Settings connection = client::Settings::from_environment();
  v1::Job job;
  std::string baseline_file;
  std::string board_file;

  std::string format = "text";
  bool quiet = false;
  std::string output_file;
  std::string header_file;
  std::string header_name;
  std::string report_file;
  std::string html_file;
  std::string emit_folder;
  std::string kernel_selection_file;
  std::string reproduction_file;

  std::vector<v1::PurgeCacheRequest> purges;
};

}  // namespace neutrond::cli
