#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/litert/network.h"
#include "compiler/ops/rule.h"

namespace neutrond::ops {

class Site;

/// One form of one edge operator.
struct Lowering {
  std::string_view op;
  std::string_view signature;  // As has_signature() reads it.
  /// Checks the node's rules and builds its result, with the parameters that the site asks for.
  litert::TensorId (*lower)(Site&);
  std::string_view becomes;  // For the manual.
  /// Set if every element of the result is one of the first operand's, or zero.
  bool selects = false;
  /// Set if the NPU's operator dictates the result's parameters.
  std::optional<Quantization> fixed_output;
};

/// The operators of one source file, with the rules and rewrites that only they use.
struct Family {
  std::string_view title;
  std::vector<Lowering> lowerings;
  std::vector<const Rule*> rules;
  std::vector<const Rewrite*> rewrites;
};

Family activation_family();
Family arithmetic_family();
Family clamp_family();
Family convolution_family();
Family matrix_family();
Family movement_family();
Family padding_family();
Family pooling_family();
Family prelu_family();
Family reduction_family();
Family resize_family();

/// The first holds the rules and rewrites that all operators share.
std::span<const Family> families();

/// The lowering that fits the node's operator and arguments, if there is one.
const Lowering* find_lowering(const Graph& graph, const Node& node);
bool is_known_operator(std::string_view op);

}  // namespace neutrond::ops
