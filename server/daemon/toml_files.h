#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "server/admission/access.h"

// The daemon's two TOML files. Errors name the file and the line, and never quote it: it may hold secrets.
namespace neutrond::startup {

/// What one source says for one setting.
struct SettingValue {
  std::string origin;  // For errors: "--workers", "NEUTROND_WORKERS" or "neutrond.toml:3: workers".
  std::vector<std::string> values;
};

using SettingValues = std::map<std::string, SettingValue, std::less<>>;

Result<SettingValues> read_configuration(const std::string& path);

Result<Access> read_tokens(const std::string& path);

}  // namespace neutrond::startup
