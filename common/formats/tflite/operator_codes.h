#pragma once

#include <cstdint>
#include <string>

namespace neutrond::litert {

/// LiteRT's numbers for the built-in operators that we write, or expect in a converted model.
enum class Code : int32_t {
  add = 0,
  average_pool_2d = 1,
  concatenation = 2,
  conv_2d = 3,
  depthwise_conv_2d = 4,
  dequantize = 6,
  fully_connected = 9,
  logistic = 14,
  max_pool_2d = 17,
  mul = 18,
  relu = 19,
  relu_n1_to_1 = 20,
  relu6 = 21,
  reshape = 22,
  resize_bilinear = 23,
  softmax = 25,
  tanh = 28,
  custom = 32,
  pad = 34,
  transpose = 39,
  mean = 40,
  sub = 41,
  exp = 47,
  prelu = 54,
  maximum = 55,
  minimum = 57,
  padv2 = 60,
  slice = 65,
  transpose_conv = 67,
  log = 73,
  sum = 74,
  rsqrt = 76,
  reduce_max = 82,
  reduce_min = 89,
  resize_nearest_neighbor = 97,
  leaky_relu = 98,
  mirror_pad = 100,
  abs = 101,
  quantize = 114,
  hard_swish = 117,
  batch_matmul = 126,
  relu_0_to_1 = 152,
};

/// "CONV_2D", or "operator 200" for a code that is not listed.
std::string name_of(Code code);

}  // namespace neutrond::litert
