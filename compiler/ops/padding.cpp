#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/resample.h"

namespace neutrond::ops {
namespace {

constexpr Rule kConstantIndices{"index.constant",
                                "Indices must be constant lists, each along one axis of the result.",
                                "Use slices, or look the values up outside the model."};
constexpr Rewrite kNegativePadding{"negative_padding", "Negative padding is a slice."};

struct Margins {
  Shape before;
  Shape after;
};

/// PyTorch lists pairs from the last axis backwards.
std::optional<Margins> margins_of(const Context& ctx) {
  const size_t rank = ctx.shape_of(ctx.input()).size();
  const IntList amounts = ctx.ints("pad");
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * rank || ctx.shape.size() != rank) return std::nullopt;
  Margins margins{Shape(rank), Shape(rank)};
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    margins.before[rank - 1 - pair] = amounts[2 * pair];
    margins.after[rank - 1 - pair] = amounts[2 * pair + 1];
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t padded = ctx.shape_of(ctx.input())[axis] + margins.before[axis] + margins.after[axis];
    if (padded != ctx.shape[axis]) return std::nullopt;
  }
  return margins;
}

bool crops(const Margins& margins) {
  const auto is_negative = [](int64_t amount) { return amount < 0; };
  return std::ranges::any_of(margins.before, is_negative) || std::ranges::any_of(margins.after, is_negative);
}

TensorId lower_constant_pad(Context& ctx) {
  const std::optional<Margins> margins = margins_of(ctx);
  if (!margins) return ctx.malformed("padding that does not fit the shapes");
  if (crops(*margins)) ctx.rewrite(kNegativePadding);
  const double value = ctx.number("value").value_or(0);
  return ctx.pad(ctx.like_result(ctx.input()), margins->before, margins->after, ctx.out.quantize(value),
                 value == 0 ? Code::pad : Code::padv2);
}

TensorId lower_reflection_pad(Context& ctx) {
  const std::optional<Margins> margins = margins_of(ctx);
  if (!margins || crops(*margins)) return ctx.malformed("padding that does not fit the shapes");
  const Shape& input = ctx.shape_of(ctx.input());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (std::max(margins->before[axis], margins->after[axis]) >= input[axis]) {
      return ctx.malformed("a reflection longer than its axis");
    }
  }
  return ctx.pad(ctx.like_result(ctx.input()), margins->before, margins->after, 0, Code::mirror_pad);
}

TensorId lower_replication_pad(Context& ctx) {
  const std::optional<Margins> margins = margins_of(ctx);
  if (!margins || crops(*margins)) return ctx.malformed("padding that does not fit the shapes");
  ctx.rewrite(kGather);
  TensorId x = ctx.like_result(ctx.input());
  for (int axis = 0; axis < std::ssize(ctx.shape); ++axis) {
    Shape shape = ctx.shape_of(x);
    const int64_t last = shape[axis] - 1;
    const auto copies = [&](int64_t index, int64_t count) {
      shape[axis] = count;
      return broadcast(ctx, ctx.slice(x, axis, index, 1), shape);
    };
    std::vector<TensorId> parts;
    if (margins->before[axis] > 0) parts.push_back(copies(0, margins->before[axis]));
    parts.push_back(x);
    if (margins->after[axis] > 0) parts.push_back(copies(last, margins->after[axis]));
    x = ctx.concatenate(parts, axis);
  }
  return x;
}

TensorId lower_pad(Context& ctx) {
  const std::string& mode = ctx.text("mode");
  if (mode == "constant") return lower_constant_pad(ctx);
  if (mode == "reflect") return lower_reflection_pad(ctx);
  return mode == "replicate" ? lower_replication_pad(ctx) : ctx.malformed(fmt::format("the mode {}", mode));
}

/// Whether the indices are those of reflect padding. The first of them is then the amount before.
bool reflects(const Positions& indices, int64_t size) {
  const int64_t before = indices[0];
  const int64_t after = std::ssize(indices) - size - before;
  if (after < 0 || after >= size) return false;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != size - 1 - std::abs(size - 1 - std::abs(i - before))) return false;
  }
  return true;
}

