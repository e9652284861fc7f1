#pragma once

#include <variant>
#include <vector>

#include "common/formats/payload/neutron_graph.h"
#include "common/formats/tflite/litert_file.h"

namespace neutrond {

/// The converter made one sound NeutronGraph of the whole model.
struct Accepted {
  NeutronGraph graph;
  /// For each of the NPU's operands, the port of the original model that it is.
  std::vector<int> input_ports;
  std::vector<int> output_ports;
};

/// The converter left operators outside its NeutronGraphs.
struct Refused {
  std::vector<int> operators;  // Indices into the original model's, ascending; never empty.
};

/// Compares the converter's output with the model that it was given. An error says why the output is
/// unusable, in a clause that may quote the converter's own text.
Result<std::variant<Accepted, Refused>> judge_conversion(const Bytes& original, const Bytes& converted);

}  // namespace neutrond
