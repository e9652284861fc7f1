#include "server/jobs/compile/bundle.h"

#include <fmt/format.h>

#include <numeric>

#include "common/base/text.h"
#include "server/toolchain/neutron.h"

namespace neutrond::jobs {
namespace {

constexpr size_t kTarBlock = 512;

/// Appends a file in POSIX's ustar format, with no owner and no time, so that equal failures give equal
/// bytes.
void append_file(std::string& archive, std::string_view name, std::string_view contents, int mode = 0644) {
  std::string header(kTarBlock, '\0');
  const auto put = [&](size_t offset, std::string_view field) {
    header.replace(offset, field.size(), field);
  };
  const auto put_number = [&](size_t offset, int digits, uint64_t value) {
    put(offset, fmt::format("{:0{}o}", value, digits));
  };
  put(0, fmt::format("reproduction/{}", name));
  put_number(100, 7, mode);
  put_number(108, 7, 0);  // User.
  put_number(116, 7, 0);  // Group.
  put_number(124, 11, contents.size());
  put_number(136, 11, 0);  // Time.
  put(156, "0");           // A regular file.
  put(257, "ustar");
  put(263, "00");
  put(148, "        ");  // The checksum counts its own field as spaces.
  put_number(148, 7, std::accumulate(header.begin(), header.end(), 0U));
  header[155] = '\0';

  archive += header;
  archive += contents;
  archive.resize(round_up(archive.size(), kTarBlock));
}

}  // namespace

Bytes reproduction_bundle(const ConverterFailure& failure, const ToolchainInfo& toolchain,
                          const Options& options) {
  const std::string readme = fmt::format(
      "Given model.tflite for the target {}, the converter of eiq-neutron-sdk {}\n{}.\n\n"
      "To repeat the run, with the Python interpreter in which that SDK is installed:\n\n"
      "    ./reproduce.sh PYTHON\n\n"
      "worker.py makes the SDK's calls, and converter.log is what the converter printed.\n"
      "model.tflite holds trained weights: share it only with those who may see them.\n",
      options.target, toolchain.version, failure.what);
  const std::string script = fmt::format(
      "#!/bin/sh\n"
      "here=$(dirname \"$0\")\n"
      "exec \"${{1:-python3}}\" \"$here/worker.py\" --output \"$here/converted.tflite\" {}\n",
      fmt::join(convert_arguments("\"$here/model.tflite\"", options.target, options.converter), " "));

  std::string archive;
  append_file(archive, "README.txt", readme);
  append_file(archive, "reproduce.sh", script, 0755);
  append_file(archive, "worker.py", worker_script());
  append_file(archive, "model.tflite", failure.litert_model.view());
  append_file(archive, "converter.log", terminal_lines(failure.log));
  archive.resize(archive.size() + 2 * kTarBlock);
  return Bytes(std::move(archive));
}

}  // namespace neutrond::jobs
