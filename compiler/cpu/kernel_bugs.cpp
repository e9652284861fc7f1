#include "compiler/cpu/kernel_bugs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/graph/uses.h"

namespace neutrond::cpu {
namespace {

const TensorType& operand(const Graph& graph, const Call& call) { return graph.type(call.input()); }
const TensorType& result(const Graph& graph, const Call& call) { return graph.type(call.node.outputs[0]); }

bool with_argument(Substitution& s, std::string_view name, Argument value) {
  std::vector<Argument> arguments = s.node.arguments;
  arguments[s.position_of(name)] = std::move(value);
  return s.repeat_with(std::move(arguments));
}

bool picks_other_pixels(const Graph& graph, const Call& call) {
  const TensorType& image = operand(graph, call);
  const Shape& resized = result(graph, call).shape;
  if (image.rank() != 4 || resized.size() != 4 || image.elements() == 0 ||
      std::max(resized[2], resized[3]) > kMostPositions)
    return false;
  return std::ranges::any_of(std::array{2, 3}, [&](int axis) {
    // ExecuTorch's kernel always goes by a factor, and rounds its reciprocal.
    const double given = given_factor(call, axis - 2);
    const double factor = given > 0 ? given : 1.0 * resized[axis] / image.shape[axis];
    return nearest_sources(image.shape[axis], resized[axis], factor) != nearest_sources(graph, call, axis);
  });
}

bool pick_pixels(Substitution& s) {
  ValueId x = s.input();
  for (const int axis : {2, 3}) x = s.pick(x, axis, nearest_sources(s.graph(), s, axis));
  return s.give(x);
}

bool smooths_otherwise(const Graph& graph, const Call& call) {
  const Shape& from = operand(graph, call).shape;
  const Shape& to = result(graph, call).shape;
  return !is_floating(result(graph, call).dtype) ||
         (from.size() == 4 && to.size() == 4 && to[3] == 1 && to[2] != from[2] && to[2] > 1);
}

bool has_integer_result(const Graph& graph, const Call& call) {
  return !is_floating(result(graph, call).dtype) && result(graph, call).dtype != DType::u8;
}

/// PyTorch's remainder has the divisor's sign, and C's the dividend's.
bool floored_remainder(Substitution& s) {
  const DType dtype = s.dtype_of(s.node.outputs[0]);
  if (!Array::is_numeric(dtype)) return false;
  const auto as_tensor = [&](std::string_view name) {
    const auto* whole = std::get_if<int64_t>(&s.argument(name));
    if (whole) return s.cast(s.graph().add_constant(Array::of(DType::i64, {}, std::vector{*whole})), dtype);
    const std::optional<double> other = s.number(name);
    return other ? s.constant(*other, dtype) : s.cast(s.tensor(name), dtype);
  };
  const ValueId divisor = as_tensor("other");
  const ValueId rest = s.each("fmod.Tensor_out", {as_tensor("self"), divisor});
  const auto sign = [&](ValueId id) { return s.each("sign.out", {id}); };
  const ValueId is_opposite =
      s.test("lt.Scalar_out", {s.each("mul.out", {sign(rest), sign(divisor)}), int64_t{0}});
  return s.give(s.choose(is_opposite, s.each("add.out", {rest, divisor, int64_t{1}}), rest));
}

bool crops(const Graph& /*graph*/, const Call& call) {
  return std::ranges::any_of(call.ints("pad"), [](int64_t amount) { return amount < 0; });
}

bool crop_then_pad(Substitution& s) {
  IntList amounts = s.ints("pad");
  ValueId x = s.input();
  const int rank = s.type_of(x).rank();
  if (amounts.size() % 2 != 0 || std::ssize(amounts) / 2 > rank) return false;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = rank - 1 - static_cast<int>(i / 2);
    const int64_t start = -std::min<int64_t>(amounts[i], 0);
    const int64_t end = s.shape_of(x)[axis] + std::min<int64_t>(amounts[i + 1], 0);
    if (end < start) return false;
    x = s.slice(x, axis, start, end);
  }
  for (int64_t& amount : amounts) amount = std::max<int64_t>(amount, 0);
  if (s.type_of(x).elements() == 0) return s.finish("full.out", {s.result_shape(), s.argument("value")});
  return s.shape_of(x) == s.result_shape() ? s.give(x) : s.repeat_with({x, amounts, s.argument("value")});
}

bool is_volume(const Graph& graph, const Call& call) { return operand(graph, call).rank() == 5; }

/// Sums a 2-D convolution for each plane of the filter, with the result's depth in the batch.
bool convolve_by_planes(Substitution& s) {
  const Shape from = s.input_shape();
  const Shape filter = s.shape("weight");
  const Shape to = s.result_shape();
  const IntList stride = s.ints("stride");
  const IntList padding = s.ints("padding");
  const IntList dilation = s.ints("dilation");
  constexpr int64_t kMostPlanes = 64;
  if (s.flag("transposed") || filter.size() != 5 || to.size() != 5 || stride.size() != 3 ||
      padding.size() != 3 || dilation.size() != 3 || filter[2] < 1 || filter[2] > kMostPlanes ||
      to[2] > kMostPositions || padding[0] < 0) {
    return false;
  }
  Shape padded = {from[0], from[2], from[1], from[3], from[4]};
  ValueId x = s.compute("permute_copy.out", {s.input(), IntList{0, 2, 1, 3, 4}}, padded);
  padded[1] += 2 * padding[0];
  if (padding[0] > 0)
    x = s.compute("constant_pad_nd.out", {x, IntList{0, 0, 0, 0, 0, 0, padding[0], padding[0]}, int64_t{0}},
                  padded);

  const auto flat = [](const IntList& list) { return IntList{list[1], list[2]}; };
  std::optional<ValueId> sum;
  for (int64_t plane = 0; plane < filter[2]; ++plane) {
    std::vector<int64_t> depths(to[2]);
    for (int64_t i = 0; i < to[2]; ++i) depths[i] = i * stride[0] + plane * dilation[0];
    const ValueId images = s.reshape(s.pick(x, 1, depths), {from[0] * to[2], from[1], from[3], from[4]});
    const ValueId weights = s.reshape(s.slice(s.tensor("weight"), 2, plane, plane + 1),
                                      {filter[0], filter[1], filter[3], filter[4]});
    const ValueId part =
        s.compute("convolution.out",
                  {images, weights, sum ? Argument() : s.argument("bias"), flat(stride), flat(padding),
                   flat(dilation), false, IntList{0, 0}, s.argument("groups")},
                  {from[0] * to[2], to[1], to[3], to[4]});
    sum = sum ? s.each("add.out", {*sum, part, int64_t{1}}) : part;
  }
  return s.finish("permute_copy.out",
                  {s.reshape(*sum, {to[0], to[2], to[1], to[3], to[4]}), IntList{0, 2, 1, 3, 4}});
}

bool has_narrow_index(const Graph& graph, const Call& call) {
  return graph.type(call.tensor("index")).dtype != DType::i64;
}
bool widen_index(Substitution& s) { return with_argument(s, "index", s.cast(s.tensor("index"), DType::i64)); }

bool is_of_a_scalar(const Graph& graph, const Call& call) { return operand(graph, call).rank() == 0; }
bool pass_on(Substitution& s) { return s.give(s.input()); }

bool is_non_blocking(const Graph& /*graph*/, const Call& call) { return call.flag("non_blocking"); }
bool block(Substitution& s) { return with_argument(s, "non_blocking", false); }

/// The result's own dim order says all that the argument does.
bool names_memory_format(const Graph& /*graph*/, const Call& call) {
  return call.number("memory_format").value_or(0) > (call.node.op == "aten::full_like" ? 1 : 0);
}
bool drop_memory_format(Substitution& s) { return with_argument(s, "memory_format", None{}); }

/// From the argument `first` on.
template <size_t first>
bool mixes_types(const Graph& graph, const Call& call) {
  const std::vector<Argument> operands(call.node.arguments.begin() + first, call.node.arguments.end());
  return std::ranges::any_of(tensors_in(operands),
                             [&](ValueId id) { return graph.type(id).dtype != result(graph, call).dtype; });
}

template <size_t first>
bool cast_operands(Substitution& s) {
  std::vector<Argument> arguments = s.node.arguments;
  for (size_t i = first; i < arguments.size(); ++i)
    for_each_tensor(arguments[i], [&](ValueId& id) { id = s.cast(id, s.dtype_of(s.node.outputs[0])); });
  return s.repeat_with(std::move(arguments));
}

bool adds_a_multiple_to_one_element(const Graph& graph, const Call& call) {
  const TensorType& other = graph.type(call.tensor("other"));
  return call.number("alpha") != 1 && operand(graph, call).elements() == 1 && other.elements() > 1 &&
         other.dtype == result(graph, call).dtype && other.dtype != DType::boolean;
}
bool multiply_first(Substitution& s) {
  return s.repeat_with(
      {s.input(), s.each("mul.Scalar_out", {s.tensor("other"), s.argument("alpha")}), int64_t{1}});
}

bool has_bound_below_bytes(const Graph& graph, const Call& call) {
  return result(graph, call).dtype == DType::u8 && call.number("min") < 0;
}

bool counts_from_the_end(const Graph& /*graph*/, const Call& call) { return call.integer("dim") < 0; }
bool count_from_the_start(Substitution& s) {
  const std::optional<int> axis = axis_in(s.integer("dim"), std::ssize(s.input_shape()));
  return axis && with_argument(s, "dim", int64_t{*axis});
}

bool counts_in_truths(const Graph& /*graph*/, const Call& call) {
  return std::ranges::any_of(call.node.arguments,
                             [](const Argument& bound) { return std::holds_alternative<bool>(bound); });
}

bool always(const Graph& /*graph*/, const Call& /*call*/) { return true; }

constexpr Version k16{1, 6, 0};
constexpr std::string_view kRefusesType = "refuses these element types";

constexpr KernelBug kKernelBugs[] = {
    {"upsample_nearest2d(Tensor input, int[]? output_size, any scale_factors)", picks_other_pixels,
     "picks other pixels than PyTorch at this scale", pick_pixels},
    {"_upsample_bilinear2d_aa|_upsample_bicubic2d_aa(Tensor self, any size, any corners, any h, any w)",
     smooths_otherwise, "smooths this image otherwise than PyTorch"},
    {"remainder(Operand self, Operand other)", has_integer_result, "gives integers the dividend's sign",
     floored_remainder},
    {"max_pool2d_with_indices(Tensor self, int[] kernel_size, int[] stride, int[] padding, int[] dilation, "
     "bool ceil_mode)",
     has_empty_window, "writes nothing for a window that holds only padding"},
    {"constant_pad_nd(Tensor self, int[] pad, Scalar value)", crops, "refuses a negative padding",
     crop_then_pad, k16},
    {kConvolution, is_volume, "refuses three spatial axes", convolve_by_planes, k16},
    {"narrow_copy(Tensor self, int dim, int start, int length)", counts_from_the_end,
     "aborts on a negative axis", count_from_the_start, k16},
    {"max_pool2d_with_indices_backward", always, "adds to whatever its result's memory held", nullptr, k16},
    {"arange(any start, any end, any step)", counts_in_truths, "refuses a bool for a number", nullptr, k16},
    {"gather|scatter|scatter_add(Tensor self, int dim, Tensor index, any other)", has_narrow_index,
     kRefusesType, widen_index},
    {"add|sub(Tensor self, Scalar other, Scalar alpha)", mixes_types<0>, kRefusesType, cast_operands<0>},
    {"add(Tensor self, Tensor other, Scalar alpha)", adds_a_multiple_to_one_element,
     "applies alpha to the wrong operand in its optimized version", multiply_first},
    {"where(Tensor condition, Tensor self, Tensor other)", mixes_types<1>, kRefusesType, cast_operands<1>},
    {"hardtanh(Tensor self, Scalar min, Scalar max)", has_bound_below_bytes,
     "refuses a negative bound for unsigned bytes"},
    {"_conj_physical(Tensor self)", always, "takes only complex numbers", pass_on},
    {"cumsum(Tensor self, int dim, int? dtype)", is_of_a_scalar, "refuses a tensor with no axes", pass_on},
    {"unfold_copy(Tensor self, int dim, int size, int step)", is_of_a_scalar,
     "aborts on a tensor with no axes", pass_on},
    {"copy(Tensor self, Tensor src, bool non_blocking)", is_non_blocking, "refuses non_blocking", block},
    {"_to_copy|dim_order_ops::_to_dim_order_copy(Tensor self, bool non_blocking, any format)",
     is_non_blocking, "refuses non_blocking", block},
    {"_to_copy|full_like(Tensor self, any other, int? memory_format)", names_memory_format,
     "refuses a memory format", drop_memory_format},
    {"clone(Tensor self, int? memory_format)", names_memory_format, "refuses a memory format",
     drop_memory_format},
};

bool computes_nothing(const Graph& graph, const Node& node) {
  return is_pure(node) && !tensors_in(node.arguments).empty() &&
         std::ranges::all_of(node.outputs, [&](ValueId id) { return graph.type(id).elements() == 0; });
}

bool fill_nothing(Substitution& s) {
  for (const ValueId id : s.node.outputs) s.call("full.out", {s.shape_of(id), int64_t{0}}, {id});
  return true;
}

constexpr KernelBug kEmptyResult{.what = "may abort on an empty tensor", .substitute = fill_nothing};

}  // namespace

const KernelBug* find_kernel_bug(const Graph& graph, const Node& node, Version executorch) {
  if (node.outputs.empty()) return nullptr;
  if (computes_nothing(graph, node)) return &kEmptyResult;
  const auto* found = std::ranges::find_if(kKernelBugs, [&](const KernelBug& bug) {
    return match(node, bug.schema) && (!bug.fixed_in || executorch < *bug.fixed_in) &&
           bug.applies(graph, {node, bug.schema});
  });
  return found == std::end(kKernelBugs) ? nullptr : found;
}

}  // namespace neutrond::cpu
