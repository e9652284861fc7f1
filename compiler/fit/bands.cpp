#include "compiler/fit/bands.h"

#include <ranges>

namespace neutrond::fit {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

npu::Filter part_of(npu::Filter filter, Rows rows) {
  filter.weights = filter.weights->slice(0, rows.begin, rows.size());
  if (filter.bias) filter.bias = filter.bias->slice(0, rows.begin, rows.size());
  if (filter.scales.size() > 1)
    filter.scales = {filter.scales.begin() + rows.begin, filter.scales.begin() + rows.end};
  return filter;
}

}  // namespace

/// One step's way through the bands.
struct BandWriter::Lane {
  const Step* step;
  Role role;
  std::vector<Rows> read;          // By band: what its readers take,
  std::vector<Rows> made;          // what it computes,
  std::vector<int64_t> kept_from;  // and the first row that this band or a later one reads.
  Piece window;                    // What its readers see.
  Piece kept;
  std::vector<TensorId> pieces;

  int axis() const { return role.split->axis; }

  /// `first` is the number of the first band, which is negative if some fill the overlaps first.
  void plan(int64_t extent, int64_t first) {
    made = read;
    if (!role.keeps) return;
    kept_from.assign(read.size() + 1, kNever);
    int64_t limit = role.is_exported ? extent : 0;
    for (size_t band = read.size(); band-- > 0;) {
      kept_from[band] = std::min(kept_from[band + 1], read[band].empty() ? kNever : read[band].begin);
      if (!read[band].empty()) limit = std::max(limit, read[band].end);
    }
    int64_t done = 0;
    for (int64_t band = 0; band < std::ssize(read); ++band) {
      const int64_t due = band + 1 == std::ssize(read) ? limit : role.rate * (first + band) + role.lead;
      made[band] = {role.is_exported ? done : std::max(done, kept_from[band]),
                    std::max(std::min(due, limit), read[band].empty() ? 0 : read[band].end)};
      if (!made[band].empty()) done = made[band].end;
    }
  }
};

BandWriter::BandWriter(Network network)
    : network_(std::move(network)), orders_(network_.tensors.size()), lane_of_(network_.tensors.size(), -1) {
  for (const npu::Port& input : network_.inputs) orders_[index_of(input.tensor)] = input.dim_order;
}

void BandWriter::add_whole(const Step& step) {
  network_.steps.emplace_back(step).call = call_;
  orders_[index_of(step.output)] = step.layout.out;
}

void BandWriter::add_stretch(std::span<const Step> steps, std::span<const Role> roles, int64_t bands) {
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!roles[i].split) add_whole(steps[i]);
  }
  std::vector<Lane> lanes = plan_lanes(steps, roles, bands);
  for (size_t band = 0; band < lanes[0].made.size(); ++band) {
    call_ += 2;  // The one before takes the band's rows from whole tensors, so that bands can be alike.
    for (Lane& lane : lanes) advance(lanes, lane, band);
  }
  ++call_;
  for (Lane& lane : lanes) {
    origin_ = lane.step;
    lane_of_[index_of(origin_->output)] = -1;
    if (!lane.role.is_exported) continue;
    const TensorId whole = join(lane.pieces, lane.axis());
    // Later steps know the result by its old id.
    if (lane.pieces.size() == 1)
      add({Code::reshape}, {whole}, shape_of(whole), {order_of(whole), order_of(whole)});
    network_.steps.back().output = origin_->output;
    orders_[index_of(origin_->output)] = order_of(whole);
  }
}

