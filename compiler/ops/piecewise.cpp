// An int8 tensor has only 256 values, so any function of it can be followed by straight segments, and the
// error checked at every one. Two linear layers compute them, in plain integer arithmetic.

#include <algorithm>

#include "compiler/ops/curve.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kSegments{
    .id = "curve.segments",
    .demand = "A function that the NPU lacks must lie within two steps of only so many straight segments.",
    .remedy = "Clamp its input to where it is smooth, or give its result a wider range.",
    .limit = &Target::max_segments,
    .is_numeric = true};
constexpr Rewrite kPiecewise{
    "piecewise_linear",
    "A function of one quantized tensor, such as GELU, ELU, Mish, softplus or a root, is a weighted sum of "
    "ramps: two linear layers, fitted to all 256 inputs."};

/// From the input `start` on, the result rises by `rise` steps in `length` steps of the input.
struct Ramp {
  int start = 0;
  int length = 1;
  int rise = 0;
};

/// In stored numbers of the result, by stored numbers of the input plus 128.
using Goal = std::array<double, 256>;

/// Takes the longest segment each time, between whole numbers. `tolerance` must be at least a half.
std::vector<Ramp> ramps_along(const Goal& goal, double tolerance) {
  constexpr int kLargestWeight = 127;
  std::vector<Ramp> ramps;
  int level = static_cast<int>(std::lround(goal[0]));
  for (int start = 0; start < 255;) {
    Ramp best{start, 1, static_cast<int>(std::lround(goal[start + 1])) - level};
    Range slopes;
    for (int length = 1; start + length < 256 && slopes.low <= slopes.high; ++length) {
      const double rise = goal[start + length] - level;
      slopes = {std::max(slopes.low, (rise - tolerance) / length),
                std::min(slopes.high, (rise + tolerance) / length)};
      const double least = std::max<double>(std::ceil(slopes.low * length), -kLargestWeight);
      const double most = std::min<double>(std::floor(slopes.high * length), kLargestWeight);
      if (least <= most) best = {start, length, static_cast<int>(std::clamp(std::round(rise), least, most))};
    }
    start += best.length;
    level += best.rise;
    // Only a jump can be too steep for one weight.
    for (int left = best.rise; left != 0; left -= best.rise) {
      best.rise = std::clamp(left, -kLargestWeight, kLargestWeight);
      ramps.push_back(best);
    }
  }
  return ramps;
}

/// PyTorch gives NaN no stored number, so such an input takes its neighbour's result.
Goal goal_of(const std::array<float, 256>& table, Quantization out) {
  const auto* defined = std::ranges::find_if(table, [](float y) { return !std::isnan(y); });
  double last = defined == table.end() ? 0 : *defined;
  Goal goal{};
  for (size_t i = 0; i < goal.size(); ++i) {
    if (!std::isnan(table[i])) last = table[i];
    goal[i] = std::clamp(last / out.scale + out.zero_point, -128.0, 127.0);
  }
  return goal;
}

TensorId lower_function(Context& ctx) {
  if (ctx.shape_of(ctx.input()) != ctx.shape) return ctx.malformed("a result of another shape");
  return lower_curve(ctx, {ctx.input(), {&ctx.node}});
}

}  // namespace

TensorId lower_curve(Context& ctx, const Curve& curve) {
  ctx.rewrite(kPiecewise);
  for (const Node* node : std::span(curve.nodes).first(curve.nodes.size() - 1)) ctx.absorb(*node);
  const TensorId x = ctx.exact(curve.source);
  const Quantization in = ctx.parameters_of(x);
  const Goal goal = goal_of(tabulate(ctx, curve, in), ctx.out);

  // Rounding a ramp costs up to a quarter of a step. Each ramp costs as much time as an operator, so the
  // fit spends more than one step only where it must.
  constexpr double kRounding = 0.25;
  constexpr double kClose = 0.75;
  ctx.afford(kPrecision, (0.5 + kRounding) * ctx.out.scale, ctx.slack);
  const double allowed = std::max(ctx.slack / ctx.out.scale - kRounding, 0.5);
  std::vector<Ramp> ramps = ramps_along(goal, std::min(allowed, kClose));
  if (std::ssize(ramps) > ctx.target.max_segments) ramps = ramps_along(goal, allowed);
  if (!ctx.at_most(kSegments, ramps.size())) return ctx.stand_in();
  if (ramps.empty()) ramps.emplace_back();

  // Each output of the first layer saturates at 0 where its ramp starts, and at 1 where it ends.
  constexpr int8_t kWeight = 64;
  const int64_t count = std::ssize(ramps);
  Layer spread{Array::of(DType::i8, {}, std::vector{kWeight}).broadcast({count, 1})};
  std::vector<int8_t> rises;
  for (const Ramp& ramp : ramps) {
    spread.scales.push_back(static_cast<float>(1.0 / kWeight / ramp.length / in.scale));
    spread.bias.push_back(1.0 * (128 + in.zero_point - ramp.start) / ramp.length);
    rises.push_back(static_cast<int8_t>(ramp.rise));
  }
  const Layer sum{Array::of(DType::i8, {1, count}, rises),
                  {ctx.out.scale},
                  {ctx.out.real(static_cast<int>(std::lround(goal[0])))}};
  Shape column = ctx.shape;
  column.push_back(1);
  const TensorId climbed = dense(ctx, ctx.reshape(x, column), ctx.shape.size(), spread, {1.0F / 255, -128});
  return ctx.reshape(dense(ctx, climbed, ctx.shape.size(), sum, ctx.out), ctx.shape);
}

Family piecewise_family() {
  const auto curved = [](const Schema& schema) {
    return Operator{schema,
                    lower_function,
                    "CONV_2D and FULLY_CONNECTED, with the elementwise nodes around it",
                    Scheme::none,
                    "",
                    {&kSegments},
                    {&kPiecewise}};
  };
  return {
      "Functions that the NPU lacks",
      {curved("gelu(Tensor self, str approximate)"),
       curved("elu(Tensor self, Scalar alpha, Scalar scale, Scalar input_scale)"),
       curved("erf|expm1|log1p|reciprocal|sqrt(Tensor self)"), curved("pow(Tensor self, Scalar exponent)")}};
}

}  // namespace neutrond::ops
