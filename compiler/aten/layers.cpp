#include <algorithm>
#include <span>

#include "common/base/error.h"
#include "compiler/aten/expansion.h"

namespace neutrond::aten {
namespace {

/// The number of spatial axes, from a name such as "conv2d".
size_t spatial_axes(const Node& node) { return node.op.ends_with("1d") ? 1 : 2; }

/// PyTorch lets one number stand for all axes.
IntList per_axis(const Expansion& e, size_t i) {
  IntList list = ints_at(e.node, i);
  if (list.size() == 1) list.resize(spatial_axes(e.node), list[0]);
  return list;
}

Shape with_batch(Shape shape, size_t rank) {
  if (shape.size() + 1 == rank) shape.insert(shape.begin(), 1);
  return shape;
}

bool convolution(Expansion& e, ValueId x, const IntList& padding, const IntList& dilation,
                 const IntList& output_padding, bool transposed) {
  const size_t rank = spatial_axes(e.node) + 2;
  return e.finish_reshaped("convolution.out",
                           {e.view(x, with_batch(e.shape_of(x), rank)), e.argument(1), e.argument(2),
                            per_axis(e, 3), padding, dilation, transposed, output_padding, e.argument(6)},
                           with_batch(e.result_shape(), rank));
}

bool as_convolution(Expansion& e) {
  return convolution(e, e.tensor(0), per_axis(e, 4), per_axis(e, 5), IntList(spatial_axes(e.node)), false);
}

bool as_transposed_convolution(Expansion& e) {
  return convolution(e, e.tensor(0), per_axis(e, 4), per_axis(e, 7), per_axis(e, 5), true);
}

/// With padding "valid" or "same". Where "same" needs an odd amount, the extra element comes last.
bool as_named_padding(Expansion& e) {
  const size_t axes = spatial_axes(e.node);
  const IntList dilation = per_axis(e, 5);
  const Shape weights = e.shape(1);
  Shape padded = e.shape(0);
  if (dilation.size() != axes || weights.size() != axes + 2 || padded.size() <= axes) return false;
  IntList padding(axes);
  IntList extra(2 * axes);
  for (size_t i = 0; i < axes && std::get<std::string>(e.argument(4)) == "same"; ++i) {
    const int64_t total = dilation[i] * (weights[2 + i] - 1);
    if (total < 0) return false;
    padding[i] = total / 2;
    extra[2 * (axes - i) - 1] = total % 2;
    padded[padded.size() - axes + i] += total % 2;
  }
  const ValueId x =
      padded == e.shape(0) ? e.tensor(0) : e.step("constant_pad_nd.out", {e.tensor(0), extra, 0.0}, padded);
  return convolution(e, x, padding, dilation, IntList(axes), false);
}

/// Merges all axes before the last `kept`.
Shape merged(const Shape& shape, size_t kept) {
  Shape result = {element_count(std::span(shape).first(shape.size() - kept))};
  result.insert(result.end(), shape.end() - static_cast<int64_t>(kept), shape.end());
  return result;
}

bool as_linear(Expansion& e) {
  const Shape weights = e.shape(1);
  if (weights.size() != 2 || e.shape(0).empty() || e.result_shape().empty()) return false;
  const ValueId x = e.view(e.tensor(0), merged(e.shape(0), 1));
  const ValueId columns = e.step("permute_copy.out", {e.tensor(1), IntList{1, 0}}, {weights[1], weights[0]});
  const Shape rows = merged(e.result_shape(), 1);
  if (is_none_at(e.node, 2)) return e.finish_reshaped("mm.out", {x, columns}, rows);
  return e.finish_reshaped("addmm.out", {e.tensor(2), x, columns, int64_t{1}, int64_t{1}}, rows);
}

bool as_matmul(Expansion& e) {
  const Shape left = e.shape(0);
  const Shape right = e.shape(1);
  const Shape result = e.result_shape();
  if (left.size() < 2 || result.size() != left.size()) return false;
  if (right.size() == 2)
    return e.finish_reshaped("mm.out", {e.view(e.tensor(0), merged(left, 1)), e.tensor(1)},
                             merged(result, 1));
  if (left.size() != right.size() || !std::equal(left.begin(), left.end() - 2, right.begin())) return false;
  const ValueId first = e.view(e.tensor(0), merged(left, 2));
  return e.finish_reshaped("bmm.out", {first, e.view(e.tensor(1), merged(right, 2))}, merged(result, 2));
}

/// A 1-D pool is a 2-D one of height 1.
Shape as_image(const Expansion& e, Shape shape) {
  if (spatial_axes(e.node) == 1 && !shape.empty()) shape.insert(shape.end() - 1, 1);
  return shape;
}

IntList as_pair(const Expansion& e, size_t i, int64_t neutral) {
  IntList list = per_axis(e, i);
  if (list.size() == 1) list.insert(list.begin(), neutral);
  return list;
}

ValueId image(Expansion& e) { return e.view(e.tensor(0), as_image(e, e.shape(0))); }

bool as_max_pool(Expansion& e) {
  const Shape shape = as_image(e, e.result_shape());
  return e.finish_reshaped(
      "max_pool2d_with_indices.out",
      {image(e), as_pair(e, 1, 1), as_pair(e, 2, 1), as_pair(e, 3, 0), as_pair(e, 4, 1), e.argument(5)},
      shape, {e.value(shape, DType::i64)});
}

bool as_average_pool_1d(Expansion& e) {
  return e.finish_reshaped(
      "avg_pool2d.out",
      {image(e), as_pair(e, 1, 1), as_pair(e, 2, 1), as_pair(e, 3, 0), e.argument(4), e.argument(5), None{}},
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
  return !flag_at(e.node, 5) && e.finish_reshaped("_native_batch_norm_legit_no_training.out",
                                                  {e.argument(0), e.argument(1), e.argument(2), e.argument(3),
                                                   e.argument(4), e.argument(6), e.argument(7)},
                                                  e.result_shape(), {e.value({0}), e.value({0})});
}

bool as_layer_norm(Expansion& e) {
  Shape statistics = e.result_shape();
  const auto axes = std::ssize(ints_at(e.node, 1));
  if (axes > std::ssize(statistics)) return false;
  std::fill(statistics.end() - axes, statistics.end(), 1);
  return e.finish_reshaped("native_layer_norm.out", {e.node.arguments.begin(), e.node.arguments.end() - 1},
                           e.result_shape(), {e.value(statistics), e.value(statistics)});
}

bool as_pad(Expansion& e) {
  const auto& mode = std::get<std::string>(e.argument(2));
  const size_t axes = ints_at(e.node, 1).size() / 2;
  if (mode == "constant") {
    return e.finish("constant_pad_nd.out", {e.tensor(0), e.argument(1), number_at(e.node, 3).value_or(0)});
  }
  if ((mode != "reflect" && mode != "replicate") || axes < 1 || axes > 2) return false;
  return e.finish(fmt::format("{}_pad{}d.out", mode == "reflect" ? "reflection" : "replication", axes),
                  {e.tensor(0), e.argument(1)});
}

}  // namespace

std::vector<Decomposition> layer_decompositions() {
  return {
      {"conv1d", "TTtIIIi", as_convolution},
      {"conv2d", "TTtIIIi", as_convolution},
      {"conv1d", "TTtIsIi", as_named_padding},
      {"conv2d", "TTtIsIi", as_named_padding},
      {"conv_transpose1d", "TTtIIIiI", as_transposed_convolution},
      {"conv_transpose2d", "TTtIIIiI", as_transposed_convolution},
      {"linear", "TTt", as_linear},
      {"matmul", "TT", as_matmul},
      {"max_pool1d", "TIIIIb", as_max_pool},
      {"max_pool2d", "TIIIIb", as_max_pool},
      {"avg_pool1d", "TIIIbb", as_average_pool_1d},
      {"adaptive_avg_pool1d", "TI", as_adaptive_pool},
      {"adaptive_avg_pool2d", "TI", as_adaptive_pool},
      {"batch_norm", "TttTTbnnb", as_batch_norm},
      {"layer_norm", "TIttnb", as_layer_norm},
      {"pad", "TIsm", as_pad},
      {"upsample_nearest2d", "TJ_",
       [](Expansion& e) { return e.finish("upsample_nearest2d.vec_out", e.node.arguments); }},
      {"upsample_bilinear2d", "TJb_",
       [](Expansion& e) { return e.finish("upsample_bilinear2d.vec_out", e.node.arguments); }},
  };
}

}  // namespace neutrond::aten
