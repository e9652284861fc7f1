#pragma once

#include <cstdint>
#include <vector>

#include "compiler/npu/litert/model.h"

// Estimates of what NXP's converter makes of a LiteRT model. docs/fitting.md and docs/time.md say where
// they come from and how far they err.
namespace neutrond::cost {

inline constexpr double kCyclesPerProduct = 1.05 / 64;
inline constexpr double kCyclesPerWrite = 1.57;

struct Work {
  int64_t multiply_accumulates = 0;
  int64_t writes = 0;  // In elements.

  double cycles() const {
    return kCyclesPerProduct * static_cast<double>(multiply_accumulates) +
           kCyclesPerWrite * static_cast<double>(writes);
  }
};

/// The converter folds a pad into its readers if they are all such windows,
bool absorbs_pad(litert::Code code);
/// and an activation of this kind into the layer with weights that only it reads.
bool is_fused_activation(litert::Code code);
bool is_constant_pad(litert::Code code);

/// One for each operator. Those that are folded away do none.
std::vector<Work> operator_work(const litert::Model& model);
Work work_of(const litert::Model& model);

/// For each operator, the scratch memory that is in use while it runs: the tensors that are alive then, but
/// for ports, constants and the results of operators that are folded away.
std::vector<int64_t> live_bytes(const litert::Model& model);
/// The peak of those.
int64_t scratch_bytes(const litert::Model& model);

}  // namespace neutrond::cost
