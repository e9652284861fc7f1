#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond {

/// A rule that a node breaks.
struct Reason {
  std::string rule;     // A stable id, such as "conv.window".
  std::string message;  // What the rule demands.
  std::string seen;
  std::string limit;
  std::string remedy;  // What the user could change.
};

/// A time on the board, with its range. The errors of its parts have common causes, so their ranges add up.
struct TimeEstimate {
  double seconds = 0;
  double low_seconds = 0;
  double high_seconds = 0;

  TimeEstimate operator+(const TimeEstimate& other) const {
    return {seconds + other.seconds, low_seconds + other.low_seconds, high_seconds + other.high_seconds};
  }
  TimeEstimate& operator+=(const TimeEstimate& other) { return *this = *this + other; }
};

/// Where the time of one run of a method goes. report.proto explains the fields.
struct Timing {
  TimeEstimate npu;
  TimeEstimate cpu;
  TimeEstimate conversions;
  std::vector<std::string> unmeasured_operators;
  double unmeasured_seconds = 0;
  int uncounted_calls = 0;
  double clock_hz = 0;

  TimeEstimate total() const { return npu + cpu + conversions; }
};

enum class Placement {
  npu,
  cpu,
  removed,  // It costs nothing at run time: folded into a constant, dead, idle, or a view of its input.
  other_delegate,
};

/// A node of the input program. Quantize and dequantize nodes are listed only where they requantize.
struct NodeReport {
  std::string method;
  std::string name;
  std::string op;
  Placement placement = Placement::cpu;
  std::optional<int> partition;  // An index into Report::partitions.
  /// Empty unless the node is on the CPU.
  std::vector<Reason> reasons;
  /// Ids of the rewrites used that ExecuTorch's own backend does not use. None has met NXP's converter.
  std::vector<std::string> rewrites;
  /// The listed nodes whose results it reads, as indices into Report::nodes.
  std::vector<int> predecessors;
  std::vector<TensorType> results;
  int64_t multiply_accumulates = 0;
  std::vector<SourceFrame> source;
  TimeEstimate estimated_time;
};

/// An input or output of a partition's LiteRT model.
struct Port {
  std::string name;  // Of its LiteRT tensor: unique in the model, and free of the client's names.
  Shape shape;       // As LiteRT has it.
  Quantization quantization;
  bool channels_last = false;  // The payload header's format flag.
};

struct LiteRtOperator {
  std::string name;                  // "CONV_2D"
  std::vector<std::string> nodes;    // The edge nodes that it stands for; never empty.
  std::string output;                // The name of the tensor that it writes.
  int64_t estimated_live_bytes = 0;  // Of intermediate tensors, while it runs.
  double estimated_seconds = 0;
};

struct PartitionReport {
  std::string method;
  /// In the order of the LiteRT model's ports, which is that of the delegate call's arguments.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<LiteRtOperator> operators;
  int64_t weight_bytes = 0;
  int64_t transposed_bytes = 0;  // In one run, on the NPU or by the runtime.
  /// The peak of live intermediate tensors. Only the converter knows the real scratch size.
  int64_t estimated_scratch_bytes = 0;
  /// The buffers in which the runtime transposes ports on the CPU.
  int64_t transposition_buffer_bytes = 0;
  int64_t runtime_buffer_bytes = 0;  // Those with their alignment, and the runtime's pointer tables.
  TimeEstimate estimated_time;
};

/// An input or output of the compiled program.
struct TensorReport {
  TensorType type;
  std::optional<Quantization> quantization;  // For an int8 tensor.
  std::string name;
  std::optional<int> fed_by;  // For an input that is state: an output's position.
};

/// A call of a CPU kernel or of a delegate.
struct StepReport {
  std::string node;  // Empty for a partition.
  std::optional<int> partition;
  int64_t live_bytes = 0;       // In the method's arena.
  int64_t temp_pool_bytes = 0;  // Not for a partition, whose needs the converter decides.
  std::string kernel;           // As in Report::cpu_kernels.
  /// An index into Report::nodes: its own node, or the one whose operand or result it converts.
  std::optional<int> owner;
  bool is_conversion = false;
  double estimated_seconds = 0;
};

struct MethodReport {
  std::string name;
  std::vector<TensorReport> inputs;
  std::vector<TensorReport> outputs;
  int64_t arena_bytes = 0;
  int64_t constant_bytes = 0;  // Of the constants that stay on the CPU side.
  std::vector<StepReport> steps;
  Timing estimated_time;
};

/// What was done to meet a budget for RAM. report.proto explains the fields.
struct FittingReport {
  struct Trade {
    int64_t ram_bytes = 0;
    int64_t estimated_cycles = 0;
    int64_t multiply_accumulates = 0;
  };
  struct Stretch {
    std::string method;
    std::string first_node;
    std::string last_node;
    int axis = 0;
    int bands = 0;
    int kept_overlaps = 0;
    int recomputed_overlaps = 0;
    int64_t estimated_extra_cycles = 0;
    bool repeats_layers = false;
  };
  struct Level {
    std::string method;
    std::string node;
    int64_t unfitted_bytes = 0;
    int64_t fitted_bytes = 0;
  };

  Trade unfitted;
  Trade fitted;
  std::vector<Trade> trades;
  std::vector<Stretch> stretches;
  std::vector<Level> levels;
  bool separate_calls = false;
};

/// What a plan decided, and why. Figures are exact unless their name says otherwise.
struct Report {
  std::string target;
  std::string rules;  // The SDK release whose rules applied.
  std::vector<MethodReport> methods;
  std::vector<NodeReport> nodes;
  std::vector<PartitionReport> partitions;
  /// The kernels that the firmware must link, as "aten::add.out", sorted.
  std::vector<std::string> cpu_kernels;
  std::vector<std::string> warnings;
  std::optional<FittingReport> fitting;  // Set if the program was over its budget.
};

}  // namespace neutrond
