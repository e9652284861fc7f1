#include "compiler/fit/search.h"

#include <bit>
#include <cmath>

#include "compiler/cost/time.h"
#include "compiler/fit/bands.h"
#include "compiler/npu/passes.h"

namespace neutrond::fit {
namespace {

constexpr int64_t kBandCounts[] = {2, 3, 4, 6, 8, 12, 16, 28, 56, 112};
/// A network this long gets fewer bands, so that the result has about that many steps at most.
constexpr int64_t kMostSteps = 1 << 18;

/// A stretch may begin anywhere within so many steps of its end. Further back, only at a cut that holds less
/// than those after it.
constexpr int kNearSteps = 48;

int size_class(int64_t bytes) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes))); }

}  // namespace

Search::Search(Network network) {
  spell_out_transposes(network);
  most_bands_ = std::max<int64_t>(kMostSteps / std::ssize(network.steps), 4);
  Variant& plain = variants_.emplace_back(std::move(network));
  std::optional<Repeated> repeated = repeat_squeezed_layers(plain.network, plain.timeline);
  plain.repeated_cycles.resize(plain.timeline.size() + 1);
  for (int cut = 0; cut <= plain.timeline.size(); ++cut)
    plain.junctions.push_back(repeated ? 2 * repeated->cuts[cut] + (repeated->is_shared[cut] ? 0 : 1) : cut);
  if (repeated) {
    Variant& twice = variants_.emplace_back(std::move(repeated->network));
    twice.junctions = {0};
    twice.repeated_cycles = {0};
    for (int index = 0; index < twice.timeline.size(); ++index) {
      twice.junctions.push_back(2 * (index + 1));
      twice.repeated_cycles.push_back(twice.repeated_cycles.back() +
                                      (repeated->is_repeat[index] ? twice.timeline.at(index).cycles : 0));
    }
  }

  for (int variant = 0; variant < std::ssize(variants_); ++variant) {
    const auto listed = std::ssize(moves_);
    list_moves(variant);
    std::ranges::inplace_merge(moves_, moves_.begin() + listed, {},
                               [&](const Move& move) { return to(move); });
  }
  std::vector<int64_t> least(plain.junctions.back() + 1, INT64_MAX);
  least[0] = 0;
  for (const Move& move : moves_)
    least[to(move)] = std::min(least[to(move)], std::max(least[from(move)], move.peak_bytes));
  least_peak_ = least.back();
}

void Search::list_moves(int variant) {
  const Timeline& timeline = variants_[variant].timeline;
  const std::vector<double>& repeated = variants_[variant].repeated_cycles;
  std::vector<int> narrows = {0};  // The cuts after which none so far holds less, by size class.
  for (int end = 1, previous = 0; end <= timeline.size(); ++end) {
    const double cycles = repeated[end] - repeated[end - 1];
    moves_.push_back({variant, end - 1, {.end = end, .rows = 0}, timeline.at(end - 1).level, cycles, cycles});
    if (!timeline.may_cut(end)) continue;
    const int64_t bytes = timeline.bytes_across(end);
    while (size_class(timeline.bytes_across(narrows.back())) > size_class(bytes)) narrows.pop_back();
    // A stretch does better to end before a step that leaves more than it found. An output's pieces count
    // too.
    const bool widens = bytes > timeline.bytes_across(previous);
    const bool ends_in_view = timeline.at(end - 1).is_view && previous == end - 1 && end < timeline.size();
    if (!widens && !ends_in_view) list_stretches(variant, end, narrows.back());
    narrows.push_back(previous = end);
  }
}

void Search::list_stretches(int variant, int end, int far_begin) {
  const Network& network = variants_[variant].network;
  const Shape& shape = network.tensors[network.steps[end - 1].output].shape;
  std::vector<Move> found;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    // An image is cut across its longer side.
    if (shape.size() == 4 && network.steps[end - 1].layout.out == channels_last_order(4) && axis >= 2 &&
        axis != (shape[3] > shape[2] ? 3 : 2)) {
      continue;
    }
    std::vector<int64_t> sizes;
    const auto consider = [&](int64_t rows) {
      if (rows > 0 && rows < shape[axis] && std::ranges::count(sizes, rows) == 0) sizes.push_back(rows);
    };
    for (const int64_t bands : kBandCounts) consider(ceil_div(shape[axis], std::min(bands, most_bands_)));
    for (size_t i = 0; i < sizes.size() && i < 3 * std::size(kBandCounts); ++i) {
      for (const Overlap overlap : {Overlap::cheaper, Overlap::keep, Overlap::recompute}) {
        if (!sweep_back({.variant = variant, .recipe = {end, axis, sizes[i], overlap}}, far_begin, found))
          break;
      }
      consider(variants_[variant].sweep.aligned_rows());
    }
  }

  // Of the stretches between two cuts, only those matter that no other beats in both memory and time.
  std::ranges::stable_sort(found, {},
                           [](const Move& move) { return std::tuple(move.begin, move.peak_bytes); });
  for (const Move& move : found) {
    const Move& last = moves_.back();
    if (last.recipe.rows == 0 || last.begin != move.begin || move.price < last.price) moves_.push_back(move);
  }
}

