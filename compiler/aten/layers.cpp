#include <algorithm>
#include <span>

#include "common/base/error.h"
#include "compiler/aten/expansion.h"

namespace neutrond::aten {
namespace {

/// The number of spatial axes, from a name such as "conv2d".
size_t spatial_axes(const Node& node) { return node.op.ends_with("1d") ? 1 : 2; }

/// PyTorch lets one number stand for all axes.
IntList per_axis(const Expansion& e, std::string_view name) {
  IntList list = e.ints(name);
  if (list.size() == 1) list.resize(spatial_axes(e.node), list[0]);
  return list;
}

Shape with_batch(Shape shape, size_t rank) {
  if (shape.size() + 1 == rank) shape.insert(shape.begin(), 1);
  return shape;
}

bool convolution(Expansion& e, ValueId x, const IntList& padding) {
  const size_t rank = spatial_axes(e.node) + 2;
  const bool transposed = e.has("output_padding");
  return e.finish_reshaped(
      "convolution.out",
      {e.view(x, with_batch(e.shape_of(x), rank)), e.argument("weight"), e.argument("bias"),
       per_axis(e, "stride"), padding, per_axis(e, "dilation"), transposed,
       transposed ? per_axis(e, "output_padding") : IntList(rank - 2), e.argument("groups")},
      with_batch(e.result_shape(), rank));
}

bool as_convolution(Expansion& e) { return convolution(e, e.input(), per_axis(e, "padding")); }

/// With padding "valid" or "same". Where "same" needs an odd amount, the extra element comes last.
bool as_named_padding(Expansion& e) {
  const size_t axes = spatial_axes(e.node);
  const IntList dilation = per_axis(e, "dilation");
  const Shape weights = e.shape("weight");
  Shape padded = e.input_shape();
  if (dilation.size() != axes || weights.size() != axes + 2 || padded.size() <= axes) return false;
  IntList padding(axes);
  IntList extra(2 * axes);
  for (size_t i = 0; i < axes && e.text("padding") == "same"; ++i) {
    const int64_t total = dilation[i] * (weights[2 + i] - 1);
    if (total < 0) return false;
    padding[i] = total / 2;
    extra[2 * (axes - i) - 1] = total % 2;
    padded[padded.size() - axes + i] += total % 2;
  }
  const ValueId x =
      padded == e.input_shape() ? e.input() : e.step("constant_pad_nd.out", {e.input(), extra, 0.0}, padded);
  return convolution(e, x, padding);
}

/// Merges all axes before the last `kept`.
Shape merged(const Shape& shape, size_t kept) {
  Shape result = {element_count(std::span(shape).first(shape.size() - kept))};
  result.insert(result.end(), shape.end() - static_cast<int64_t>(kept), shape.end());
  return result;
}

bool as_linear(Expansion& e) {
  const Shape weights = e.shape("weight");
  if (weights.size() != 2 || e.input_shape().empty() || e.result_shape().empty()) return false;
  const ValueId x = e.view(e.input(), merged(e.input_shape(), 1));
  const ValueId columns =
      e.step("permute_copy.out", {e.tensor("weight"), IntList{1, 0}}, {weights[1], weights[0]});
  const Shape rows = merged(e.result_shape(), 1);
  if (e.is_none("bias")) return e.finish_reshaped("mm.out", {x, columns}, rows);
  return e.finish_reshaped("addmm.out", {e.tensor("bias"), x, columns, int64_t{1}, int64_t{1}}, rows);
}

bool as_matmul(Expansion& e) {
  const Shape left = e.input_shape();
  const Shape right = e.shape("other");
  const Shape result = e.result_shape();
  if (left.size() < 2 || result.size() != left.size()) return false;
  if (right.size() == 2)
    return e.finish_reshaped("mm.out", {e.view(e.input(), merged(left, 1)), e.tensor("other")},
                             merged(result, 1));
  if (left.size() != right.size() || !std::equal(left.begin(), left.end() - 2, right.begin())) return false;
  const ValueId first = e.view(e.input(), merged(left, 2));
  return e.finish_reshaped("bmm.out", {first, e.view(e.tensor("other"), merged(right, 2))},
                           merged(result, 2));
}

/// A 1-D pool is a 2-D one of height 1.
Shape as_image(const Expansion& e, Shape shape) {
  if (spatial_axes(e.node) == 1 && !shape.empty()) shape.insert(shape.end() - 1, 1);
  return shape;
}

IntList as_pair(const Expansion& e, std::string_view name, int64_t neutral) {
  IntList list = per_axis(e, name);
  if (list.size() == 1) list.insert(list.begin(), neutral);
  return list;
}

ValueId image(Expansion& e) { return e.view(e.input(), as_image(e, e.input_shape())); }

bool as_max_pool(Expansion& e) {
  const Shape shape = as_image(e, e.result_shape());
  return e.finish_reshaped("max_pool2d_with_indices.out",
                           {image(e), as_pair(e, "kernel_size", 1), as_pair(e, "stride", 1),
                            as_pair(e, "padding", 0), as_pair(e, "dilation", 1), e.argument("ceil_mode")},
                           shape, {e.value(shape, DType::i64)});
}

bool as_average_pool_1d(Expansion& e) {
  return e.finish_reshaped(
      "avg_pool2d.out",
      {image(e), as_pair(e, "kernel_size", 1), as_pair(e, "stride", 1), as_pair(e, "padding", 0),
       e.argument("ceil_mode"), e.argument("count_include_pad"), None{}},
      as_image(e, e.result_shape()));
}

bool as_adaptive_pool(Expansion& e) {
  const Shape shape = as_image(e, e.result_shape());
  if (shape.size() < 3) return false;
  const IntList size(shape.end() - 2, shape.end());
  if (size == IntList{1, 1})
    return e.finish_reshaped("mean.out", {image(e), IntList{-1, -2}, true, None{}}, shape);
  return e.finish_reshaped("_adaptive_avg_pool2d.out", {image(e), size}, shape);
}

bool as_batch_norm(Expansion& e) {
  return !e.flag("training") &&
         e.finish_reshaped("_native_batch_norm_legit_no_training.out",
                           {e.input(), e.argument("weight"), e.argument("bias"), e.argument("mean"),
                            e.argument("var"), e.argument("momentum"), e.argument("eps")},
                           e.result_shape(), {e.value({0}), e.value({0})});
}

bool as_layer_norm(Expansion& e) {
  Shape statistics = e.result_shape();
  const auto axes = std::ssize(e.ints("normalized_shape"));
  if (axes > std::ssize(statistics)) return false;
  std::fill(statistics.end() - axes, statistics.end(), 1);
  return e.finish_reshaped("native_layer_norm.out", {e.node.arguments.begin(), e.node.arguments.end() - 1},
                           e.result_shape(), {e.value(statistics), e.value(statistics)});
}

bool as_pad(Expansion& e) {
  const std::string& mode = e.text("mode");
  const size_t axes = e.ints("pad").size() / 2;
  if (mode == "constant") {
    return e.finish("constant_pad_nd.out", {e.input(), e.argument("pad"), e.number("value").value_or(0)});
  }
  if ((mode != "reflect" && mode != "replicate") || axes < 1 || axes > 2) return false;
  return e.finish(fmt::format("{}_pad{}d.out", mode == "reflect" ? "reflection" : "replication", axes),
                  {e.input(), e.argument("pad")});
}

bool as_resize(Expansion& e) { return e.finish(e.node.op + ".vec_out", e.node.arguments); }

}  // namespace

std::vector<Decomposition> layer_decompositions() {
  return {
      {"conv1d|conv2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] "
       "dilation, int groups)",
       as_convolution},
      {"conv1d|conv2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, str padding, int[] dilation, "
       "int groups)",
       as_named_padding},
      {"conv_transpose1d|conv_transpose2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] "
       "padding, int[] output_padding, int groups, int[] dilation)",
       as_convolution},
      {"linear(Tensor input, Tensor weight, Tensor? bias)", as_linear},
      {"matmul(Tensor self, Tensor other)", as_matmul},
      {"max_pool1d|max_pool2d(Tensor self, int[] kernel_size, int[] stride, int[] padding, int[] dilation, "
       "bool ceil_mode)",
       as_max_pool},
      {"avg_pool1d(Tensor self, int[] kernel_size, int[] stride, int[] padding, bool ceil_mode, bool "
       "count_include_pad)",
       as_average_pool_1d},
      {"adaptive_avg_pool1d|adaptive_avg_pool2d(Tensor self, int[] output_size)", as_adaptive_pool},
      {"batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor mean, Tensor var, bool training, "
       "Scalar momentum, Scalar eps, bool cudnn)",
       as_batch_norm},
      {"layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, Scalar eps, bool "
       "cudnn)",
       as_layer_norm},
      {"pad(Tensor self, int[] pad, str mode, Scalar? value)", as_pad},
      {"upsample_nearest2d(Tensor input, int[]? output_size, any scale_factors)", as_resize},
      {"upsample_bilinear2d(Tensor input, int[]? output_size, bool align_corners, any scale_factors)",
       as_resize},
  };
}

}  // namespace neutrond::aten
