#include "compiler/cpu/legalize.h"

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>

#include "common/formats/pte/cpu_kernels.h"
#include "compiler/aten/decompose.h"
#include "compiler/cpu/dim_orders.h"
#include "compiler/cpu/kernel_bugs.h"
#include "compiler/cpu/tolerance.h"
#include "compiler/graph/text/verifier.h"
#include "compiler/graph/uses.h"
#include "compiler/passes/passes.h"

namespace neutrond::cpu {
namespace {

/// A substitute's own calls may need substitutes.
constexpr int kMostNesting = 4;
/// What substitutes may add to a method, so that a small file cannot cost much.
constexpr int64_t kMostNewValues = 200'000;
constexpr int64_t kMostNewConstantBytes = int64_t{64} << 20;

std::string kernel_of(const Node& node) {
  return node.overload.empty() ? node.op : node.op + "." + node.overload;
}

/// "node sort (model.py:12: x.sort())", with the innermost line that is not a library's.
std::string place_of(const Node& node) {
  if (!node.source || node.source->empty()) return "node " + node.name;
  const auto is_own = [](const SourceFrame& frame) {
    std::string path = frame.file;
    std::ranges::replace(path, '\\', '/');
    return !path.contains("/torch/nn/") && !path.contains("/site-packages/") &&
           !path.contains("/dist-packages/");
  };
  const auto own = std::find_if(node.source->rbegin(), node.source->rend(), is_own);
  const SourceFrame& frame = own == node.source->rend() ? node.source->back() : *own;
  return fmt::format("node {} ({}:{}{}{})", node.name, frame.file, frame.line, frame.text.empty() ? "" : ": ",
                     frame.text);
}

const StandIn* find_stand_in(const Node& node) {
  static const std::vector<StandIn> kStandIns = [] {
    std::vector<StandIn> all = pooling_stand_ins();
    std::ranges::copy(sorting_stand_ins(), std::back_inserter(all));
    return all;
  }();
  const auto found = std::ranges::find_if(kStandIns, [&](const StandIn& entry) {
    return entry.outputs == node.outputs.size() && match(node, entry.schema);
  });
  return found == kStandIns.end() ? nullptr : &*found;
}

/// Another backend may have kept to_edge from decomposing the operator.
bool decompose(Substitution& s) { return aten::expand(s.graph(), s.node, s.calls()); }

/// Why a call cannot stay as it is.
struct Obstacle {
  std::string_view rule;
  std::string what;  // Follows "calls KERNEL, but".
  std::string remedy;
  Substitute substitute = nullptr;
  std::optional<Version> gone_in;
  Schema schema;  // By which the substitute reads the arguments.
};

class Firmware {
 public:
  explicit Firmware(const Options& options)
      : is_named_(options.executorch.has_value()),
        release_(options.executorch.value_or(kOldestUsualExecuTorch)),
        extra_kernels_(options.extra_kernels.begin(), options.extra_kernels.end()) {}

  std::optional<Obstacle> obstacle_to(const Graph& graph, const Node& node) const {
    if (!is_executorchs_kernel(node.op)) return std::nullopt;
    const std::string kernel = kernel_of(node);
    const std::optional<Version> first = first_executorch_with(kernel);
    const bool is_missing = !first || release_ < *first;
    if (is_missing && has_extra(node)) return std::nullopt;
    if (const KernelBug* bug = find_kernel_bug(graph, node, release_)) {
      return Obstacle{"kernel.differs",
                      fmt::format("ExecuTorch's kernel {}", bug->what),
                      "Compute it another way in the model.",
                      bug->substitute,
                      bug->fixed_in,
                      bug->schema};
    }
    if (!is_missing) return std::nullopt;
    const StandIn* stand_in = find_stand_in(node);
    return Obstacle{
        "kernel.missing",
        fmt::format("ExecuTorch{} has no such kernel, so the program would not load",
                    first ? " " + release_.text() : ""),
        fmt::format(
            "Compute it another way in the model. If the firmware adds this kernel, list it in the board "
            "profile's `kernels`, or pass --extra-kernel {} (`extra_kernels` in Python).",
            kernel),
        stand_in ? stand_in->substitute : decompose,
        first,
        stand_in ? stand_in->schema : Schema()};
  }

