#include <cmath>
#include <deque>

#include "common/formats/payload/temp_pool.h"
#include "compiler/cost/cost.h"
#include "compiler/cost/npu.h"
#include "compiler/cost/time.h"
#include "compiler/executorch/writer.h"
#include "compiler/fit/calls.h"
#include "compiler/fit/fit.h"
#include "compiler/fit/search.h"
#include "compiler/graph/quantizers.h"
#include "compiler/npu/limits.h"

namespace neutrond::fit {
namespace {

using litert::Model;
using partition::Placed;

/// A search's figure is seldom too low, and then by little.
constexpr int kMostBuilds = 5;
/// The budgets that a report shows, and that are tried for separate calls.
constexpr int kTrades = 12;

/// What the runtime takes from the temp pool for a call, beside the scratch.
int64_t runtime_bytes(const Graph& graph, const Node& call, const Model& model) {
  std::vector<bool> channels_last;
  for (const auto* ports : {&model.inputs, &model.outputs}) {
    for (const Model::Port& port : *ports) channels_last.push_back(port.channels_last);
  }
  return cost::call_bytes(graph, call, channels_last);
}

/// Calls `visit` with each partition's number and runtime_bytes().
void for_each_call(const Placed& placed, auto visit) {
  for (size_t number = 0; const Node& node : placed.graph.nodes) {
    if (!partition::is_partition(node)) continue;
    visit(number, runtime_bytes(placed.graph, node, placed.models[number]));
    ++number;
  }
}

int64_t whole_cycles(double cycles) { return std::llround(std::min(cycles, 0x1p62)); }

struct Needs {
  int64_t arena = 0;
  int64_t temp = 0;
  int64_t kernel_temp = 0;  // Of the calls that are not partitions.
  double cycles = 0;
  double products = 0;

  FittingReport::Trade trade() const { return {arena + temp, whole_cycles(cycles), whole_cycles(products)}; }
};

Result<Needs> measure(std::span<const Placed> methods) {
  Needs needs;
  Program program;
  for (const Placed& placed : methods) {
    program.methods.push_back(placed.graph);
    for (const Node& node : placed.graph.nodes)
      needs.kernel_temp = std::max(needs.kernel_temp, cost::node_bytes(placed.graph, node));
    for_each_call(placed, [&](size_t number, int64_t runtime) {
      const Model& model = placed.models[number];
      needs.temp = std::max(needs.temp, runtime + temp_pool::buffer_bytes(cost::scratch_bytes(model)));
      needs.cycles += cost::npu_time(cost::operator_times(model)).seconds * cost::kClockHz;
      needs.products += static_cast<double>(cost::work_of(model).multiply_accumulates);
    });
  }
  needs.temp = std::max(needs.temp, needs.kernel_temp);
  ASSIGN_OR_RETURN(const std::vector<int64_t> arenas, arena_bytes_of(program));
  for (const int64_t arena : arenas) needs.arena = std::max(needs.arena, arena);
  return needs;
}

/// Fits one partition. Its budgets and results are in bytes of the temp pool.
class PartitionFitter {
 public:
  struct Outcome {
    Model model;
    int64_t temp = 0;
    std::vector<Stretch> stretches;
  };

  PartitionFitter(const Network& network, const Model& model, int64_t runtime, const Options& options,
                  const Target& target)
      : network_(network),
        model_(model),
        runtime_(runtime),
        unfitted_(temp_for(cost::scratch_bytes(model))),
        options_(options),
        target_(target) {}

  int64_t unfitted() const { return unfitted_; }
  int64_t least() { return std::min(unfitted_, temp_for(search().least_peak())); }

  /// What fit() would give, without building it.
  std::pair<int64_t, double> temp_and_extra_cycles(int64_t budget) {
    if (unfitted_ <= budget) return {unfitted_, 0};
    const Search::Route route = search().route_within(scratch_within(budget));
    return {temp_for(route.peak_bytes), route.extra_cycles};
  }

  Result<Outcome> fit(int64_t budget) {
    Outcome best{model_, unfitted_};
    int64_t aim = scratch_within(budget);
    for (int builds = 1; best.temp > budget && builds <= kMostBuilds; ++builds) {
      const Search::Route route = search().route_within(builds < kMostBuilds ? aim : 0);
      ASSIGN_OR_RETURN(Outcome built, build(route));
      aim = std::min(route.peak_bytes - 1, aim - (built.temp - budget));
      if (built.temp < best.temp) best = std::move(built);
      if (route.peak_bytes <= search().least_peak()) break;
    }
    return best;
  }

 private:
  int64_t temp_for(int64_t scratch) const { return runtime_ + temp_pool::buffer_bytes(scratch); }
  int64_t scratch_within(int64_t budget) const {
    const int64_t unit = temp_pool::buffer_bytes(1);
    return std::max<int64_t>(budget - runtime_, 0) / unit * unit;
  }

