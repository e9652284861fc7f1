#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/tensor_type.h"
#include "common/base/version.h"

namespace neutrond::litert {

enum class Code : int32_t {
#define ROW(name, code, ...) name = (code),
#include "common/formats/tflite/operators.inc"
#undef ROW
};

/// What an operator does with its operands. It decides the result's shape, and the constants that spell the
/// operator out.
enum class Form {
  foreign,      // We never write it.
  elementwise,  // One operand may be broadcast.
  rescale,      // One weight and one bias for every element.
  along_axis,   // Each line along one axis on its own.
  convolution,  // These three take [N,C,H,W].
  pool,
  resize,
  dense,   // [rows..., features...] to [rows..., outputs]. The features may be stored in any order.
  matmul,  // [B,M,K] by [B,K,N].
  reduce,  // The axes stay, with size 1.
  pad,
  concatenate,
  slice,
  transpose,  // These two cost nothing where the layouts of both sides agree.
  reshape,
};

/// How an operator's tensors must lie in memory.
enum class LayoutDemand { any, channels_last, row_major, axis_last };

inline constexpr Quantization kProbability{1.0F / 256, -128};
inline constexpr Quantization kTanhOutput{1.0F / 128, 0};
inline constexpr int kMaxTransposeRank = 6;

struct OperatorInfo {
  Form form = Form::foreign;
  size_t operands = 1;  // Without weights. 0 stands for any number.
  uint8_t options = 0;  // The number of its table in the union BuiltinOptions of LiteRT's schema.
  LayoutDemand layout = LayoutDemand::any;
  bool keeps_parameters = false;  // All its tensors share a scale and a zero point.
  std::optional<Quantization> fixed_output;
  bool may_overwrite = false;  // LiteRT may put the result in an operand's place.
  size_t max_rank = 5;
  Version since;  // The first SDK release that takes it.
};

const OperatorInfo& info_of(Code code);
/// "CONV_2D", or "operator 200" for a code that is not listed.
std::string name_of(Code code);
std::optional<Code> code_named(std::string_view name);

}  // namespace neutrond::litert
