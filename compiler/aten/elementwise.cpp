#include "common/base/error.h"
#include "compiler/aten/expansion.h"

namespace neutrond::aten {
namespace {

/// The operator's name without its namespace, and without the underscore of an in-place form.
std::string_view plain_name(const Node& node) {
  std::string_view name = std::string_view(node.op).substr(node.op.rfind(':') + 1);
  if (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

bool as_itself(Expansion& e) { return e.finish(fmt::format("{}.out", plain_name(e.node)), e.node.arguments); }

/// torch.export leaves a Python number where the schema has a tensor.
bool as_arithmetic(Expansion& e) {
  if (!number_at(e.node, 1)) return as_itself(e);
  return e.finish(fmt::format("{}.Scalar_out", plain_name(e.node)), e.node.arguments);
}

/// clamp(x + 3, 0, 6)
ValueId hard_gate(Expansion& e) {
  const ValueId shifted = e.step("add.Scalar_out", {e.tensor(0), 3.0, int64_t{1}}, e.shape(0));
  return e.step("clamp.out", {shifted, 0.0, 6.0}, e.shape(0));
}

bool as_hard_sigmoid(Expansion& e) { return e.finish("div.Scalar_out", {hard_gate(e), 6.0}); }

bool as_hard_swish(Expansion& e) {
  const ValueId gate = hard_gate(e);
  return e.finish("div.Scalar_out", {e.step("mul.out", {e.tensor(0), gate}, e.shape(0)), 6.0});
}

bool as_silu(Expansion& e) {
  return e.finish("mul.out", {e.tensor(0), e.step("sigmoid.out", {e.tensor(0)}, e.shape(0))});
}

bool as_prelu(Expansion& e) {
  const Shape shape = e.shape(0);
  Shape along_channels(shape.size(), 1);
  if (shape.size() > 1) along_channels[1] = element_count(e.shape(1));
  const ValueId slopes = e.view(e.tensor(1), along_channels);
  const ValueId is_positive = e.value(shape, DType::boolean);
  e.call("gt.Scalar_out", {e.tensor(0), int64_t{0}}, {is_positive});
  return e.finish("where.self_out",
                  {is_positive, e.tensor(0), e.step("mul.out", {slopes, e.tensor(0)}, shape)});
}

bool as_softmax(Expansion& e) {
  return e.keeps_type() &&
         e.finish(fmt::format("_{}.out", plain_name(e.node)), {e.tensor(0), e.argument(1), false});
}

bool as_total(Expansion& e, std::string_view kernel) {
  const Axes axes = identity_order(e.shape(0).size());
  return e.finish(kernel, {e.tensor(0), IntList(axes.begin(), axes.end()), false, e.argument(1)});
}

bool filled(Expansion& e, const Argument& value) { return e.finish("full.out", {e.result_shape(), value}); }
bool as_zeros(Expansion& e) { return filled(e, int64_t{0}); }
bool as_ones(Expansion& e) { return filled(e, int64_t{1}); }

}  // namespace

std::vector<Decomposition> elementwise_decompositions() {
  return {
      {"add", "Txn", as_arithmetic},
      {"sub", "Txn", as_arithmetic},
      {"rsub", "Tnn", as_arithmetic},
      {"mul", "Tx", as_arithmetic},
      {"div", "Tx", as_arithmetic},
      {"relu", "T", as_itself},
      {"sigmoid", "T", as_itself},
      {"tanh", "T", as_itself},
      {"abs", "T", as_itself},
      {"neg", "T", as_itself},
      {"exp", "T", as_itself},
      {"leaky_relu", "Tn", as_itself},
      {"hardtanh", "Tnn", as_itself},
      {"clamp", "Tmm", as_itself},
      {"clip", "Tmm", [](Expansion& e) { return e.finish("clamp.out", e.node.arguments); }},
      {"clamp_min", "Tn",
       [](Expansion& e) { return e.finish("clamp.out", {e.tensor(0), e.argument(1), None{}}); }},
      {"clamp_max", "Tn",
       [](Expansion& e) { return e.finish("clamp.out", {e.tensor(0), None{}, e.argument(1)}); }},
      {"relu6", "T", [](Expansion& e) { return e.finish("hardtanh.out", {e.tensor(0), 0.0, 6.0}); }},
      {"square", "T", [](Expansion& e) { return e.finish("mul.out", {e.tensor(0), e.tensor(0)}); }},
      {"hardsigmoid", "T", as_hard_sigmoid},
      {"hardswish", "T", as_hard_swish},
      {"silu", "T", as_silu},
      {"prelu", "TT", as_prelu},
      {"softmax", "Tij", as_softmax},
      {"log_softmax", "Tij", as_softmax},
      {"mean", "Tj", [](Expansion& e) { return as_total(e, "mean.out"); }},
      {"sum", "Tj", [](Expansion& e) { return as_total(e, "sum.IntList_out"); }},
      {"zeros", "I____", as_zeros},
      {"ones", "I____", as_ones},
      {"new_zeros", "TI____", as_zeros},
      {"new_ones", "TI____", as_ones},
  };
}

}  // namespace neutrond::aten
