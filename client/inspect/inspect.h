#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/tensor_type.h"
#include "common/formats/payload/facts.h"

// Explains compiled files from their bytes alone. What a file does not say stays unset.
namespace neutrond::inspect {

struct Tensor {
  std::string name;
  std::string type;  // "int8"; empty if the file tells nothing of the tensor.
  Shape shape;
  Axes dim_order;
  std::optional<Quantization> quantization;
  int64_t element_bytes = 0;  // Known in a .pte.
};

/// An operand of the NPU, in the NPU's order.
struct Operand {
  Tensor tensor;
  /// From a payload's header: the place among the delegate call's inputs or outputs, and the format flag.
  std::optional<int> position;
  bool channels_last = false;
};

/// A delegate call, a payload, or a NeutronGraph operator.
struct Partition {
  std::string method;
  std::string backend;  // Empty for a NeutronGraph operator.
  int64_t payload_bytes = 0;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::optional<ConverterFacts> facts;        // For NXP's microcode.
  std::vector<std::string> litert_operators;  // For a reference payload.
  /// The buffers in which the runtime transposes operands on the CPU.
  int64_t transposition_bytes = 0;
  std::vector<std::pair<std::string, std::string>> compile_specs;

  /// All that ExecuTorch's runtime takes from its temp pool during the call, with alignment.
  int64_t temp_pool_bytes() const;
};

struct Method {
  std::string name;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  int64_t arena_bytes = 0;
  int64_t kernel_temp_pool_bytes = 0;  // Of the CPU kernel that needs the most.
};

enum class FileKind { program, payload, litert_model };

struct Inspection {
  FileKind kind = FileKind::program;
  int64_t file_bytes = 0;
  std::string target;           // The chip, if a LiteRT model's description names it.
  std::vector<Method> methods;  // A LiteRT model has one, and a payload none.
  std::vector<Partition> partitions;
  /// A program's kernels, sorted, or the operators that a LiteRT model has outside NeutronGraphs, in order.
  std::vector<std::string> cpu_operators;
};

/// `file` is a .pte, a delegate payload or a .tflite.
Result<Inspection> inspect(const Bytes& file);

/// For a terminal: names from the file cannot carry control characters into it.
std::string to_text(const Inspection& inspection);

/// How a file fared against a board profile.
struct BoardFit {
  std::string board;
  std::vector<std::string> mismatches;
  std::vector<std::string> unchecked;
};

std::string to_json(const Inspection& inspection, const std::optional<BoardFit>& fit = std::nullopt);

}  // namespace neutrond::inspect