std::vector<BandWriter::Lane> BandWriter::plan_lanes(std::span<const Step> steps, std::span<const Role> roles,
                                                     int64_t bands) {
  // Without bands that only fill the overlaps, the first would be the largest by far. Those at either end
  // make up for any that the bounds leave out.
  int64_t first = 0;
  int64_t end = bands;
  std::vector<Lane> lanes;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Role& role = roles[i];
    if (!role.split) continue;
    lane_of_[index_of(steps[i].output)] = static_cast<int>(lanes.size());
    lanes.push_back({&steps[i], role});
    const int64_t extent = shape_of(steps[i].output)[role.split->axis];
    if (role.keeps) first = std::clamp(floor_div(-role.lead, role.rate) + 1, -bands, first);
    if (role.is_exported) end = std::clamp(ceil_div(extent - role.lead, role.rate) + 1, end, 2 * bands);
  }
  for (Lane& lane : lanes) lane.read.resize(end - first);

  for (Lane& lane : lanes | std::views::reverse) {
    const Step& step = *lane.step;
    lane.plan(shape_of(step.output)[lane.axis()], first);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int source = lane_of_[index_of(step.inputs[i])];
      for (size_t band = 0; source >= 0 && band < lane.made.size(); ++band) {
        if (lane.made[band].empty()) continue;
        Rows& read = lanes[source].read[band];
        read = read.joined(rows_read(network_.tensors, step, *lane.role.split, i, lane.made[band]));
      }
    }
  }
  return lanes;
}

void BandWriter::advance(std::vector<Lane>& lanes, Lane& lane, size_t band) {
  origin_ = lane.step;
  lane.window = lane.kept;
  if (const Rows wanted = lane.made[band]; !wanted.empty()) {
    lane.window = cut(compute(lanes, lane, wanted), lane.axis(), wanted);
    if (lane.role.is_exported) lane.pieces.push_back(lane.window.tensor);
    if (!lane.kept.rows.empty())
      lane.window = {join({lane.kept.tensor, lane.window.tensor}, lane.axis()),
                     lane.kept.rows.joined(wanted)};
  }
  if (!lane.role.keeps) return;
  const Rows rest{std::max(lane.window.rows.begin, lane.kept_from[band + 1]), lane.window.rows.end};
  lane.kept = rest.empty() ? Piece{} : cut(lane.window, lane.axis(), rest);
}

/// Gives the rows that are wanted, and perhaps more.
BandWriter::Piece BandWriter::compute(const std::vector<Lane>& lanes, const Lane& lane, Rows wanted) {
  const Step& step = *lane.step;
  const Split& split = *lane.role.split;
  npu::Operation op = step.op;
  const int64_t extent = shape_of(step.output)[split.axis];
  Rows made = wanted.rounded_out(split.unit).within(extent);
  std::vector<TensorId> inputs;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const TensorId id = step.inputs[i];
    const int axis = split.operands[i].axis;
    if (axis == Reach::kWhole) {
      inputs.push_back(id);
      continue;
    }
    const Rows rows = rows_read(network_.tensors, step, split, i, wanted);
    if (rows.empty()) continue;
    const int source = lane_of_[index_of(id)];
    const Piece whole = source < 0 ? Piece{id, {0, shape_of(id)[axis]}} : lanes[source].window;
    if (op.code == Code::slice && source >= 0) {
      op.begin[axis] = rows.begin - whole.rows.begin;
      inputs.push_back(whole.tensor);
      continue;
    }
    call_ -= source < 0 ? 1 : 0;
    inputs.push_back(cut(whole, axis, rows).tensor);
    call_ += source < 0 ? 1 : 0;
    if (op.code == Code::slice) {
      op.begin[axis] = 0;
    } else if (op.form() == Form::pad) {
      made = wanted.joined({rows.begin + op.begin[axis], rows.end + op.begin[axis]});
      op.begin[axis] += rows.begin - made.begin;
    } else if (split.tail) {
      made = split.made_from(rows);
    } else if (split.padded_unit > 1) {
      made = rows.rounded_out(split.padded_unit).within(extent);
      inputs.back() = padded({inputs.back(), rows}, axis, made);
    }
  }
  if (split.cuts_filter) {
    // With one scale left, a dense layer would become another operator, which may round otherwise.
    if (op.form() == Form::dense && made.size() == 1)
      made = made.begin > 0 ? Rows{made.begin - 1, made.end} : Rows{0, 2};
    op.filter = part_of(std::move(op.filter), made);
  }

  Shape shape = shape_of(step.output);
  shape[split.axis] = made.size();
  const bool only_moves = op.form() == Form::pad || op.code == Code::slice || op.code == Code::concatenation;
  // Such a band may be its operand, but all bands of a tensor must lie alike.
  if (only_moves && shape == shape_of(inputs[0]) && !network_.tensors[inputs[0]].constant) {
    if (order_of(inputs[0]) == step.layout.out) return {inputs[0], made};
    op = {Code::reshape};
  }
  return {add(std::move(op), std::move(inputs), shape, step.layout), made};
}

