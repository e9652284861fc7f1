#include "server/jobs/compile/sdk_check.h"

#include <fmt/format.h>

#include <array>
#include <future>
#include <set>

#include "common/base/text.h"
#include "common/formats/payload/payload.h"
#include "compiler/compiler.h"
#include "compiler/payload/compose.h"
#include "compiler/samples.h"
#include "server/toolchain/toolchains.h"

namespace neutrond::jobs {
namespace {

enum Grade : size_t { kOk, kSkipped, kVaries, kRefused, kFailed };
constexpr std::array kGradeNames{"ok", "skipped", "varies", "refused", "failed"};

struct SampleResult {
  Grade grade = kOk;
  std::string detail;
  Bytes payload;
};

Result<SampleResult> convert_sample(const Toolchain& toolchain, const Options& options, const Plan& planned,
                                    size_t index, const std::stop_token& stop) {
  const Bytes& model = planned.litert_models[index];
  const PartitionReport& partition = planned.report.partitions[index];
  ASSIGN_OR_RETURN(const Conversion conversion,
                   toolchain.convert(model, options.target, options.converter, "check", stop));
  if (conversion.fault) return SampleResult{kFailed, "the converter " + *conversion.fault};
  const auto judgement = judge_conversion(model, conversion.model);
  if (!judgement) return SampleResult{kFailed, "unusable output: " + judgement.error().message};
  if (const auto* refusal = std::get_if<Refused>(&*judgement)) {
    std::set<std::string> names;
    for (const int op : refusal->operators) names.insert(partition.operators.at(op).name);
    return SampleResult{kRefused, fmt::format("the converter left {} unconverted", fmt::join(names, ", "))};
  }
  ASSIGN_OR_RETURN(Bytes payload, neutron_payload(partition, std::get<Accepted>(*judgement)));
  return SampleResult{.payload = std::move(payload)};
}

Result<SampleResult> check_sample(const Toolchain& toolchain, const Options& options, const Program& program,
                                  const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const Plan planned, plan(program, options));
  if (planned.litert_models.empty()) return SampleResult{kSkipped, "this SDK's rules keep it on the CPU"};
  for (size_t i = 0; i < planned.litert_models.size(); ++i) {
    const auto convert = [&] { return convert_sample(toolchain, options, planned, i, stop); };
    auto repeat = std::async(std::launch::async, convert);
    ASSIGN_OR_RETURN(SampleResult first, convert());
    ASSIGN_OR_RETURN(SampleResult second, repeat.get());
    if (first.grade != kOk) return first;
    if (second.grade != kOk) return second;
    if (first.payload != second.payload) return SampleResult{kVaries, "two runs gave different payloads"};
  }
  return SampleResult{};
}

}  // namespace

Result<bool> check_sdk(const Toolchain& toolchain, const std::function<void(const std::string&)>& print,
                       const std::stop_token& stop) {
  const ToolchainInfo& info = toolchain.info();
  if (!info.for_board())
    return fail(ErrorCode::invalid_option, "there is no SDK to check; name one with --sdk");
  ASSIGN_OR_RETURN(const Options options, options_for(info, {}));
  print(fmt::format("Checking {} for {}: each sample is converted twice", info.name, options.target));

  std::array<int, kGradeNames.size()> counts{};
  for (const Sample& sample : operator_samples()) {
    ASSIGN_OR_RETURN(const SampleResult result, check_sample(toolchain, options, sample.program, stop));
    ++counts[result.grade];
    print(fmt::format("  {:<8} {}{}{}", kGradeNames[result.grade], sample.name,
                      result.detail.empty() ? "" : ": ", terminal_line(result.detail)));
  }
  print(fmt::format("{} ok, {} refused, {} failed, {} with bytes that vary, {} skipped", counts[kOk],
                    counts[kRefused], counts[kFailed], counts[kVaries], counts[kSkipped]));
  return counts[kRefused] + counts[kFailed] + counts[kVaries] == 0;
}

}  // namespace neutrond::jobs
