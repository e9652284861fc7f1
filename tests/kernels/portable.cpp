// The wheel registers optimized kernels in place of some portable ones, and a board has only the portable
// ones. It still holds five of those, as fallbacks. This puts them back in the registry of the calling
// process.

#include <executorch/runtime/kernel/kernel_runtime_context.h>
#include <executorch/runtime/kernel/operator_registry.h>

#include <map>
#include <optional>
#include <string_view>

namespace torch::executor::native {

using executorch::aten::ArrayRef;
using executorch::aten::MemoryFormat;
using executorch::aten::Scalar;
using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using Context = executorch::runtime::KernelRuntimeContext;

Tensor& div_out(Context&, const Tensor&, const Tensor&, Tensor&);
Tensor& div_scalar_out(Context&, const Tensor&, const Scalar&, Tensor&);
Tensor& grid_sampler_2d_out(Context&, const Tensor&, const Tensor&, int64_t, int64_t, bool, Tensor&);
Tensor& sum_dim_out(Context&, const Tensor&, std::optional<ArrayRef<int64_t>>, bool,
                    std::optional<ScalarType>, Tensor&);
Tensor& to_copy_out(Context&, const Tensor&, bool, std::optional<MemoryFormat>, Tensor&);

/// Returns how many kernels it replaced.
extern "C" int restore_portable_kernels() {
  using Stack = executorch::runtime::Span<executorch::runtime::EValue*>;
  const std::map<std::string_view, executorch::runtime::OpFunction> portable = {
      {"aten::div.out",
       [](Context& c, Stack s) { div_out(c, s[0]->toTensor(), s[1]->toTensor(), s[2]->toTensor()); }},
      {"aten::div.Scalar_out",
       [](Context& c, Stack s) { div_scalar_out(c, s[0]->toTensor(), s[1]->toScalar(), s[2]->toTensor()); }},
      {"aten::grid_sampler_2d.out",
       [](Context& c, Stack s) {
         grid_sampler_2d_out(c, s[0]->toTensor(), s[1]->toTensor(), s[2]->toInt(), s[3]->toInt(),
                             s[4]->toBool(), s[5]->toTensor());
       }},
      {"aten::sum.IntList_out",
       [](Context& c, Stack s) {
         sum_dim_out(c, s[0]->toTensor(), s[1]->toOptional<ArrayRef<int64_t>>(), s[2]->toBool(),
                     s[3]->toOptional<ScalarType>(), s[4]->toTensor());
       }},
      {"aten::_to_copy.out",
       [](Context& c, Stack s) {
         to_copy_out(c, s[0]->toTensor(), s[1]->toBool(), s[2]->toOptional<MemoryFormat>(), s[3]->toTensor());
       }},
  };
  int count = 0;
  for (const executorch::runtime::Kernel& kernel : executorch::runtime::get_registered_kernels()) {
    if (const auto found = portable.find(kernel.name_); found != portable.end()) {
      const_cast<executorch::runtime::Kernel&>(kernel).op_ = found->second;
      ++count;
    }
  }
  return count;
}

}  // namespace torch::executor::native
