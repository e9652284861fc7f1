#include "compiler/fit/repeats.h"

#include <map>
#include <ranges>
#include <set>

#include "compiler/fit/reach.h"

namespace neutrond::fit {
namespace {

constexpr int kChannels = 1;

/// The steps after `not_before` that lead to a mean of each channel, back to the layer that mixes channels.
std::set<int> steps_before_squeeze(const Network& network, const Timeline& timeline, int squeeze,
                                   int not_before) {
  constexpr int64_t kLeastShrinking = 16;
  constexpr size_t kMostSteps = 32;
  const npu::Tensors& tensors = network.tensors;
  const Step& mean = network.steps[squeeze];
  const Shape& squeezed = tensors[mean.output].shape;
  if ((mean.op.form() != Form::reduce && mean.op.form() != Form::pool) || squeezed.size() < 3 ||
      element_count(std::span(squeezed).subspan(2)) > 1 ||
      kLeastShrinking * element_count(squeezed) > element_count(tensors[mean.inputs[0]].shape)) {
    return {};
  }
  std::set<int> found;
  bool has_layer = false;
  for (std::vector<TensorId> open = {mean.inputs[0]}; !open.empty() && found.size() < kMostSteps;) {
    const int index = timeline[open.back()].writer;
    open.pop_back();
    if (index < not_before || found.contains(index)) continue;
    const Step& step = network.steps[index];
    const std::optional<Split> split = split_of(tensors, step, kChannels);
    if (!split || timeline[step.output].is_output) continue;
    found.insert(index);
    has_layer |= split->cuts_filter;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (split->operands[i].axis == kChannels) open.push_back(step.inputs[i]);
    }
    // A layer that takes all channels takes its pad along.
    if (!timeline.may_cut(index) && split->operands[0].axis != kChannels) found.insert(index - 1);
  }
  return has_layer && found.size() < kMostSteps ? found : std::set<int>();
}

}  // namespace

std::optional<Repeated> repeat_squeezed_layers(const Network& network, const Timeline& timeline) {
  Repeated result{.network = {network.tensors, {}, network.inputs, network.outputs},
                  .is_shared = std::vector(network.steps.size() + 1, true)};
  const auto append = [&](Step step, const std::map<TensorId, TensorId>& twins, bool is_repeat) {
    for (TensorId& input : step.inputs) input = twins.contains(input) ? twins.at(input) : input;
    result.network.steps.push_back(std::move(step));
    result.is_repeat.push_back(is_repeat);
  };

  std::set<int> pending;  // The steps to run again before the first that reads what they made.
  std::map<TensorId, TensorId> twins;
  int place_end = 0;
  for (int index = 0; index < timeline.size(); ++index) {
    const Step& step = network.steps[index];
    result.cuts.push_back(static_cast<int>(result.network.steps.size()));
    if (std::ranges::any_of(step.inputs,
                            [&](TensorId id) { return pending.contains(timeline[id].writer); })) {
      for (const int earlier : std::exchange(pending, {})) {
        Step twin = network.steps[earlier];
        twin.output = twins[network.steps[earlier].output] =
            result.network.tensors.add(network.tensors[twin.output]);
        append(std::move(twin), twins, true);
      }
    }
    append(step, twins, false);

    const std::set<int> found = steps_before_squeeze(network, timeline, index, place_end);
    int last_read = index;
    for (const int earlier : found | std::views::reverse) {
      const int read = timeline[network.steps[earlier].output].last_read;
      last_read = std::max(last_read, read);
      // Only what is read later, and what that is made of.
      const auto reads_it = [&](int later) {
        return std::ranges::count(network.steps[later].inputs, network.steps[earlier].output) > 0;
      };
      if (read > index || std::ranges::any_of(pending, reads_it)) pending.insert(earlier);
    }
    if (last_read == index) continue;
    place_end = last_read + 1;
    std::fill(result.is_shared.begin() + *found.begin() + 1, result.is_shared.begin() + place_end, false);
  }
  result.cuts.push_back(static_cast<int>(result.network.steps.size()));
  return twins.empty() ? std::nullopt : std::optional(std::move(result));
}

}  // namespace neutrond::fit
