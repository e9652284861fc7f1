#include "common/formats/payload/payload.h"
#include "common/formats/tflite/litert_file.h"
#include "compiler/compiler.h"
#include "compiler/executorch/reader.h"
#include "compiler/executorch/writer.h"
#include "compiler/graph/text/text.h"
#include "compiler/graph/text/verifier.h"
#include "server/import/edge_graph.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/targets.h"

namespace neutrond::fuzz {
namespace {

/// A short line of text may rightly ask for as much data as the limit allows.
constexpr GraphLimits kTextLimits{.max_tensor_bytes = 1 << 20};

std::vector<TensorType> types_of(const Graph& graph, const std::vector<Argument>& ports) {
  std::vector<TensorType> types;
  for (const ValueId id : tensors_in(ports)) types.push_back(graph.type(id));
  return types;
}

void expect_same_ports(const Program& before, const Program& after) {
  expect(before.methods.size() == after.methods.size(), "every method survives");
  for (size_t i = 0; i < before.methods.size(); ++i) {
    const Graph& a = before.methods[i];
    const Graph& b = after.methods[i];
    expect(types_of(a, a.inputs) == types_of(b, b.inputs), "the inputs keep their types");
    expect(types_of(a, a.outputs) == types_of(b, b.outputs), "the outputs keep their types");
  }
}

void compile(const Program& program) {
  const Options options = options_for(program);
  const Result<Plan> planned = plan(program, options);
  if (!accepted(planned)) return;
  if (const Result<> sound = verify(planned->program); !sound) {
    expect(false, "the planned program is sound: " + sound.error().message);
  }

  const std::vector<Bytes>& payloads = planned->reference_payloads;
  for (const Bytes& model : planned->litert_models) must(read_litert_file(model), "a partition reads back");
  for (const Bytes& payload : payloads) must(read_payload(payload), "a payload reads back");
  const Result<Bytes> file = link(*planned, "NeutronReferenceBackend", payloads);
  if (!accepted(file)) return;

  const Program compiled = must(read_pte(*file), "the compiled program reads back");
  expect_same_ports(planned->program, compiled);
  const bool changes_ports = options.int8_inputs || options.int8_outputs || options.channels_last_inputs ||
                             options.channels_last_outputs;
  if (!changes_ports) expect_same_ports(program, compiled);
}

}  // namespace

const ProgramFormat kPteFormat = {[](const Bytes& file) { return read_pte(file); }, write_pte};
const ProgramFormat kTextFormat = {
    [](const Bytes& text) { return parse_program(text.view(), kTextLimits); },
    [](const Program& program) -> Result<Bytes> { return Bytes(to_text(program)); }};
const ProgramFormat kEdgeGraphFormat = {[](const Bytes& message) { return import_edge_graph(message); },
                                        write_edge_graph};

void run_pte(const Bytes& input) {
  inspect_file(input);
  if (const Result<Program> program = kPteFormat.read(input); accepted(program)) compile(*program);
}

void run_graph_text(const Bytes& input) {
  const Result<Program> program = kTextFormat.read(input);
  if (!accepted(program)) return;
  const std::string text = to_text(*program);
  expect(to_text(must(parse_program(text), "printed text parses")) == text, "printed text round-trips");
  compile(*program);
}

void run_edge_graph(const Bytes& input) {
  if (const Result<Program> program = kEdgeGraphFormat.read(input); accepted(program)) compile(*program);
}

}  // namespace neutrond::fuzz
