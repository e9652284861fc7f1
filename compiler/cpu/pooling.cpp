// Pools that ExecuTorch has no kernel for. A window is a box, so each axis can be pooled on its own.

#include <algorithm>
#include <span>

#include "compiler/cpu/substitution.h"

namespace neutrond::cpu {
namespace {

struct EvenWindows {
  int64_t length = 0;
  int64_t stride = 0;
};

std::optional<EvenWindows> even_windows(int64_t from, int64_t to) {
  constexpr int64_t kMostWindows = 4096;
  if (from < 1 || to < 1 || to > kMostWindows) return std::nullopt;
  const int64_t length = adaptive_end(0, from, to);
  const int64_t stride = adaptive_start(1, from, to);
  if (stride < 1 || (from - length) / stride + 1 != to) return std::nullopt;
  for (int64_t i = 0; i < to; ++i) {
    if (adaptive_start(i, from, to) != i * stride || adaptive_end(i, from, to) != i * stride + length)
      return std::nullopt;
  }
  return EvenWindows{length, stride};
}

struct Slide {
  int64_t length = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

std::optional<Windows> sliding_windows(int64_t from, int64_t to, const Slide& slide) {
  if (slide.length < 1 || slide.length > kMostPositions / to) return std::nullopt;
  Windows windows{.length = slide.length};
  for (int64_t i = 0; i < to; ++i) {
    std::vector<int64_t>& positions = windows.positions;
    for (int64_t k = 0; k < slide.length; ++k) {
      const int64_t position = i * slide.stride - slide.padding + k * slide.dilation;
      if (position >= 0 && position < from) positions.push_back(position);
    }
    if (std::ssize(positions) == i * slide.length) return std::nullopt;
    positions.resize((i + 1) * slide.length, positions.back());
  }
  return windows;
}

/// The operand's shape and the result's, each with all axes before the pooled ones merged.
struct Planes {
  Shape from;
  Shape to;
};

std::optional<Planes> planes_of(const Substitution& s, size_t axes) {
  const auto merged = [&](const Shape& shape) {
    Shape result = {element_count(std::span(shape).first(shape.size() - axes))};
    result.insert(result.end(), shape.end() - static_cast<int64_t>(axes), shape.end());
    return result;
  };
  if (s.input_shape().size() <= axes || s.input_shape().size() != s.result_shape().size())
    return std::nullopt;
  Planes planes{merged(s.input_shape()), merged(s.result_shape())};
  if (planes.from[0] != planes.to[0] || element_count(planes.from) == 0 || element_count(planes.to) == 0)
    return std::nullopt;
  return planes;
}

/// One number stands for all axes, and no stride for the window's length.
int64_t setting(const Call& call, std::string_view name, size_t axis) {
  const IntList list = call.ints(name);
  if (list.empty()) return name == "stride" ? setting(call, "kernel_size", axis) : 0;
  return list[std::min(axis, list.size() - 1)];
}

Slide slide_along(const Call& call, size_t axis) {
  return {setting(call, "kernel_size", axis), setting(call, "stride", axis), setting(call, "padding", axis),
          setting(call, "dilation", axis)};
}

template <typename WindowsAlong>
bool take_maxima(Substitution& s, size_t axes, WindowsAlong windows_along) {
  const std::optional<Planes> planes = planes_of(s, axes);
  if (!planes) return false;
  ValueId x = s.reshape(s.input(), planes->from);
  std::optional<ValueId> places;
  if (s.node.outputs.size() > 1 && s.is_wanted(1)) {
    Shape plane = planes->from;
    plane[0] = 1;
    places = s.count_up(plane);
  }
  for (int axis = 1; axis <= static_cast<int>(axes); ++axis) {
    const std::optional<Windows> windows = windows_along(axis - 1, planes->from[axis], planes->to[axis]);
    if (!windows) return false;
    const auto spread = [&](ValueId id) {
      Shape shape = s.shape_of(id);
      shape[axis] = windows->length;
      shape.insert(shape.begin() + axis, planes->to[axis]);
      return s.reshape(s.pick(id, axis, windows->positions), shape);
    };
    const ValueId candidates = spread(x);
    Shape kept = s.shape_of(candidates);
    kept[axis + 1] = 1;
    Shape pooled = kept;
    pooled.erase(pooled.begin() + axis + 1);
    const ValueId best = s.compute("amax.out", {candidates, IntList{axis + 1}, true}, kept);
    if (places) {
      // Of equal maxima, PyTorch names the first.
      const ValueId beyond = s.constant(static_cast<double>(element_count(planes->from)), DType::i64);
      const ValueId winners = s.choose(s.same(candidates, best), spread(*places), beyond);
      places = s.compute("amin.out", {winners, IntList{axis + 1}, false}, pooled);
    }
    x = s.reshape(best, pooled);
  }
  return s.give(x) && (!places || s.give(*places, 1));
}

template <size_t axes>
bool adaptive_max_pool(Substitution& s) {
  return take_maxima(s, axes, [](int, int64_t from, int64_t to) { return adaptive_windows(from, to); });
}

template <size_t axes>
bool max_pool(Substitution& s) {
  return take_maxima(s, axes, [&](int axis, int64_t from, int64_t to) {
    return sliding_windows(from, to, slide_along(s, axis));
  });
}

/// Pools height and width, and then depth as the height of an image whose rows are whole planes.
template <typename Pool>
bool average_in_two_steps(Substitution& s, Pool pool) {
  const std::optional<Planes> planes = planes_of(s, 3);
  if (!planes) return false;
  const auto& [from, to] = *planes;
  const ValueId flat = pool(s.reshape(s.input(), from), Shape{from[0], from[1], to[2], to[3]}, false);
  const ValueId rows = s.reshape(flat, {1, from[0], from[1], to[2] * to[3]});
  return s.give(pool(rows, Shape{1, from[0], to[1], to[2] * to[3]}, true));
}

bool average_pool_3d(Substitution& s) {
  // Integers would be rounded twice.
  if (!is_floating(s.dtype_of(s.input()))) return false;
  return average_in_two_steps(s, [&](ValueId x, const Shape& shape, bool is_depth) {
    const auto pair = [&](std::string_view name, int64_t neutral) {
      return is_depth ? IntList{setting(s, name, 0), neutral}
                      : IntList{setting(s, name, 1), setting(s, name, 2)};
    };
    const Argument divisor =
        is_depth && !s.is_none("divisor_override") ? Argument(int64_t{1}) : s.argument("divisor_override");
    return s.compute("avg_pool2d.out",
                     {x, pair("kernel_size", 1), pair("stride", 1), pair("padding", 0),
                      s.argument("ceil_mode"), s.argument("count_include_pad"), divisor},
                     shape);
  });
}

bool adaptive_average_pool_3d(Substitution& s) {
  return average_in_two_steps(s, [&](ValueId x, const Shape& shape, bool /*is_depth*/) {
    return s.compute("_adaptive_avg_pool2d.out", {x, IntList{shape[2], shape[3]}}, shape);
  });
}

/// The operand, the windows' lengths, their strides, and no padding.
std::optional<std::vector<Argument>> even_pool_2d(const Graph& graph, const Node& node) {
  const Shape& from = graph.type(std::get<ValueId>(node.arguments[0])).shape;
  const Shape& to = graph.type(node.outputs[0]).shape;
  if (from.size() < 3 || from.size() != to.size()) return std::nullopt;
  const auto rows = even_windows(from.end()[-2], to.end()[-2]);
  const auto columns = even_windows(from.back(), to.back());
  if (!rows || !columns) return std::nullopt;
  return std::vector<Argument>{node.arguments[0], IntList{rows->length, columns->length},
                               IntList{rows->stride, columns->stride}, IntList{0, 0}};
}

bool adaptive_average_pool_2d(Substitution& s) {
  std::optional<std::vector<Argument>> arguments = even_pool_2d(s.graph(), s.node);
  if (!arguments) return false;
  arguments->insert(arguments->end(), {false, true, None{}});
  return s.finish("avg_pool2d.out", *std::move(arguments));
}

}  // namespace

std::optional<std::vector<Argument>> as_plain_max_pool(const Graph& graph, const Node& node) {
  if (!match(node, "adaptive_max_pool2d(Tensor self, int[] output_size)") || node.outputs.size() != 2)
    return std::nullopt;
  std::optional<std::vector<Argument>> arguments = even_pool_2d(graph, node);
  if (arguments) arguments->insert(arguments->end(), {IntList{1, 1}, false});
  return arguments;
}

bool has_empty_window(const Graph& graph, const Call& call) {
  const Shape& from = graph.type(call.input()).shape;
  const Shape& to = graph.type(call.node.outputs[0]).shape;
  if (from.size() < 2 || from.size() != to.size() || element_count(to) == 0) return false;
  for (const size_t axis : {0, 1}) {
    // Only a dilated window can step over the whole axis.
    const size_t at = from.size() - 2 + axis;
    if (setting(call, "dilation", axis) > from[at] &&
        !sliding_windows(from[at], to[at], slide_along(call, axis)))
      return true;
  }
  return false;
}

std::vector<StandIn> pooling_stand_ins() {
  constexpr Schema kMaxPool3d =
      "max_pool3d_with_indices|max_pool3d(Tensor self, int[] kernel_size, int[] stride, int[] padding, int[] "
      "dilation, bool ceil_mode)";
  return {
      {"adaptive_max_pool2d(Tensor self, int[] output_size)", 2, adaptive_max_pool<2>},
      {"adaptive_max_pool3d(Tensor self, int[] output_size)", 2, adaptive_max_pool<3>},
      {kMaxPool3d, 2, max_pool<3>},
      {kMaxPool3d, 1, max_pool<3>},
      {"avg_pool3d(Tensor self, int[] kernel_size, int[] stride, int[] padding, bool ceil_mode, bool "
       "count_include_pad, int? divisor_override)",
       1, average_pool_3d},
      {"_adaptive_avg_pool3d(Tensor self, int[] output_size)", 1, adaptive_average_pool_3d},
      {"_adaptive_avg_pool2d(Tensor self, int[] output_size)", 1, adaptive_average_pool_2d},
  };
}

}  // namespace neutrond::cpu
