#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/base/tensor_type.h"
#include "common/formats/payload/facts.h"

// What ExecuTorch takes from its temp pool during one instruction. Its Neutron runtime does not check that it
// got the memory, so every figure that a user sees for that pool is counted here.
namespace neutrond::temp_pool {

/// The runtime gives the NPU channels-last bytes, which a contiguous tensor of several channels is not.
/// `channels_last` is the operand's format flag in the payload's header.
bool is_transposed_on_cpu(const Shape& shape, const Axes& dim_order, bool channels_last);

/// What a buffer of this size takes from the pool.
int64_t buffer_bytes(int64_t size);

/// The runtime's own part: its two pointer tables, and the buffer_bytes() of the transposed operands.
int64_t runtime_bytes(int64_t inputs, int64_t outputs, int64_t transposition_bytes);

/// The converter's part, and the same without alignment.
int64_t converter_bytes(const ConverterFacts& facts);
int64_t unaligned_bytes(const ConverterFacts& facts);

/// Of ExecuTorch's CPU kernels, those that sort use the pool. This is the position of their axis among their
/// arguments, and unset for any other kernel.
std::optional<size_t> sorted_axis_argument(std::string_view op, std::string_view overload);

/// What such a kernel takes for the shape of its first argument.
int64_t sorting_bytes(const Shape& shape, int64_t axis);

}  // namespace neutrond::temp_pool
