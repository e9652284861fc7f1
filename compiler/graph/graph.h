#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/tensor_type.h"
#include "compiler/graph/array.h"

namespace neutrond {

/// An index into Graph::values.
enum class ValueId : int32_t {};
constexpr size_t index_of(ValueId id) { return static_cast<size_t>(id); }

/// A tensor. It is a graph input, a constant, a piece of state, or the output of exactly one node.
struct Value {
  TensorType type;
  /// Set for a constant. Its shape is `type.shape`; a writer stores it in `type.dim_order`.
  std::optional<Array> constant;
  /// A mutable buffer: it keeps its bytes from one call of the method to the next.
  bool is_state = false;
  /// What state holds before the first call, if the program says.
  std::optional<Array> initial_state;
  /// The name by which a runtime finds a buffer, if it has one.
  std::string qualified_name;
  /// A graph input or output whose memory the caller supplies, outside the planned arenas.
  bool caller_allocated = false;
};

using None = std::monostate;
using IntList = PerAxis<int64_t>;  // Nearly all are sizes, strides or axes.
using DoubleList = std::vector<double>;
using BoolList = std::vector<bool>;
using TensorList = absl::InlinedVector<ValueId, 4>;
using OptionalTensorList = std::vector<std::optional<ValueId>>;
using Argument = std::variant<None, bool, int64_t, double, std::string, IntList, DoubleList, BoolList,
                              ValueId, TensorList, OptionalTensorList>;

struct SourceFrame {
  std::string file;
  int32_t line = 0;
  std::string function;
  std::string text;
};

struct CompileSpec {
  std::string key;
  std::string value;
};

/// What a delegate call runs: one of our partitions, or another backend's, which passes through.
struct Delegate {
  std::string backend;
  Bytes payload;
  std::vector<CompileSpec> compile_specs;
  /// Sizes of the scratch buffers that the runtime plans for the call.
  std::vector<int64_t> scratch_bytes;
};

/// A kernel call or a delegate call. Operators are plain names, so an unknown one is simply a CPU call.
struct Node {
  /// Unique in its graph. Reports and exclusions use it. A node that a pass derives keeps the name of
  /// the node it came from, so after passes names may repeat.
  std::string name;
  std::string op;        // "aten::add"; empty for a delegate call.
  std::string overload;  // Of the out-variant kernel: "out".
  /// The schema's arguments in order, with defaults filled in and without the out tensors.
  std::vector<Argument> arguments;
  TensorList outputs;
  /// The kernel takes its outputs as one list, as split does.
  bool outputs_are_list = false;
  /// The tensor that the node overwrites, as `aten::copy_` does. Its one output is that tensor's
  /// storage afterwards. Such a node is never dropped, and nothing moves across it.
  std::optional<ValueId> overwrites;
  std::shared_ptr<const Delegate> delegate;
  /// The innermost frame comes last. Null if the program has no source lines.
  std::shared_ptr<const std::vector<SourceFrame>> source;
};

/// State that the caller keeps: after each call it copies an output into an input. Both are positions.
struct Feedback {
  int input = 0;
  int output = 0;
};

/// What a caller knows of a method beside its types.
struct Interface {
  /// Each list is empty, or has a name for every position.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::vector<Feedback> feedback;  // Each joins two tensors of one shape.
};

/// One method of a program, in SSA form. Nodes are in execution order.
struct Graph {
  std::string name = "forward";
  std::vector<Value> values;  // Passes may leave unused ones behind.
  std::vector<Node> nodes;
  std::vector<Argument> inputs;  // Tensors, or the constants that the method was traced with.
  std::vector<Argument> outputs;
  /// The pytree specs that ExecuTorch's Python bindings use.
  std::string input_spec;
  std::string output_spec;
  Interface interface;

  const Value& operator[](ValueId id) const { return values[index_of(id)]; }
  Value& operator[](ValueId id) { return values[index_of(id)]; }
  const TensorType& type(ValueId id) const { return (*this)[id].type; }

  /// Invalidates references to values.
  ValueId add_value(TensorType type);
  ValueId add_constant(Array data);
};

/// A blob that another backend's delegates look up by key.
struct NamedData {
  std::string key;
  Bytes data;
};

struct Program {
  std::vector<Graph> methods;
  std::vector<NamedData> named_data;
};

/// Calls `visit` with each tensor in an argument; by reference, if the argument is mutable.
template <typename SomeArgument, typename Visit>
void for_each_tensor(SomeArgument& argument, Visit visit) {
  if (auto* tensor = std::get_if<ValueId>(&argument)) {
    visit(*tensor);
  } else if (auto* list = std::get_if<TensorList>(&argument)) {
    for (auto& item : *list) visit(item);
  } else if (auto* optionals = std::get_if<OptionalTensorList>(&argument)) {
    for (auto& item : *optionals) {
      if (item) visit(*item);
    }
  }
}

/// The tensors in a list of arguments, in order and with repeats.
TensorList tensors_in(const std::vector<Argument>& arguments);

}  // namespace neutrond
