#pragma once

#include <vector>

#include "compiler/npu/litert/model.h"
#include "compiler/report.h"

// The time that a program takes on the i.MX RT700. docs/time.md says what each figure rests on.
namespace neutrond::cost {

/// Of the NPU, and of the Cortex-M33 beside it.
inline constexpr double kClockHz = 324e6;

/// The least that an operator of the NPU takes, however little it does. No figure is published.
inline constexpr double kCyclesPerOperator = 1000;

constexpr TimeEstimate time_of(double cycles, double low_factor, double high_factor) {
  const double seconds = cycles / kClockHz;
  return {seconds, seconds * low_factor, seconds * high_factor};
}

/// Whether such operators do a real part of the work in the models whose times NXP has published.
bool is_measured(litert::Code code);

/// One for each operator. Those that the converter folds away take none.
std::vector<TimeEstimate> operator_times(const litert::Model& model);

/// A model's operators together, with the call that starts them.
TimeEstimate npu_time(const std::vector<TimeEstimate>& operators);

/// What the runtime spends on the CPU to transpose the model's ports.
TimeEstimate transposition_time(const litert::Model& model);

/// Of a node that calls one of ExecuTorch's portable kernels.
TimeEstimate kernel_time(const Graph& graph, const Node& node);

}  // namespace neutrond::cost
