// Sorting, selecting and scanning along an axis. Only the values of `topk` are used: its indices put equal
// elements in no fixed order, and dequantized tensors are full of them.

#include <algorithm>
#include <span>

#include "compiler/cpu/substitution.h"

namespace neutrond::cpu {
namespace {

/// A sort's indices come from comparing every pair along the axis.
constexpr int64_t kMostComparisons = int64_t{1} << 24;

/// The operand as [outer, length, inner], where the middle axis is the one that the node works along.
struct Lines {
  ValueId x;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  Shape shape(int64_t middle) const { return {outer, middle, inner}; }
};

/// With no `dim`, the whole tensor is one line.
std::optional<Lines> lines_of(Substitution& s) {
  Shape shape = s.input_shape();
  if (shape.empty() || !s.has("dim")) shape = {element_count(shape)};
  const std::optional<int> axis = axis_in(s.has("dim") ? s.integer("dim") : 0, std::ssize(shape));
  if (!axis || element_count(shape) == 0) return std::nullopt;
  Lines lines{.outer = element_count(std::span(shape).first(*axis)),
              .length = shape[*axis],
              .inner = element_count(std::span(shape).subspan(*axis + 1))};
  lines.x = s.reshape(s.input(), lines.shape(lines.length));
  return lines;
}

/// NaN counts as the largest, as it does in PyTorch's sort.
ValueId first_in_order(Substitution& s, const Lines& lines, int64_t count, bool descending) {
  const ValueId x = s.dtype_of(lines.x) == DType::boolean ? s.cast(lines.x, DType::u8) : lines.x;
  const ValueId values = s.value(lines.shape(count), s.dtype_of(x));
  s.call("topk.values", {x, count, int64_t{1}, descending, true},
         {values, s.value(lines.shape(count), DType::i64)});
  return s.cast(values, s.dtype_of(lines.x));
}

ValueId is_less(Substitution& s, ValueId a, ValueId b) {
  if (!is_floating(s.dtype_of(a))) return s.test("lt.Tensor_out", {a, b});
  const ValueId is_not =
      s.test("logical_or.out", {s.test("ge.Tensor_out", {a, b}), s.test("isnan.out", {a})});
  return s.test("logical_not.out", {is_not});
}

/// Counts the true elements along the axis 1.
ValueId count_true(Substitution& s, ValueId truths) {
  Shape shape = s.shape_of(truths);
  shape[1] = 1;
  return s.compute("sum.IntList_out", {truths, IntList{1}, true, static_cast<int64_t>(DType::i64)}, shape,
                   DType::i64);
}

/// Each element's place is the number that go before it. Equal ones keep their order.
ValueId stable_order(Substitution& s, const Lines& lines, bool descending) {
  const auto& [x, outer, length, inner] = lines;
  const ValueId other = s.reshape(x, {outer, length, 1, inner});
  const ValueId self = s.reshape(x, {outer, 1, length, inner});
  const auto goes_before = [&](ValueId a, ValueId b) {
    return descending ? is_less(s, b, a) : is_less(s, a, b);
  };
  const ValueId is_earlier = s.test("lt.Tensor_out", {s.count_up({length, 1, 1}), s.count_up({length, 1})});
  const ValueId is_not_after = s.test("logical_not.out", {goes_before(self, other)});
  const ValueId ranks = count_true(s, s.choose(is_earlier, is_not_after, goes_before(other, self)));

  const Shape shape = lines.shape(length);
  const OptionalTensorList places = {s.count_up({outer, 1, 1}), s.reshape(ranks, shape), s.count_up({inner})};
  const ValueId origins = s.compute("expand_copy.out", {s.count_up({1, length, 1}), shape, false}, shape);
  return s.compute("index_put.out", {origins, places, origins, false}, shape);
}

bool sort(Substitution& s) {
  const std::optional<Lines> lines = lines_of(s);
  const bool descending = s.flag("descending");
  if (!lines || !s.give(first_in_order(s, *lines, lines->length, descending))) return false;
  if (!s.is_wanted(1)) return true;
  return element_count(s.input_shape()) <= kMostComparisons / lines->length &&
         s.give(stable_order(s, *lines, descending), 1);
}

/// Gives `chosen`, which a stable sort would put at `rank`, and where it comes from.
bool give_selection(Substitution& s, const Lines& lines, ValueId chosen, int64_t rank) {
  if (!s.give(chosen)) return false;
  if (s.node.outputs.size() == 1 || !s.is_wanted(1)) return true;
  const ValueId smaller = count_true(s, is_less(s, lines.x, chosen));
  // A median that is NaN has a later rank than it was asked for, and is the first of its kind.
  const ValueId equals_before =
      s.each("clamp.out",
             {s.each("sub.out", {s.constant(static_cast<double>(rank), DType::i64), smaller, int64_t{1}}),
              int64_t{0}, None{}});
  const ValueId equals_so_far = s.each(
      "cumsum.out", {s.same(lines.x, chosen), int64_t{1}, static_cast<int64_t>(DType::i64)}, DType::i64);
  return s.give(count_true(s, s.test("le.Tensor_out", {equals_so_far, equals_before})), 1);
}

ValueId at_rank(Substitution& s, const Lines& lines, int64_t rank) {
  return s.slice(first_in_order(s, lines, rank + 1, false), 1, rank, rank + 1);
}

bool kth_value(Substitution& s) {
  const std::optional<Lines> lines = lines_of(s);
  const int64_t rank = s.integer("k") - 1;
  return lines && rank >= 0 && rank < lines->length &&
         give_selection(s, *lines, at_rank(s, *lines, rank), rank);
}

bool median(Substitution& s) {
  const auto lines = lines_of(s);
  if (!lines) return false;
  const int64_t rank = (lines->length - 1) / 2;
  ValueId chosen = at_rank(s, *lines, rank);
  if (is_floating(s.dtype_of(chosen))) {
    const ValueId largest = s.compute("amax.out", {lines->x, IntList{1}, true}, lines->shape(1));
    chosen = s.choose(s.test("isnan.out", {largest}), largest, chosen);
  }
  return give_selection(s, *lines, chosen, rank);
}

/// Combines each element with all before it, doubling the reach in each round.
ValueId scan(Substitution& s, const Lines& lines, ValueId x, std::string_view kernel) {
  for (int64_t reach = 1; reach < lines.length; reach *= 2) {
    const ValueId rest =
        s.each(kernel, {s.slice(x, 1, 0, lines.length - reach), s.slice(x, 1, reach, lines.length)});
    x = s.compute("cat.out", {TensorList{s.slice(x, 1, 0, reach), rest}, int64_t{1}},
                  lines.shape(lines.length));
  }
  return x;
}

bool cumulative_product(Substitution& s) {
  const std::optional<Lines> lines = lines_of(s);
  if (!lines) return false;
  // PyTorch too multiplies floats as doubles, so the order of the factors hardly shows in the result.
  const DType dtype = s.dtype_of(s.node.outputs[0]);
  const ValueId factors = s.cast(s.cast(lines->x, dtype), is_floating(dtype) ? DType::f64 : dtype);
  return s.give(scan(s, *lines, factors, "mul.out"));
}

bool running_extreme(Substitution& s) {
  const std::optional<Lines> lines = lines_of(s);
  if (!lines) return false;
  const ValueId best = scan(s, *lines, lines->x, s.node.op == "aten::cummax" ? "maximum.out" : "minimum.out");
  if (!s.give(best)) return false;
  if (!s.is_wanted(1)) return true;
  // Of equal extremes, PyTorch names the latest.
  const ValueId records =
      s.choose(s.same(lines->x, best), s.count_up({lines->length, 1}), s.constant(0, DType::i64));
  return s.give(scan(s, *lines, records, "maximum.out"), 1);
}

}  // namespace

std::vector<StandIn> sorting_stand_ins() {
  return {
      {"sort(Tensor self, int dim, bool descending)", 2, sort},
      {"sort(Tensor self, any stable, int dim, bool descending)", 2, sort},
      {"kthvalue(Tensor self, int k, int dim, bool keepdim)", 2, kth_value},
      {"median(Tensor self)", 1, median},
      {"median(Tensor self, int dim, bool keepdim)", 2, median},
      {"cumprod(Tensor self, int dim, int? dtype)", 1, cumulative_product},
      {"cummax|cummin(Tensor self, int dim)", 2, running_extreme},
  };
}

}  // namespace neutrond::cpu
