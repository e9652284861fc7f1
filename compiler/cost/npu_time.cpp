#include <algorithm>
#include <numeric>

#include "compiler/cost/npu.h"
#include "compiler/cost/time.h"

namespace neutrond::cost {
namespace {

/// The formula alone would make a mean, or a matrix times one vector, nearly free. This is a byte for each of
/// the NPU's pipelines.
constexpr double kBytesReadPerCycle = 8;
constexpr double kCyclesPerCall = 2000;

/// The range holds every published time, and the error on one that is left out of the fit.
constexpr TimeEstimate fitted_time(double cycles) { return time_of(cycles, 0.75, 1.25); }
constexpr TimeEstimate guessed_time(double cycles) { return time_of(cycles, 0.5, 4); }

double bytes_read(const litert::Model& model, const litert::Model::Operator& op) {
  const auto elements = [&](int tensor) {
    return static_cast<double>(element_count(model.tensors[tensor].shape));
  };
  if (op.code == litert::Code::slice) return elements(op.output);
  double bytes = 0;
  for (const int input : op.inputs) bytes += elements(input);
  return bytes;
}

}  // namespace

bool is_measured(litert::Code code) {
  using enum litert::Code;
  return code == conv_2d || code == depthwise_conv_2d || code == fully_connected || code == average_pool_2d ||
         code == max_pool_2d;
}

std::vector<TimeEstimate> operator_times(const litert::Model& model) {
  const std::vector<Work> works = operator_work(model);
  std::vector<TimeEstimate> times(works.size());
  for (size_t i = 0; i < works.size(); ++i) {
    if (works[i].writes == 0) continue;
    const litert::Model::Operator& op = model.operators[i];
    const TimeEstimate work = (is_measured(op.code) ? fitted_time : guessed_time)(works[i].cycles());
    const TimeEstimate least =
        guessed_time(std::max(kCyclesPerOperator, bytes_read(model, op) / kBytesReadPerCycle));
    times[i] = {std::max(work.seconds, least.seconds), std::max(work.low_seconds, least.low_seconds),
                std::max(work.high_seconds, least.high_seconds)};
  }
  return times;
}

TimeEstimate npu_time(const std::vector<TimeEstimate>& operators) {
  return std::accumulate(operators.begin(), operators.end(), guessed_time(kCyclesPerCall));
}

}  // namespace neutrond::cost
