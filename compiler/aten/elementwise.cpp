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
  if (!e.number("other")) return as_itself(e);
  return e.finish(fmt::format("{}.Scalar_out", plain_name(e.node)), e.node.arguments);
}

/// clamp(x + 3, 0, 6)
ValueId shifted_relu6(Expansion& e) {
  const ValueId shifted = e.step("add.Scalar_out", {e.input(), 3.0, int64_t{1}}, e.input_shape());
  return e.step("clamp.out", {shifted, 0.0, 6.0}, e.input_shape());
}

bool as_hard_sigmoid(Expansion& e) { return e.finish("div.Scalar_out", {shifted_relu6(e), 6.0}); }

bool as_hard_swish(Expansion& e) {
  const ValueId factor = shifted_relu6(e);
  return e.finish("div.Scalar_out", {e.step("mul.out", {e.input(), factor}, e.input_shape()), 6.0});
}

bool as_silu(Expansion& e) {
  return e.finish("mul.out", {e.input(), e.step("sigmoid.out", {e.input()}, e.input_shape())});
}

bool as_prelu(Expansion& e) {
  const Shape shape = e.input_shape();
  Shape along_channels(shape.size(), 1);
  if (shape.size() > 1) along_channels[1] = element_count(e.shape("weight"));
  const ValueId slopes = e.view(e.tensor("weight"), along_channels);
  const ValueId is_positive = e.value(shape, DType::boolean);
  e.call("gt.Scalar_out", {e.input(), int64_t{0}}, {is_positive});
  return e.finish("where.self_out", {is_positive, e.input(), e.step("mul.out", {slopes, e.input()}, shape)});
}

bool as_softmax(Expansion& e) {
  return e.keeps_type() &&
         e.finish(fmt::format("_{}.out", plain_name(e.node)), {e.input(), e.argument("dim"), false});
}

bool as_total(Expansion& e, std::string_view kernel) {
  const Axes axes = identity_order(e.input_shape().size());
  return e.finish(kernel, {e.input(), IntList(axes.begin(), axes.end()), false, e.argument("dtype")});
}

template <int64_t value>
bool as_filled(Expansion& e) {
  return e.finish("full.out", {e.result_shape(), value});
}

}  // namespace

std::vector<Decomposition> elementwise_decompositions() {
  return {
      {"add|sub(Tensor self, Operand other, Scalar alpha)", as_arithmetic},
      {"rsub(Tensor self, Scalar other, Scalar alpha)", as_arithmetic},
      {"mul|div(Tensor self, Operand other)", as_arithmetic},
      {"relu|sigmoid|tanh|abs|neg|exp(Tensor self)", as_itself},
      {"leaky_relu(Tensor self, Scalar negative_slope)", as_itself},
      {"hardtanh(Tensor self, Scalar min, Scalar max)", as_itself},
      {"clamp|clip(Tensor self, Scalar? min, Scalar? max)",
       [](Expansion& e) { return e.finish("clamp.out", e.node.arguments); }},
      {"clamp_min(Tensor self, Scalar min)",
       [](Expansion& e) { return e.finish("clamp.out", {e.input(), e.argument("min"), None{}}); }},
      {"clamp_max(Tensor self, Scalar max)",
       [](Expansion& e) { return e.finish("clamp.out", {e.input(), None{}, e.argument("max")}); }},
      {"relu6(Tensor self)", [](Expansion& e) { return e.finish("hardtanh.out", {e.input(), 0.0, 6.0}); }},
      {"square(Tensor self)", [](Expansion& e) { return e.finish("mul.out", {e.input(), e.input()}); }},
      {"hardsigmoid(Tensor self)", as_hard_sigmoid},
      {"hardswish(Tensor self)", as_hard_swish},
      {"silu(Tensor self)", as_silu},
      {"prelu(Tensor self, Tensor weight)", as_prelu},
      {"softmax|log_softmax(Tensor self, int dim, int? dtype)", as_softmax},
      {"mean(Tensor self, int? dtype)", [](Expansion& e) { return as_total(e, "mean.out"); }},
      {"sum(Tensor self, int? dtype)", [](Expansion& e) { return as_total(e, "sum.IntList_out"); }},
      {"zeros(int[] size, any dtype, any layout, any device, any pin_memory)", as_filled<0>},
      {"ones(int[] size, any dtype, any layout, any device, any pin_memory)", as_filled<1>},
      {"new_zeros(Tensor self, int[] size, any dtype, any layout, any device, any pin_memory)", as_filled<0>},
      {"new_ones(Tensor self, int[] size, any dtype, any layout, any device, any pin_memory)", as_filled<1>},
  };
}

}  // namespace neutrond::aten
