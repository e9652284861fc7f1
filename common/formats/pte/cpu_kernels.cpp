#include "common/formats/pte/cpu_kernels.h"

#include <algorithm>

namespace neutrond {
namespace {

struct ListedKernel {
  std::string_view name;
  Version first;
};

#include "common/formats/pte/cpu_kernels.inc"

static_assert(std::ranges::is_sorted(kListedKernels, {}, &ListedKernel::name));

}  // namespace

Version newest_executorch() { return kNewestListed; }

bool is_executorchs_kernel(std::string_view kernel) {
  return kernel.starts_with("aten::") || kernel.starts_with("quantized_decomposed::") ||
         kernel.starts_with("dim_order_ops::");
}

bool is_in_executorchs_core(std::string_view kernel) {
  return kernel.starts_with("executorch_prim::") || kernel.starts_with("aten::sym_") ||
         kernel.starts_with("aten::_local_scalar_dense");
}

std::optional<Version> first_executorch_with(std::string_view kernel) {
  if (is_in_executorchs_core(kernel)) return Version{};
  const auto* found = std::ranges::lower_bound(kListedKernels, kernel, {}, &ListedKernel::name);
  if (found == std::end(kListedKernels) || found->name != kernel) return std::nullopt;
  // A kernel comes with a minor release, whose first wheel may have a later patch number.
  return found->first == kOldestListed ? Version{} : Version{found->first.major, found->first.minor, 0};
}

}  // namespace neutrond
