#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "common/formats/payload/facts.h"
#include "compiler/target/target.h"

namespace neutrond {

/// Who transposes between a program's NCHW tensors and the NPU's NHWC ones.
enum class LayoutConversion { npu, cpu };

/// The settings that reach NXP's converter. They are part of a partition's cache key.
struct ConverterOptions {
  bool fetch_constants_to_sram = false;
  bool dump_kernel_selection_code = false;
  bool use_profiling = false;
};

/// The RAM that a program may take. The compiler runs layers in bands to stay within it.
struct RamBudget {
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

  int64_t total = kNone;  // Of both pools.
  int64_t method_pool = kNone;
  int64_t temp_pool = kNone;

  // These two answer a converter that needs more than the estimate.
  int64_t estimated_temp_pool = kNone;  // A lower aim for the estimate. Missing it is no failure.
  bool separate_calls = false;          // A delegate call for each band, which no converter can reorder.

  bool is_set() const { return std::min({total, method_pool, temp_pool}) != kNone; }
  int64_t temp_pool_beside(int64_t arena_bytes) const { return std::min(temp_pool, total - arena_bytes); }
  /// By how much two pools are too large. They fit if that is not positive.
  int64_t excess(int64_t arena_bytes, int64_t temp_bytes) const {
    return std::max({arena_bytes - method_pool, temp_bytes - temp_pool, arena_bytes + temp_bytes - total});
  }
};

struct Options {
  std::string target{kDefaultChip};
  /// The SDK whose rules apply. Without one, the newest rules do.
  std::optional<Version> sdk;
  /// Whether NXP's converter gets the LiteRT models. Otherwise LiteRT runs them, on a host.
  bool for_board = false;

  /// The firmware's ExecuTorch release. Without one, the program may call the kernels of the newest.
  std::optional<Version> executorch;
  /// Kernels that the firmware adds to that release's: "aten::sort.values", "sort.values" or "sort".
  std::vector<std::string> extra_kernels;
  /// Changes and refuses no CPU call, and reports those that would go wrong. Only for an analysis.
  bool keep_cpu_calls = false;

  /// Operators to keep on the CPU, matched exactly: "aten::add" or "add".
  std::vector<std::string> excluded_operators;
  /// Nodes to keep on the CPU, by the name that the report gives them: "NODE" or "METHOD/NODE".
  std::vector<std::string> excluded_nodes;
  /// Whether to use rewrites that ExecuTorch's own backend does not.
  bool rewrites = true;

  bool int8_inputs = false;
  bool int8_outputs = false;
  /// Gives rank-4 inputs or outputs the channels-last dim order. Their logical shapes stay.
  bool channels_last_inputs = false;
  bool channels_last_outputs = false;
  LayoutConversion layout_conversion = LayoutConversion::npu;

  ConverterOptions converter;
  RamBudget ram;
};

/// A node that the converter refused, and that the next plan must leave on the CPU.
struct RefusedNode {
  std::string method;
  std::string node;
  std::string why;
};

}  // namespace neutrond
