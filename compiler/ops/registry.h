#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/ops/context.h"

namespace neutrond::ops {

/// How neutrond's quantizer treats an operator. Python's `Kind` explains each.
enum class Scheme { none, weighted, free, fixed, average, selection, movement };

/// What is known of an operator's result before it is lowered.
struct ResultFacts {
  bool selects = false;                      // Every element is one of the first operand's, or zero.
  std::optional<Quantization> fixed_output;  // The NPU's operator dictates the parameters.
  Range bounds;
};

/// One form of an edge operator. docs/operators.md and the quantizer's table are generated from these rows.
struct Operator {
  Schema schema;  // One without arguments leaves them to movement_of().
  /// Checks the node's rules and builds its result, with the parameters that the context asks for.
  TensorId (*lower)(Context&);
  std::string_view becomes;
  Scheme scheme = Scheme::none;
  std::string_view traced_as;  // The names that the quantizer sees before to_edge, if they are others.
  std::vector<const Rule*> rules;
  std::vector<const Rewrite*> rewrites;
  ResultFacts result;
};

/// The operators of one source file.
struct Family {
  std::string_view title;
  std::vector<Operator> operators;
};

Family activation_family();
Family arithmetic_family();
Family clamp_family();
Family convolution_family();
Family matrix_family();
Family movement_family();
Family norm_family();
Family padding_family();
Family piecewise_family();
Family pooling_family();
Family prelu_family();
Family reduction_family();
Family resize_family();
Family softmax_family();
Family swish_family();

std::span<const Family> families();
/// Those that any operator may meet.
std::vector<const Rule*> shared_rules();
std::vector<const Rewrite*> shared_rewrites();
/// Those that neutrond's quantizer makes, because they need data. The nodes that it leaves have rows.
std::vector<const Rewrite*> quantizer_rewrites();

/// The row that fits the node's operator and arguments, if there is one.
const Operator* find_operator(const Graph& graph, const Node& node);
bool is_known_operator(const std::string& op);

}  // namespace neutrond::ops