/// Indexes neighbouring axes from `axis` on. The lists must broadcast to a grid, each along its own axis of
/// it.
TensorId index_along(Context& ctx, int axis, const TensorList& lists) {
  const Shape& input = ctx.shape_of(ctx.input());
  std::vector<Positions> grid;
  for (const ValueId list : lists) {
    const std::optional<Array>& constant = ctx.graph[list].constant;
    const size_t from_the_end = lists.size() - grid.size();
    if (!constant || (constant->dtype() != DType::i64 && constant->dtype() != DType::i32) ||
        constant->shape().size() != from_the_end || constant->shape()[0] != constant->elements()) {
      ctx.refuse(kConstantIndices, constant ? "a mask or a table of indices" : "computed indices");
      return ctx.stand_in();
    }
    const auto size = static_cast<double>(input[axis + grid.size()]);
    Positions& indices = grid.emplace_back();
    for (const double index : constant->numbers()) {
      if (index < -size || index >= size) return ctx.malformed(fmt::format("the index {}", index));
      indices.push_back(static_cast<int64_t>(index < 0 ? index + size : index));
    }
  }

  TensorId x = ctx.like_result(ctx.input());
  for (const Positions& indices : grid) {
    if (reflects(indices, input[axis]) && (ctx.takes(Code::mirror_pad) || !ctx.may_rewrite())) {
      Margins margins{Shape(input.size()), Shape(input.size())};
      margins.before[axis] = indices[0];
      margins.after[axis] = std::ssize(indices) - input[axis] - indices[0];
      x = ctx.pad(x, margins.before, margins.after, 0, Code::mirror_pad);
    } else {
      x = gather(ctx, x, axis, indices);
    }
    ++axis;
  }
  return x;
}

TensorId lower_index(Context& ctx) {
  const TensorList lists = tensors_in({ctx.argument("indices")});
  const auto* given = std::get_if<OptionalTensorList>(&ctx.argument("indices"));
  const OptionalTensorList slots = given ? *given : OptionalTensorList(lists.begin(), lists.end());
  const auto neighbours = std::ranges::search(
      slots, lists, [](std::optional<ValueId> slot, ValueId list) { return slot == list; });
  if (neighbours.empty()) {
    ctx.refuse(kConstantIndices, "lists for axes that are not neighbours");
    return ctx.stand_in();
  }
  if (slots.size() > ctx.shape_of(ctx.input()).size()) return ctx.malformed("more indices than axes");
  return index_along(ctx, static_cast<int>(neighbours.begin() - slots.begin()), lists);
}

TensorId lower_index_select(Context& ctx) {
  const std::optional<int> axis = axis_in(ctx.integer("dim"), std::ssize(ctx.shape_of(ctx.input())));
  return axis ? index_along(ctx, *axis, {ctx.tensor("index")}) : ctx.malformed("an axis out of range");
}

}  // namespace

Family padding_family() {
  // clang-format off
  return {"Padding and indexing", {
      {"constant_pad_nd(Tensor self, int[] pad, Scalar value)", lower_constant_pad, "PAD or PADV2",
       Scheme::movement, "", {}, {&kNegativePadding}},
      {"pad(Tensor self, int[] pad, str mode, Scalar? value)", lower_pad,
       "PAD, PADV2, MIRROR_PAD or CONCATENATION", Scheme::movement, "", {}, {&kNegativePadding, &kGather}},
      {"reflection_pad1d|reflection_pad2d(Tensor self, int[] pad)", lower_reflection_pad, "MIRROR_PAD",
       Scheme::movement, "", {}, {}, {.selects = true}},
      {"replication_pad1d|replication_pad2d(Tensor self, int[] pad)", lower_replication_pad,
       "SLICE and CONCATENATION", Scheme::none, "", {}, {&kGather}, {.selects = true}},
      {"index(Tensor self, Tensor?[] indices)", lower_index,
       "MIRROR_PAD for decomposed reflect padding; else SLICE and CONCATENATION, or FULLY_CONNECTED",
       Scheme::none, "", {&kConstantIndices, &kMatrixSize}, {&kGather, &kResample}, {.selects = true}},
      {"index_select(Tensor self, int dim, Tensor index)", lower_index_select, "as `index`", Scheme::movement,
       "roll", {&kConstantIndices, &kMatrixSize}, {&kGather, &kResample}, {.selects = true}}}};
  // clang-format on
}

}  // namespace neutrond::ops