/// With the parameters of the original step's result, unless it only moves bytes.
TensorId BandWriter::add(npu::Operation op, std::vector<TensorId> inputs, const Shape& shape,
                         npu::Layout layout) {
  const TensorId like = info_of(op.code).keeps_parameters ? inputs[0] : origin_->output;
  const TensorId result = network_.tensors.add({shape, network_.tensors[like].quantization});
  orders_.resize(network_.tensors.size());
  orders_.back() = layout.out;
  network_.steps.push_back(
      {std::move(op), std::move(inputs), result, origin_->nodes, std::move(layout), call_});
  return result;
}

BandWriter::Piece BandWriter::cut(Piece piece, int axis, Rows rows) {
  if (rows == piece.rows) return piece;
  npu::Tensor part = network_.tensors[piece.tensor];
  part.shape[axis] = rows.size();
  if (part.constant) {
    part.constant = part.constant->slice(axis, rows.begin, rows.size());
    return {network_.tensors.add(std::move(part)), rows};
  }
  const Axes order = order_of(piece.tensor);
  if (order.size() > info_of(Code::slice).max_rank) {
    const Piece flat = cut({flattened(piece.tensor, axis), piece.rows}, 1, rows);
    return {unflattened(flat.tensor, part.shape, order), rows};
  }
  npu::Operation slice{.code = Code::slice, .begin = Shape(order.size())};
  slice.begin[axis] = rows.begin - piece.rows.begin;
  return {add(std::move(slice), {piece.tensor}, part.shape, {order, order}), rows};
}

TensorId BandWriter::padded(Piece piece, int axis, Rows rows) {
  if (rows == piece.rows) return piece.tensor;
  const Axes order = order_of(piece.tensor);
  Shape shape = shape_of(piece.tensor);
  shape[axis] = rows.size();
  npu::Operation pad{.code = Code::pad, .begin = Shape(order.size())};
  pad.begin[axis] = piece.rows.begin - rows.begin;
  return add(std::move(pad), {piece.tensor}, shape, {order, order});
}

TensorId BandWriter::join(std::vector<TensorId> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  const Axes order = order_of(parts[0]);
  Shape shape = shape_of(parts[0]);
  for (const TensorId part : std::span(parts).subspan(1)) shape[axis] += shape_of(part)[axis];
  if (order.size() <= info_of(Code::concatenation).max_rank)
    return add({Code::concatenation, {axis}}, std::move(parts), shape, {order, order});
  for (TensorId& part : parts) part = flattened(part, axis);
  return unflattened(join(std::move(parts), 1), shape, order);
}

/// A view with three axes, of which `axis` is the second.
TensorId BandWriter::flattened(TensorId id, int axis) {
  const Axes order = order_of(id);
  const Axes plain = identity_order(order.size());
  const Shape stored = permuted(shape_of(id), order);
  if (order != plain) id = add({Code::transpose, order}, {id}, stored, {order, plain});
  const int position = inverse(order)[axis];
  const Shape flat{element_count(std::span(stored).first(position)), stored[position],
                   element_count(std::span(stored).subspan(position + 1))};
  return add({Code::reshape}, {id}, flat, {plain, identity_order(3)});
}

TensorId BandWriter::unflattened(TensorId id, const Shape& shape, const Axes& order) {
  const Axes plain = identity_order(order.size());
  id = add({Code::reshape}, {id}, permuted(shape, order), {identity_order(3), plain});
  return order == plain ? id : add({Code::transpose, inverse(order)}, {id}, shape, {plain, order});
}

}  // namespace neutrond::fit
