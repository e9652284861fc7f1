#pragma once

#include "compiler/npu/limits.h"

// Rewrites of a network. None changes a number that it computes.
namespace neutrond::npu {

/// Keeps one of the steps that compute the same from the same, as where two units share a float node. The
/// others are left unread.
void merge_duplicates(Network& network);

/// Lets each dense layer read past the reshapes before it. Its weights can then follow the layout of the
/// tensor that was flattened, which needs no transpose.
void fuse_flattens(Network& network);

void remove_dead_steps(Network& network);

/// Gives each step a layout, chosen to minimise the bytes transposed. A tensor is transposed once for each
/// order in which it is read but not written.
void choose_layouts(Network& network);

struct Pass {
  std::string_view name;
  void (*run)(Network&);
};

/// Layout comes last, because every other pass changes who reads what.
inline constexpr Pass kPipeline[] = {
    {"merge_duplicates", merge_duplicates},
    {"fuse_flattens", fuse_flattens},
    {"remove_dead_steps", remove_dead_steps},
    {"choose_layouts", choose_layouts},
};

/// Runs the passes, and verifies the network before the first and after the last.
Result<> run_passes(Network& network, const Target& target, std::span<const Pass> passes = kPipeline);

}  // namespace neutrond::npu