  Search& search() {
    if (search_) return *search_;
    Network network = network_;
    for (size_t i = 0; i < network.inputs.size(); ++i) {
      if (model_.inputs[i].cpu_transposes) network.inputs[i].dim_order = channels_last_order(4);
    }
    for (size_t i = 0; i < network.outputs.size(); ++i) {
      if (model_.outputs[i].cpu_transposes) network.outputs[i].dim_order = channels_last_order(4);
    }
    return search_.emplace(std::move(network));
  }

  Result<Outcome> build(const Search::Route& route) {
    Banded banded = search().build(route);
    if (const Result<> verdict = npu::verify(banded.network, target_); !verdict) {
      return fail(ErrorCode::internal, "fitting left a broken network, which is a bug in neutrond: {}",
                  verdict.error().message);
    }
    // The network has its ports as the NPU sees them, and the program still sees them as it did.
    Model model = with_shared_constants(litert::to_model(banded.network, false));
    for (const auto side : {&Model::inputs, &Model::outputs}) {
      for (size_t i = 0; i < (model.*side).size(); ++i)
        (model.*side)[i].cpu_transposes = (model_.*side)[i].cpu_transposes;
    }
    int64_t scratch = cost::scratch_bytes(model);
    if (!options_.for_board) {
      Model on_host = model;
      litert::protect_from_in_place_operators(on_host);
      scratch = std::max(scratch, cost::scratch_bytes(on_host));
    }
    return Outcome{std::move(model), temp_for(scratch), std::move(banded.stretches)};
  }

  const Network& network_;
  const Model& model_;
  int64_t runtime_;
  int64_t unfitted_;
  const Options& options_;
  const Target& target_;
  std::optional<Search> search_;
};

class ProgramFitter {
 public:
  ProgramFitter(std::span<Method> methods, const Options& options, const Target& target)
      : methods_(methods), budget_(options.ram), target_(target) {
    for (size_t index = 0; index < methods.size(); ++index) {
      const Placed& placed = methods[index].placed;
      plain_.placed.push_back({placed.graph, placed.models, {}, placed.verdicts});
      for_each_call(placed, [&](size_t number, int64_t runtime) {
        fitters_.emplace_back(placed.networks[number], placed.models[number], runtime, options, target);
        places_.emplace_back(index, number);
      });
    }
  }

  Result<std::optional<FittingReport>> run() && {
    ASSIGN_OR_RETURN(plain_.needs, measure(plain_.placed));
    if (excess_of(plain_) <= 0 && !budget_.separate_calls) return std::nullopt;
    const int64_t temp_budget =
        std::min(budget_.temp_pool_beside(plain_.needs.arena), budget_.estimated_temp_pool);
    ASSIGN_OR_RETURN(Candidate fitted,
                     budget_.separate_calls ? in_separate_calls(temp_budget) : within(temp_budget));

    FittingReport report{.unfitted = plain_.needs.trade(),
                         .fitted = fitted.needs.trade(),
                         .trades = trades(),
                         .stretches = std::move(fitted.stretches),
                         .separate_calls = budget_.separate_calls};
    for (size_t index = 0; index < methods_.size(); ++index) {
      add_levels(methods_[index], fitted.placed[index], report);
      methods_[index].placed = std::move(fitted.placed[index]);
    }
    return report;
  }

 private:
  struct Candidate {
    std::vector<Placed> placed;  // By method.
    Needs needs;
    std::vector<FittingReport::Stretch> stretches;
  };

  int64_t excess_of(const Candidate& candidate) const {
    return std::max(budget_.excess(candidate.needs.arena, candidate.needs.temp),
                    candidate.needs.temp - budget_.estimated_temp_pool);
  }

  Result<Candidate> within(int64_t temp_budget) {
    // One pool serves all calls, so none gains by going below what another must have.
    int64_t floor = std::max(temp_budget, plain_.needs.kernel_temp);
    std::vector<std::pair<int64_t, PartitionFitter::Outcome>> outcomes;
    for (PartitionFitter& fitter : fitters_) {
      ASSIGN_OR_RETURN(PartitionFitter::Outcome outcome, fitter.fit(floor));
      floor = std::max(floor, outcome.temp);
      outcomes.emplace_back(floor, std::move(outcome));
    }
    Candidate candidate = plain_;
    for (size_t i = 0; i < fitters_.size(); ++i) {
      auto& [aim, outcome] = outcomes[i];
      if (aim < floor) {
        ASSIGN_OR_RETURN(PartitionFitter::Outcome cheaper, fitters_[i].fit(floor));
        if (cheaper.temp <= floor) outcome = std::move(cheaper);
      }
      const auto [method, number] = places_[i];
      candidate.placed[method].models[number] = std::move(outcome.model);
      for (const Stretch& stretch : outcome.stretches)
        candidate.stretches.push_back(describe(methods_[method].simplified, stretch));
    }
    if (budget_.separate_calls) {
      for (Placed& placed : candidate.placed) separate_calls(placed, target_.max_ports);
    }
    ASSIGN_OR_RETURN(candidate.needs, measure(candidate.placed));
    return candidate;
  }

