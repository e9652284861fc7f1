#include "compiler/executorch/reader.h"

#include <map>

#include "common/formats/pte/pte_file.h"
#include "compiler/executorch/method_reader.h"
#include "compiler/graph/text/verifier.h"

namespace neutrond {
namespace {

/// Runs before any method is read: a loop also counts with integers, which would pass for dynamic shapes.
Result<> check_instructions(const pte::File& file, const GraphLimits& limits) {
  int64_t count = 0;
  for (const pte::Method* method : or_empty(file.methods())) {
    if (const size_t chains = or_empty(method->chains()).size(); chains != 1) {
      return damaged("a method has {} instruction chains instead of one", chains);
    }
    for (const pte::Instruction* instruction : or_empty(method->chains()->Get(0)->instructions())) {
      ++count;
      if (instruction->action_type() == pte::Action::Jump ||
          instruction->action_type() == pte::Action::Move) {
        return fail(
            ErrorCode::unsupported_model,
            "the program has control flow, such as torch.cond or map. Export each branch or loop body "
            "as a method of its own, or use torch.where.");
      }
    }
  }
  return verify_node_count(count, limits);
}

/// "aten::_softmax" gives "softmax".
std::string_view stem_of(const Node& node) {
  std::string_view stem = node.delegate ? "delegate" : std::string_view(node.op);
  stem.remove_prefix(stem.rfind(':') + 1);
  const size_t first = stem.find_first_not_of('_');
  return first == std::string_view::npos ? "node"
                                         : stem.substr(first, stem.find_last_not_of('_') + 1 - first);
}

void name_nodes(Graph& graph) {
  std::map<std::string_view, int> counts;
  for (Node& node : graph.nodes) {
    const std::string_view stem = stem_of(node);
    node.name = fmt::format("{}_{}", stem, counts[stem]++);
  }
}

}  // namespace

Result<Program> read_pte(const Bytes& file, const GraphLimits& limits) {
  ASSIGN_OR_RETURN(PteFile pte, PteFile::open(file, limits));
  RETURN_IF_ERROR(check_instructions(pte.root(), limits));
  Program program;
  for (const pte::Method* method : or_empty(pte.root().methods())) {
    RETURN_IF_ERROR(pte.spend(sizeof(Graph)));
    ASSIGN_OR_RETURN(program.methods.emplace_back(), read_method(pte, *method, limits));
    name_nodes(program.methods.back());
  }
  for (const pte::NamedSegment* named : or_empty(pte.root().named_data())) {
    NamedData& data = program.named_data.emplace_back();
    ASSIGN_OR_RETURN(data.key, pte.text(named->key()));
    ASSIGN_OR_RETURN(data.data, pte.segment(named->segment()));
  }
  RETURN_IF_ERROR(verify(program, limits));
  return program;
}

}  // namespace neutrond