/// Returns whether it met an overlap, without which the recipe's choice for them is of no account.
bool Search::sweep_back(Move move, int far_begin, std::vector<Move>& found) {
  Variant& variant = variants_[move.variant];
  const Timeline& timeline = variant.timeline;
  Sweep& sweep = variant.sweep;
  const int end = move.recipe.end;
  sweep.start(move.recipe);
  bool overlaps = false;
  bool has_grown = false;
  int64_t plain_peak = 0;
  int narrowest = INT32_MAX;
  while (sweep.begin() > std::max(0, std::min(far_begin, end - kNearSteps))) {
    const Role role = sweep.extend();
    move.begin = sweep.begin();
    has_grown |= role.split != nullptr;
    overlaps |= role.overlaps;
    plain_peak = std::max(plain_peak, timeline.at(move.begin).level);
    if (has_grown && timeline.may_cut(move.begin)) {
      has_grown = false;
      const int held = size_class(timeline.bytes_across(move.begin));
      const bool is_near = end - move.begin <= kNearSteps;
      move.peak_bytes = is_near || held < narrowest || !sweep.may_grow() ? sweep.peak_bytes() : plain_peak;
      move.extra_cycles =
          sweep.extra_cycles() + variant.repeated_cycles[end] - variant.repeated_cycles[move.begin];
      // Each operator also takes flash, so the search should cut no finer than it must.
      move.price =
          move.extra_cycles + cost::kCyclesPerOperator * static_cast<double>(sweep.extra_operators());
      if (move.peak_bytes < plain_peak) found.push_back(move);
      if (!is_near) narrowest = std::min(narrowest, held);
    }
    if (!has_grown && !sweep.may_grow()) break;
  }
  return overlaps;
}

Search::Route Search::route_within(int64_t scratch_bytes) const {
  scratch_bytes = std::max(scratch_bytes, least_peak_);
  std::vector<double> price(variants_[0].junctions.back() + 1, INFINITY);
  std::vector<int> arrival(price.size());
  price[0] = 0;
  for (int index = 0; index < std::ssize(moves_); ++index) {
    const Move& move = moves_[index];
    if (move.peak_bytes > scratch_bytes || price[from(move)] + move.price >= price[to(move)]) continue;
    price[to(move)] = price[from(move)] + move.price;
    arrival[to(move)] = index;
  }
  Route route;
  for (size_t junction = price.size() - 1; junction > 0;) {
    const Move& move = moves_[route.moves.emplace_back(arrival[junction])];
    route.peak_bytes = std::max(route.peak_bytes, move.peak_bytes);
    route.extra_cycles += move.extra_cycles;
    junction = from(move);
  }
  std::ranges::reverse(route.moves);
  return route;
}

Banded Search::build(const Route& route) {
  const Network& widest = variants_.back().network;
  BandWriter writer({widest.tensors, {}, widest.inputs, widest.outputs});
  std::vector<Stretch> stretches;
  std::vector<std::pair<int, int>> written;  // The steps that each has become.
  for (const int index : route.moves) {
    const Move& move = moves_[index];
    Variant& variant = variants_[move.variant];
    const auto steps = std::span(variant.network.steps).subspan(move.begin, move.recipe.end - move.begin);
    if (move.recipe.rows == 0) {
      writer.add_whole(steps[0]);
      continue;
    }
    std::vector<Role> roles(steps.size());
    variant.sweep.start(move.recipe);
    for (size_t i = roles.size(); i-- > 0;) roles[i] = variant.sweep.extend();
    const int begin = writer.size();
    writer.add_stretch(steps, roles, variant.sweep.bands());
    written.emplace_back(begin, writer.size());
    stretches.push_back(describe(move, roles));
  }
  Network network = std::move(writer).finish();
  const Timeline timeline(network);
  for (size_t i = 0; i < stretches.size(); ++i)
    stretches[i].extra_cycles += timeline.cycles_between(written[i].first, written[i].second);
  npu::remove_dead_steps(network);
  return {std::move(network), std::move(stretches)};
}

/// Its extra cycles still lack those of the bands.
Stretch Search::describe(const Move& move, std::span<const Role> roles) const {
  const Variant& variant = variants_[move.variant];
  const double repeated = variant.repeated_cycles[move.recipe.end] - variant.repeated_cycles[move.begin];
  Stretch stretch{.axis = move.recipe.axis,
                  .bands = static_cast<int>(variant.sweep.bands()),
                  .extra_cycles = repeated - variant.timeline.cycles_between(move.begin, move.recipe.end),
                  .repeats_layers = repeated > 0};
  for (size_t i = 0; i < roles.size(); ++i) {
    if (!roles[i].split) continue;
    const std::vector<int>& nodes = variant.network.steps[move.begin + i].nodes;
    stretch.nodes.insert(stretch.nodes.end(), nodes.begin(), nodes.end());
    if (roles[i].overlaps) ++(roles[i].keeps ? stretch.kept_overlaps : stretch.recomputed_overlaps);
  }
  return stretch;
}

}  // namespace neutrond::fit
