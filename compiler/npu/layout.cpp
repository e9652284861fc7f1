#include <algorithm>
#include <map>

#include "compiler/npu/min_cut.h"
#include "compiler/npu/passes.h"

// Choosing among all orders is NP-hard, but choosing between two layouts for every step at once is a
// minimum cut. So we start from one assignment, propose others, and take the best mixture each time.
namespace neutrond::npu {
namespace {

using Layouts = std::vector<Layout>;

/// A write or a read of a tensor, by a step or a port.
struct Access {
  int step = -1;
  bool writes = false;
  const Axes* port_order = nullptr;

  const Axes& order(const Layouts& layouts) const {
    if (port_order) return *port_order;
    return writes ? layouts[step].out : layouts[step].in;
  }
};

/// The accesses that want a tensor in one order.
struct Demand {
  bool is_certain = false;
  std::vector<int> if_kept;     // Steps that want it if they keep their layout,
  std::vector<int> if_changed;  // and steps that want it if they take the proposed one.
};

class LayoutSearch {
 public:
  explicit LayoutSearch(const Network& network) : network_(network), accesses_(network.tensors.size()) {
    for (const Port& input : network.inputs)
      accesses_of(input.tensor).push_back({-1, true, &input.dim_order});
    for (int index = 0; index < std::ssize(network.steps); ++index) {
      const Step& step = network.steps[index];
      for (const TensorId input : step.inputs) {
        if (!network.tensors[input].constant) accesses_of(input).push_back({index, false});
      }
      accesses_of(step.output).push_back({index, true});
      current_.push_back(
          *layout_reading(network.tensors, step, identity_order(shape_of(step.inputs[0]).size())));
    }
    for (const Port& output : network.outputs)
      accesses_of(output.tensor).push_back({-1, false, &output.dim_order});
  }

  Layouts run() {
    current_ = following_readers();
    cost_ = cost_of(current_);
    constexpr int kMostRounds = 3;
    for (int round = 0; round < kMostRounds && cost_ > 0; ++round) {
      const int64_t before = cost_;
      mix_in(following_writers());
      mix_in(following_readers());
      mix_in(all_reading(channels_last_order));
      mix_in(all_reading(identity_order));
      if (cost_ == before) break;
    }
    align_unit_axes();
    return std::move(current_);
  }

 private:
  std::vector<Access>& accesses_of(TensorId id) { return accesses_[index_of(id)]; }
  const Shape& shape_of(TensorId id) const { return network_.tensors[id].shape; }

  /// Of two choices that move as many bytes, the one with fewer transposes costs less.
  int64_t transpose_cost(TensorId id) const { return 16 * element_count(shape_of(id)) + 1; }

  /// The order in which a step's largest variable input is written.
  const Axes& order_at_hand(const Step& step, const Layouts& layouts) {
    const TensorId largest = std::ranges::max(step.inputs, {}, [&](TensorId id) {
      return network_.tensors[id].constant ? 0 : element_count(shape_of(id));
    });
    return accesses_of(largest).front().order(layouts);
  }

  Layouts following_writers() {
    Layouts layouts = current_;
    for (size_t i = 0; i < layouts.size(); ++i) {
      const Step& step = network_.steps[i];
      if (auto layout = layout_reading(network_.tensors, step, order_at_hand(step, layouts)))
        layouts[i] = *layout;
    }
    return layouts;
  }

  Layouts following_readers() {
    Layouts layouts = current_;
    for (size_t i = layouts.size(); i-- > 0;) {
      const Step& step = network_.steps[i];
      const Axes& wanted = accesses_of(step.output).back().order(layouts);
      if (auto layout = layout_writing(network_.tensors, step, wanted)) layouts[i] = *layout;
    }
    return layouts;
  }

  Layouts all_reading(Axes (*order_of_rank)(size_t)) const {
    Layouts layouts = current_;
    for (size_t i = 0; i < layouts.size(); ++i) {
      const Axes order = order_of_rank(layouts[i].in.size());
      if (auto layout = layout_reading(network_.tensors, network_.steps[i], order)) layouts[i] = *layout;
    }
    return layouts;
  }