  /// What passes between calls moves to the method pool, and the two pools peak at different times. So the
  /// search's figures no longer tell what fits.
  Result<Candidate> in_separate_calls(int64_t temp_budget) {
    ASSIGN_OR_RETURN(Candidate best, within(temp_budget));
    for (const int64_t aim : budgets_below(std::min(temp_budget, plain_.needs.temp))) {
      if (excess_of(best) <= 0) break;
      ASSIGN_OR_RETURN(Candidate next, within(aim));
      if (excess_of(next) < excess_of(best)) best = std::move(next);
    }
    return best;
  }

  /// In even ratios, down to the least that the temp pool can be.
  std::vector<int64_t> budgets_below(int64_t most) {
    int64_t least = std::max<int64_t>(plain_.needs.kernel_temp, 1);
    for (PartitionFitter& fitter : fitters_) {
      if (fitter.unfitted() > least) least = std::max(least, fitter.least());
    }
    std::vector<int64_t> budgets;
    for (int i = kTrades - 1; i >= 0 && most > least; --i) {
      const double ratio =
          std::pow(static_cast<double>(most) / static_cast<double>(least), 1.0 * i / kTrades);
      budgets.push_back(std::llround(static_cast<double>(least) * ratio));
    }
    return budgets;
  }

  std::vector<FittingReport::Trade> trades() {
    const Needs& plain = plain_.needs;
    std::vector<FittingReport::Trade> trades = {{plain.arena + plain.temp, whole_cycles(plain.cycles)}};
    for (const int64_t budget : budgets_below(plain.temp)) {
      Needs needs{.arena = plain.arena, .temp = plain.kernel_temp, .cycles = plain.cycles};
      for (PartitionFitter& fitter : fitters_) {
        const auto [temp, cycles] = fitter.temp_and_extra_cycles(budget);
        needs.temp = std::max(needs.temp, temp);
        needs.cycles += cycles;
      }
      if (needs.trade().ram_bytes < trades.back().ram_bytes) trades.push_back(needs.trade());
    }
    return trades;
  }

  static bool is_listed(const Node& node) { return !is_quantize(node) && !is_dequantize(node); }

  static FittingReport::Stretch describe(const Graph& graph, const Stretch& stretch) {
    std::vector<int> nodes = stretch.nodes;
    std::erase_if(nodes, [&](int index) { return !is_listed(graph.nodes[index]); });
    const auto [first, last] = std::ranges::minmax(nodes.empty() ? stretch.nodes : nodes);
    return {graph.name,
            graph.nodes[first].name,
            graph.nodes[last].name,
            stretch.axis,
            stretch.bands,
            stretch.kept_overlaps,
            stretch.recomputed_overlaps,
            whole_cycles(stretch.extra_cycles),
            stretch.repeats_layers};
  }

  static void add_levels(const Method& method, const Placed& fitted, FittingReport& report) {
    const auto levels_in = [](const Placed& placed) {
      std::vector<int64_t> levels(placed.verdicts.size());
      for_each_call(placed, [&](size_t number, int64_t runtime) {
        const Model& model = placed.models[number];
        const std::vector<int64_t> live = cost::live_bytes(model);
        for (size_t i = 0; i < live.size(); ++i) {
          for (const int node : model.operators[i].nodes)
            levels[node] = std::max(levels[node], runtime + temp_pool::buffer_bytes(live[i]));
        }
      });
      return levels;
    };
    const std::vector<int64_t> before = levels_in(method.placed);
    const std::vector<int64_t> after = levels_in(fitted);
    for (size_t i = 0; i < before.size(); ++i) {
      if (const Node& node = method.simplified.nodes[i]; before[i] > 0 && is_listed(node))
        report.levels.push_back({method.simplified.name, node.name, before[i], after[i]});
    }
  }

  std::span<Method> methods_;
  const RamBudget& budget_;
  const Target& target_;
  Candidate plain_;
  std::deque<PartitionFitter> fitters_;
  std::vector<std::pair<size_t, size_t>> places_;  // The method of each, and its number there.
};

}  // namespace

Result<std::optional<FittingReport>> fit_to_budget(std::span<Method> methods, const Options& options,
                                                   const Target& target) {
  if (!options.ram.is_set()) return std::nullopt;
  return ProgramFitter(methods, options, target).run();
}

}  // namespace neutrond::fit
