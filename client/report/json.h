#pragma once

#include <string>
#include <string_view>

#include "common/base/error.h"
#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// Protobuf's JSON mapping, indented, with every field present.
std::string to_json(const google::protobuf::Message& message);

/// Reads a report of this or any earlier release, and skips fields that later ones added.
Result<v1::Report> from_json(std::string_view text, std::string_view file_name);

/// Whether a file's contents are meant as JSON rather than as a model.
bool looks_like_json(std::string_view contents);

}  // namespace neutrond::report
