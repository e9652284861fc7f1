#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "common/base/error.h"
#include "compiler/graph/graph.h"

// What docs/fuzzing.md calls targets. Each takes any bytes, and aborts if the code under test misbehaves.
namespace neutrond::fuzz {

/// A way to store a program. With it, the fuzzer can change graphs as well as bytes.
struct ProgramFormat {
  Result<Program> (*read)(const Bytes&);
  Result<Bytes> (*write)(const Program&);
};

extern const ProgramFormat kPteFormat;
extern const ProgramFormat kTextFormat;
extern const ProgramFormat kEdgeGraphFormat;

Result<Bytes> write_edge_graph(const Program& program);

/// What `neutronc inspect` does with a file.
void inspect_file(const Bytes& file);

void run_pte(const Bytes& input);
void run_graph_text(const Bytes& input);
void run_edge_graph(const Bytes& input);
void run_tflite(const Bytes& input);
void run_payload(const Bytes& input);
void run_cache_entry(const Bytes& input);
void run_board_profile(const Bytes& input);

struct Target {
  std::string_view name;
  void (*run)(const Bytes&);
  const ProgramFormat* format = nullptr;
};

inline constexpr auto kTargets = std::to_array<Target>({
    {"pte", run_pte, &kPteFormat},
    {"graph_text", run_graph_text, &kTextFormat},
    {"edge_graph", run_edge_graph, &kEdgeGraphFormat},
    {"tflite", run_tflite},
    {"payload", run_payload},
    {"cache_entry", run_cache_entry},
    {"board_profile", run_board_profile},
});

/// Null if there is none of that name.
inline const Target* find_target(std::string_view name) {
  for (const Target& target : kTargets) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

inline void expect(bool holds, std::string_view claim) {
  if (holds) return;
  std::fputs(fmt::format("expected that {}\n", claim).c_str(), stderr);
  std::abort();
}

/// Whether a step succeeded. It may refuse its input, but must say why, and must not blame itself.
template <typename T>
bool accepted(const Result<T>& result) {
  if (result) return true;
  const Error& error = result.error();
  expect(error.code != ErrorCode::internal && !error.message.empty(),
         "no internal error occurs: " + error.message);
  return false;
}

/// The result of a step that has no right to fail.
template <typename T>
T must(Result<T> result, std::string_view claim) {
  if (!result) expect(false, fmt::format("{}: {}", claim, result.error().message));
  return *std::move(result);
}

}  // namespace neutrond::fuzz
