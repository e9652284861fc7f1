#include "compiler/executorch/writer.h"

#include <map>
#include <set>

#include "common/formats/pte/format.h"
#include "compiler/executorch/file_builder.h"
#include "compiler/executorch/method_writer.h"

namespace neutrond {
namespace {

constexpr size_t kMaxFileBytes = FLATBUFFERS_MAX_BUFFER_SIZE;

std::unexpected<Error> too_large(size_t bytes) {
  return std::unexpected(Error{
      .code = ErrorCode::limit_exceeded,
      .message =
          fmt::format("the program would take about {} bytes, and the limit is {}", bytes, kMaxFileBytes),
      .seen = std::to_string(bytes),
      .limit = std::to_string(kMaxFileBytes)});
}

Result<PlannedMethod> plan_method(const Graph& graph, bool shares_state, FileData& data) {
  PlannedMethod method{graph, plan_memory(graph, shares_state)};
  method.buffers.resize(graph.values.size());
  for (const ValueId owner : method.memory.owners) {
    const Value& value = graph[owner];
    const std::optional<Array>& array = value.constant ? value.constant : value.initial_state;
    if (!array || array->elements() == 0) continue;
    BlobPool& pool = value.constant ? data.constants : data.initial_states;
    method.buffers[index_of(owner)] = 1 + pool.add(*array, value.type.dim_order);
    // Broadcast constants are filled in here, so stop before they fill the memory.
    if (pool.bytes() > kMaxFileBytes) return too_large(pool.bytes());
  }
  for (const Node& node : graph.nodes) {
    if (node.delegate) method.payloads[node.delegate.get()] = data.payloads.add(node.delegate->payload);
  }
  return method;
}

/// Gives state of one name the same place in every method.
void place_shared_state(std::vector<PlannedMethod>& methods) {
  std::map<std::pair<std::string_view, int64_t>, int64_t> offsets;
  std::vector<PlannedMethod*> sharers;
  int64_t end = 0;
  for (PlannedMethod& method : methods) {
    for (const ValueId owner : method.memory.owners) {
      MemoryPlan::Home& home = method.memory.homes[index_of(owner)];
      if (home.memory != Memory::shared_arena) continue;
      const Value& state = method.graph[owner];
      const auto [place, is_new] = offsets.try_emplace({state.qualified_name, state.type.bytes()}, end);
      if (is_new) end += padded_size(state.type.bytes());
      home.offset = place->second;
      sharers.push_back(&method);
    }
  }
  for (PlannedMethod* method : sharers) method->shared_arena_bytes = end;
}

Result<std::vector<PlannedMethod>> plan_methods(const Program& program, FileData& data) {
  std::vector<PlannedMethod> methods;
  for (const Graph& graph : program.methods) {
    ASSIGN_OR_RETURN(PlannedMethod method, plan_method(graph, program.methods.size() > 1, data));
    methods.push_back(std::move(method));
  }
  place_shared_state(methods);
  return methods;
}

/// An upper bound on the size of a method's tables. FlatBuffers cannot refuse to outgrow its 2 GiB.
size_t table_bytes(const Graph& graph) {
  constexpr size_t kTable = 64;
  size_t bytes = 8 * kTable + graph.name.size() + graph.input_spec.size() + graph.output_spec.size();
  const auto add_arguments = [&](const std::vector<Argument>& arguments) {
    for (const Argument& argument : arguments) {
      bytes += kTable;
      std::visit(
          [&]<typename Held>(const Held& held) {
            if constexpr (requires { held.size(); })
              bytes += held.size() * (std::is_same_v<Held, IntList> ? kTable : 8);
          },
          argument);
    }
  };
  add_arguments(graph.inputs);
  add_arguments(graph.outputs);
  for (const Value& value : graph.values)
    bytes += (4 + value.type.rank()) * kTable + value.qualified_name.size();
  for (const Node& node : graph.nodes) {
    bytes += 4 * kTable + node.op.size() + node.overload.size();
    add_arguments(node.arguments);
    if (!node.delegate) continue;
    bytes += (2 + node.delegate->scratch_bytes.size()) * kTable + node.delegate->backend.size();
    for (const CompileSpec& spec : node.delegate->compile_specs)
      bytes += kTable + spec.key.size() + spec.value.size();
  }
  return bytes;
}

}  // namespace

Result<Bytes> write_pte(const Program& program) {
  FileData data;
  ASSIGN_OR_RETURN(const std::vector<PlannedMethod> methods, plan_methods(program, data));
  size_t tables = 0;
  for (const Graph& graph : program.methods) tables += table_bytes(graph);
  std::vector<std::pair<std::string_view, uint32_t>> named_data;
  for (const NamedData& named : program.named_data) {
    named_data.emplace_back(named.key, data.named_data.add(named.data));
    tables += 64 + named.key.size();
  }
  if (const size_t bytes = data.file_bytes() + tables; bytes >= kMaxFileBytes) return too_large(bytes);

  FileBuilder file(data, tables);
  std::vector<flatbuffers::Offset<pte::Method>> written;
  written.reserve(methods.size());
  for (const PlannedMethod& method : methods) written.push_back(write_method(file.tables(), method));
  return file.finish(written, named_data);
}

Result<std::vector<int64_t>> arena_bytes_of(const Program& program) {
  FileData data;
  ASSIGN_OR_RETURN(const std::vector<PlannedMethod> methods, plan_methods(program, data));
  std::vector<int64_t> sizes;
  sizes.reserve(methods.size());
  for (const PlannedMethod& method : methods)
    sizes.push_back(method.memory.arena_bytes + method.shared_arena_bytes);
  return sizes;
}

Result<MethodNeeds> needs_of(const Graph& method) {
  FileData data;
  ASSIGN_OR_RETURN(const PlannedMethod planned, plan_method(method, /*shares_state=*/false, data));
  MethodNeeds needs{.arena_bytes = planned.memory.arena_bytes,
                    .constant_bytes = static_cast<int64_t>(data.constants.padded_bytes(pte::kAlignment))};
  std::set<std::string> kernels;
  for (size_t i = 0; i < method.nodes.size(); ++i) {
    const Node& node = method.nodes[i];
    const Emission emission = planned.memory.steps[i].emission;
    needs.elided.push_back(emission == Emission::view);
    needs.live_bytes.push_back(planned.memory.steps[i].live_bytes);
    std::string& kernel = needs.node_kernels.emplace_back();
    if (emission == Emission::view_and_clone) kernel = "aten::clone.out";
    if (emission == Emission::call && !node.delegate)
      kernel = node.overload.empty() ? node.op : node.op + "." + node.overload;
    if (!kernel.empty()) kernels.insert(kernel);
  }
  needs.kernels.assign(kernels.begin(), kernels.end());
  return needs;
}

}  // namespace neutrond