  /// With no release named, what only an old one cannot run is the user's to weigh.
  bool may_overlook(const Obstacle& obstacle) const { return !is_named_ && obstacle.gone_in; }

 private:
  bool has_extra(const Node& node) const {
    const auto is_listed = [&](const std::string& name) {
      return extra_kernels_.contains(name) ||
             (name.starts_with("aten::") && extra_kernels_.contains(name.substr(6)));
    };
    return is_listed(node.op) || is_listed(kernel_of(node));
  }

  bool is_named_;
  Version release_;
  std::set<std::string> extra_kernels_;
};

std::string needs_newer(const Node& node, const Obstacle& obstacle) {
  return fmt::format(
      "{} needs ExecuTorch {}.{} or later for {}. Name the firmware's release, to have that checked",
      place_of(node), obstacle.gone_in->major, obstacle.gone_in->minor, kernel_of(node));
}

class Substituter {
 public:
  Substituter(Graph& method, const Options& options, std::vector<std::string>& warnings)
      : graph_(method), firmware_(options), warnings_(warnings) {}

  /// Returns whether any call changed.
  Result<bool> run(const std::vector<bool>& elided) && {
    size_t first = 0;
    while (first < elided.size() && (elided[first] || !firmware_.obstacle_to(graph_, graph_.nodes[first])))
      ++first;
    if (first == elided.size()) return false;

    const Uses uses(graph_);
    for (size_t i = 0; i < graph_.values.size(); ++i)
      unused_.push_back(!uses.is_used(static_cast<ValueId>(i)));
    std::vector<Node> nodes;
    for (size_t i = 0; i < elided.size(); ++i) {
      const Node& node = graph_.nodes[i];
      const auto obstacle = elided[i] ? std::nullopt : firmware_.obstacle_to(graph_, node);
      const size_t known_values = graph_.values.size();
      const bool is_replaced = obstacle && substitute(node, *obstacle, nodes);
      RETURN_IF_ERROR(charge_values_from(known_values));
      if (is_replaced) continue;
      if (obstacle && !firmware_.may_overlook(*obstacle)) return refusal(node, *obstacle);
      if (obstacle && warned_.insert(node.op).second) warnings_.push_back(needs_newer(node, *obstacle));
      nodes.push_back(node);
    }
    graph_.nodes = std::move(nodes);
    return true;
  }

 private:
  Result<> charge_values_from(size_t first) {
    for (const Value& value : std::span(graph_.values).subspan(first)) {
      ++new_values_;
      if (value.constant) new_constant_bytes_ += value.type.bytes();
    }
    if (new_values_ <= kMostNewValues && new_constant_bytes_ <= kMostNewConstantBytes) return {};
    return fail(ErrorCode::limit_exceeded,
                "rewriting the CPU calls of {} would add more than {} tensors or {} bytes of constants",
                graph_.name, kMostNewValues, kMostNewConstantBytes);
  }

  bool substitute(const Node& node, const Obstacle& obstacle, std::vector<Node>& nodes) {
    std::vector<Node> calls;
    if (!expand(node, obstacle, calls, 0)) return false;
    // The report takes a node for removed if a view bears its name.
    const auto works = [](const Node& call) {
      return call.op != "aten::view_copy" && call.op != "aten::permute_copy";
    };
    for (Node& call : calls) call.name = node.name + " step";
    const auto last = std::find_if(calls.rbegin(), calls.rend(), works);
    (last == calls.rend() ? calls.back() : *last).name = node.name;
    std::ranges::move(calls, std::back_inserter(nodes));
    return true;
  }

