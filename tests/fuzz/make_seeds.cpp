// fuzz_seeds OUT FOLDER... turns the files that it finds into seeds in OUT/TARGET, and runs each seed.
// A program (.pte, .txt) seeds the three program targets, and its partitions seed tflite and payload.

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <sstream>

#include "common/formats/payload/payload.h"
#include "compiler/compiler.h"
#include "compiler/payload/compose.h"
#include "tests/fuzz/targets.h"

namespace neutrond::fuzz {
namespace {

namespace fs = std::filesystem;

/// Larger seeds slow a fuzzer down more than they teach it.
constexpr uintmax_t kMaxSeedBytes = 64 << 10;

class SeedMaker {
 public:
  explicit SeedMaker(fs::path out) : out_(std::move(out)) {}

  void add_file(const fs::path& path) {
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    const Bytes file(std::move(content).str());
    const std::string kind = path.extension();
    if (kind == ".pte") add_program("pte", file);
    if (kind == ".txt") add_program("graph_text", file);
    if (kind == ".tflite") add_litert_model(file);
    if (kind == ".toml") add("board_profile", file);
    if (file.view().starts_with("NDCE")) add("cache_entry", file);
    // A finding in a binary format is kept under its target's name: cut-header.payload.
    if (kind == ".edge_graph" || kind == ".payload") add(kind.substr(1), file);
  }

  bool seeded_every_target() const { return counts_.size() == kTargets.size(); }

 private:
  void add(std::string_view target, const Bytes& seed) {
    find_target(target)->run(seed);
    if (seed.size() > kMaxSeedBytes) return;
    fs::create_directories(out_ / target);
    std::ofstream(out_ / target / std::to_string(counts_[std::string(target)]++), std::ios::binary)
        << seed.view();
  }

  void add_program(std::string_view target, const Bytes& file) {
    add(target, file);
    const Result<Program> program = find_target(target)->format->read(file);
    if (!program) return;
    for (const Target& other : kTargets) {
      if (other.format == nullptr || other.name == target) continue;
      if (const Result<Bytes> converted = other.format->write(*program)) add(other.name, *converted);
    }

    const Result<Plan> planned = plan(*program, {});
    if (!planned) return;
    const std::vector<Bytes>& payloads = planned->reference_payloads;
    for (const Bytes& model : planned->litert_models) add("tflite", model);
    for (const Bytes& payload : payloads) add("payload", payload);
    if (const Result<Bytes> linked = link(*planned, "NeutronReferenceBackend", payloads)) add("pte", *linked);
  }

  /// A converter's output also seeds the payload target, with NXP's kind of payload.
  void add_litert_model(const Bytes& file) {
    add("tflite", file);
    const Result<LiteRtFile> model = read_litert_file(file);
    if (!model) return;
    const auto graphs = read_neutron_graphs(*model);
    for (const NeutronGraph& graph : graphs.value_or(std::vector<NeutronGraph>())) {
      const Axes inputs = identity_order(graph.inputs.size());
      const Axes outputs = identity_order(graph.outputs.size());
      const Accepted taken{graph, {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
      const PartitionReport partition{.inputs = std::vector<Port>(graph.inputs.size()),
                                      .outputs = std::vector<Port>(graph.outputs.size())};
      if (const Result<Bytes> payload = neutron_payload(partition, taken)) add("payload", *payload);
    }
  }

  fs::path out_;
  std::map<std::string, int> counts_;
};

}  // namespace
}  // namespace neutrond::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): a missing folder should end the program with its name.
int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  using namespace neutrond::fuzz;
  expect(argc > 2, "the arguments are OUT FOLDER...");
  std::set<fs::path> files;
  for (const char* folder : std::span(argv + 2, argc - 2)) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file() && entry.file_size() <= kMaxSeedBytes) files.insert(entry.path());
    }
  }
  SeedMaker seeds(argv[1]);
  for (const fs::path& file : files) {
    // So that the last line names the file at fault.
    std::fputs((file.string() + "\n").c_str(), stderr);
    seeds.add_file(file);
  }
  expect(seeds.seeded_every_target(), "every target has a seed");
}
