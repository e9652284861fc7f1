#include <algorithm>

#include "compiler/cost/cost.h"
#include "compiler/cost/time.h"
#include "compiler/graph/arguments.h"
#include "compiler/graph/quantizers.h"

// No time is published for ExecuTorch's portable kernels on a Cortex-M33. They are plain loops, and these
// cycles are judged from what such a loop does, and from how the kernels compare on a host.
namespace neutrond::cost {
namespace {

/// Finding the kernel, checking its arguments and resizing its results.
constexpr double kCyclesPerKernel = 1000;
constexpr double kCyclesPerCopiedByte = 1;
constexpr double kCyclesPerTransposedByte = 10;
/// The kernel computes both operands' positions from their coordinates for each product.
constexpr double kCyclesPerConvolvedProduct = 25;
constexpr double kCyclesPerMatrixProduct = 8;
constexpr double kCyclesPerPooledElement = 100;
/// It rounds, and converts to a 64-bit integer, which takes a library call.
constexpr double kCyclesToQuantize = 60;
constexpr double kCyclesToDequantize = 12;
constexpr double kCyclesPerElement = 20;
/// The FPU has single precision only.
constexpr double kDoubleSlowdown = 5;

/// These move whole runs of bytes.
constexpr Schema kCopies =
    "alias_copy|cat|clone|constant_pad_nd|copy|copy_|detach_copy|embedding|empty|expand_copy|fill|full|"
    "full_like|index_select|lift_fresh_copy|narrow_copy|ones|repeat|select_copy|slice_copy|split_copy|"
    "split_with_sizes_copy|squeeze_copy|stack|unbind_copy|unsqueeze_copy|view_copy|zeros";

struct Rate {
  Schema operators;
  double cycles;
  bool counts_input = false;  // For each element of the first operand, and not of the first result.
};

constexpr Rate kRates[] = {
    {"acos|acosh|asin|asinh|atan|atan2|atanh|cos|cosh|elu|erf|exp|expm1|gelu|glu|log|log10|log1p|log2|logit|"
     "pow|sigmoid|sin|sinh|tan|tanh",
     80},
    {"as_strided_copy|diagonal_copy|permute_copy|pixel_shuffle|pixel_unshuffle|reflection_pad1d|"
     "reflection_pad2d|reflection_pad3d|replication_pad1d|replication_pad2d|replication_pad3d|t_copy|"
     "transpose_copy|unfold_copy|dim_order_ops::_clone_dim_order|dim_order_ops::_to_dim_order_copy",
     40},
    {"flip|gather|grid_sampler_2d|index|index_put|index_put_|roll|scatter|scatter_add", 150},
    {"upsample_bilinear2d|_upsample_bilinear2d_aa|_upsample_bicubic2d_aa", 100},
    {"_adaptive_avg_pool2d|amax|amin|any|argmax|argmin|cumsum|max|mean|min|prod|sum", 30, true},
    {"_native_batch_norm_legit|native_group_norm|native_layer_norm|var|var_mean", 50, true},
    {"_log_softmax|_softmax", 150, true},
    {"sort|topk", 400, true},
};

constexpr TimeEstimate cpu_time(double cycles) { return time_of(cycles, 1.0 / 3, 3); }

double window_of(const Call& pool) {
  const IntList sizes = pool.ints("kernel_size");
  return sizes.empty() ? 1 : std::abs(static_cast<double>(sizes.front()) * static_cast<double>(sizes.back()));
}

double loop_cycles(const Graph& graph, const Node& node) {
  const TensorType& result = graph.type(node.outputs[0]);
  const auto results = static_cast<double>(result.elements());
  if (is_quantize(node)) return kCyclesToQuantize * results;
  if (is_dequantize(node)) return kCyclesToDequantize * results;
  if (kCopies.lists(node.op)) {
    double bytes = 0;
    for (const ValueId id : node.outputs) bytes += static_cast<double>(graph.type(id).bytes());
    return kCyclesPerCopiedByte * bytes;
  }

  const double slowdown = result.dtype == DType::f64 ? kDoubleSlowdown : 1;
  if (const auto products = static_cast<double>(multiply_accumulates(graph, node)); products > 0)
    return slowdown * products *
           (kConvolution.lists(node.op) ? kCyclesPerConvolvedProduct : kCyclesPerMatrixProduct);
  for (const Schema* schema : {&kMaxPool, &kAveragePool}) {
    if (const auto pool = match(node, *schema))
      return slowdown * kCyclesPerPooledElement * window_of(*pool) * results;
  }
  const auto* rate = std::ranges::find_if(kRates, [&](const Rate& r) { return r.operators.lists(node.op); });
  if (rate == std::end(kRates)) return slowdown * kCyclesPerElement * results;
  const TensorList operands = tensors_in(node.arguments);
  const bool counts_input = rate->counts_input && !operands.empty();
  return slowdown * rate->cycles *
         (counts_input ? static_cast<double>(graph.type(operands[0]).elements()) : results);
}

}  // namespace

TimeEstimate transposition_time(const litert::Model& model) {
  return cpu_time(kCyclesPerTransposedByte * static_cast<double>(model.cpu_transposed_bytes()));
}

TimeEstimate kernel_time(const Graph& graph, const Node& node) {
  return cpu_time(kCyclesPerKernel + (node.outputs.empty() ? 0 : loop_cycles(graph, node)));
}

}  // namespace neutrond::cost