  bool expand(const Node& node, const Obstacle& obstacle, std::vector<Node>& calls, int depth) {
    std::vector<Node> steps;
    Substitution substitution(graph_, unused_, {node, obstacle.schema}, steps);
    if (!obstacle.substitute || depth == kMostNesting || node.overwrites || node.outputs.empty() ||
        !obstacle.substitute(substitution)) {
      return false;
    }
    // Shapes that contradict the arguments can give a step any size at all.
    for (const Node& step : steps) {
      const auto is_sound = [&](ValueId id) { return verify(graph_.type(id), GraphLimits{}).has_value(); };
      if (!std::ranges::all_of(step.outputs, is_sound)) return false;
    }
    for (Node& step : steps) {
      if (const std::optional<Obstacle> next = firmware_.obstacle_to(graph_, step)) {
        if (!expand(step, *next, calls, depth + 1)) return false;
      } else {
        calls.push_back(std::move(step));
      }
    }
    return true;
  }

  static std::unexpected<Error> refusal(const Node& node, const Obstacle& obstacle) {
    std::string upgrade;
    if (obstacle.gone_in)
      upgrade =
          fmt::format(" ExecuTorch {}.{} can run it.", obstacle.gone_in->major, obstacle.gone_in->minor);
    auto refused = fail(ErrorCode::unsupported_model, "{} calls {} on the CPU, but {}.{} {}", place_of(node),
                        kernel_of(node), obstacle.what, upgrade, obstacle.remedy);
    refused.error().node = node.name;
    return refused;
  }

  Graph& graph_;
  Firmware firmware_;
  std::vector<std::string>& warnings_;
  std::vector<bool> unused_;
  std::set<std::string> warned_;
  int64_t new_values_ = 0;
  int64_t new_constant_bytes_ = 0;
};

}  // namespace

void normalize_pools(Graph& method) {
  for (Node& node : method.nodes) {
    if (std::optional<std::vector<Argument>> arguments = as_plain_max_pool(method, node)) {
      node.op = "aten::max_pool2d_with_indices";
      node.arguments = *std::move(arguments);
    }
  }
}

Result<MethodNeeds> legalize(Graph& method, const Options& options, std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(MethodNeeds needs, needs_of(method));
  ASSIGN_OR_RETURN(const bool substituted, Substituter(method, options, warnings).run(needs.elided));
  if (substituted) {
    passes::remove_dead_nodes(method);
    ASSIGN_OR_RETURN(needs, needs_of(method));
  }
  if (!legalize_dim_orders(method, needs.elided)) return needs;
  passes::remove_dead_nodes(method);
  return needs_of(method);
}

Result<> review(const Graph& method, const Options& options, Report& report) {
  ASSIGN_OR_RETURN(const MethodNeeds needs, needs_of(method));
  const Firmware firmware(options);
  const Uses uses(method);
  std::unordered_map<std::string, size_t> entries;
  for (size_t i = 0; i < report.nodes.size(); ++i) {
    if (report.nodes[i].method == method.name) entries.emplace(report.nodes[i].name, i);
  }
  for (size_t i = 0; i < method.nodes.size(); ++i) {
    const Node& node = method.nodes[i];
    // ExecuTorch's own writer calls no kernel for a view either, unless it is an output.
    if (node.op == "aten::view_copy" && needs.elided[i] && !uses.is_output(node.outputs[0])) continue;
    std::optional<Obstacle> obstacle = firmware.obstacle_to(method, node);
    if (obstacle && firmware.may_overlook(*obstacle)) {
      report.warnings.push_back(needs_newer(node, *obstacle));
      obstacle.reset();
    }
    if (!obstacle && !takes_its_dim_orders(method, node)) {
      obstacle =
          Obstacle{"kernel.dim_order", "ExecuTorch's kernel is not known to be right in these dim orders",
                   "Export the model with contiguous inputs and weights."};
    }
    if (!obstacle) continue;
    const auto [entry, is_new] = entries.try_emplace(node.name, report.nodes.size());
    if (is_new) {
      report.nodes.push_back(
          {.method = method.name, .name = node.name, .op = node.op, .placement = Placement::removed});
    }
    report.nodes[entry->second].reasons.push_back(
        {.rule = std::string(obstacle->rule),
         .message =
             fmt::format("{} calls {} on the CPU, but {}.", place_of(node), kernel_of(node), obstacle->what),
         .remedy = obstacle->remedy});
  }
  return {};
}

}  // namespace neutrond::cpu