  std::map<Axes, Demand> demands_on(TensorId id, const Layouts& kept, const Layouts& changed) {
    const Shape& shape = shape_of(id);
    std::map<Axes, Demand> demands;
    for (const Access& access : accesses_of(id)) {
      const Axes if_kept = without_unit_axes(shape, access.order(kept));
      const Axes if_changed = without_unit_axes(shape, access.order(changed));
      if (if_kept == if_changed) {
        demands[if_kept].is_certain = true;
      } else {
        demands[if_kept].if_kept.push_back(access.step);
        demands[if_changed].if_changed.push_back(access.step);
      }
    }
    return demands;
  }

  /// Whether every access wants the order of the first, in both assignments.
  bool is_settled(TensorId id, const Layouts& kept, const Layouts& changed) {
    const std::vector<Access>& accesses = accesses_of(id);
    return std::ranges::all_of(accesses, [&](const Access& access) {
      return access.order(kept) == accesses[0].order(kept) &&
             access.order(changed) == accesses[0].order(kept);
    });
  }

  int64_t cost_of(const Layouts& layouts) {
    int64_t cost = 0;
    for (size_t i = 0; i < accesses_.size(); ++i) {
      const auto id = static_cast<TensorId>(i);
      if (is_settled(id, layouts, layouts)) continue;
      cost += transpose_cost(id) * (std::ssize(demands_on(id, layouts, layouts)) - 1);
    }
    return cost;
  }

  /// Steps on the source's side of the cut keep their layout. Each order of a tensor is paid for once,
  /// through a vertex that all who want it must drag along.
  void mix_in(Layouts proposal) {
    if (cost_ == 0 || proposal == current_) return;
    MinCut cut;
    std::vector<int> vertex_of(proposal.size());
    for (int& vertex : vertex_of) vertex = cut.add_vertex();
    for (size_t i = 0; i < accesses_.size(); ++i) {
      const auto id = static_cast<TensorId>(i);
      if (is_settled(id, current_, proposal)) continue;
      for (const auto& [order, demand] : demands_on(id, current_, proposal)) {
        if (demand.is_certain) continue;
        const int any_kept = cut.add_vertex();
        cut.add_edge(any_kept, MinCut::kSink, transpose_cost(id));
        for (const int step : demand.if_kept) cut.add_edge(vertex_of[step], any_kept, MinCut::kUncuttable);
        const int any_changed = cut.add_vertex();
        cut.add_edge(MinCut::kSource, any_changed, transpose_cost(id));
        for (const int step : demand.if_changed)
          cut.add_edge(any_changed, vertex_of[step], MinCut::kUncuttable);
      }
    }

    const std::vector<bool> keeps = cut.solve();
    for (size_t i = 0; i < proposal.size(); ++i) {
      if (keeps[vertex_of[i]]) proposal[i] = current_[i];
    }
    if (const int64_t cost = cost_of(proposal); cost < cost_) {
      cost_ = cost;
      current_ = std::move(proposal);
    }
  }

  /// Orders that differ only in axes of size 1 cost a reshape, so let readers follow writers there.
  void align_unit_axes() {
    for (size_t i = 0; i < current_.size(); ++i) {
      const Step& step = network_.steps[i];
      const Axes& at_hand = order_at_hand(step, current_);
      if (at_hand == current_[i].in) continue;
      const std::optional<Layout> aligned = layout_reading(network_.tensors, step, at_hand);
      const auto reads_alike = [&](TensorId id) {
        return same_bytes(shape_of(id), aligned->in, current_[i].in);
      };
      if (aligned && std::ranges::all_of(step.inputs, reads_alike) &&
          same_bytes(shape_of(step.output), aligned->out, current_[i].out)) {
        current_[i] = *aligned;
      }
    }
  }

  const Network& network_;
  std::vector<std::vector<Access>> accesses_;  // By tensor. The writer comes first.
  Layouts current_;
  int64_t cost_ = 0;
};

}  // namespace

void choose_layouts(Network& network) {
  Layouts layouts = LayoutSearch(network).run();
  for (size_t i = 0; i < layouts.size(); ++i) network.steps[i].layout = std::move(layouts[i]);
}

}  // namespace neutrond::npu
