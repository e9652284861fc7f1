#include "common/formats/tflite/operator_codes.h"

namespace neutrond::litert {

std::string name_of(Code code) {
  switch (code) {
    case Code::add: return "ADD";
    case Code::average_pool_2d: return "AVERAGE_POOL_2D";
    case Code::concatenation: return "CONCATENATION";
    case Code::conv_2d: return "CONV_2D";
    case Code::depthwise_conv_2d: return "DEPTHWISE_CONV_2D";
    case Code::dequantize: return "DEQUANTIZE";
    case Code::fully_connected: return "FULLY_CONNECTED";
    case Code::logistic: return "LOGISTIC";
    case Code::max_pool_2d: return "MAX_POOL_2D";
    case Code::mul: return "MUL";
    case Code::relu: return "RELU";
    case Code::relu_n1_to_1: return "RELU_N1_TO_1";
    case Code::relu6: return "RELU6";
    case Code::reshape: return "RESHAPE";
    case Code::resize_bilinear: return "RESIZE_BILINEAR";
    case Code::softmax: return "SOFTMAX";
    case Code::tanh: return "TANH";
    case Code::custom: return "CUSTOM";
    case Code::pad: return "PAD";
    case Code::transpose: return "TRANSPOSE";
    case Code::mean: return "MEAN";
    case Code::sub: return "SUB";
    case Code::exp: return "EXP";
    case Code::prelu: return "PRELU";
    case Code::maximum: return "MAXIMUM";
    case Code::minimum: return "MINIMUM";
    case Code::padv2: return "PADV2";
    case Code::slice: return "SLICE";
    case Code::transpose_conv: return "TRANSPOSE_CONV";
    case Code::log: return "LOG";
    case Code::sum: return "SUM";
    case Code::rsqrt: return "RSQRT";
    case Code::reduce_max: return "REDUCE_MAX";
    case Code::reduce_min: return "REDUCE_MIN";
    case Code::resize_nearest_neighbor: return "RESIZE_NEAREST_NEIGHBOR";
    case Code::leaky_relu: return "LEAKY_RELU";
    case Code::mirror_pad: return "MIRROR_PAD";
    case Code::abs: return "ABS";
    case Code::quantize: return "QUANTIZE";
    case Code::hard_swish: return "HARD_SWISH";
    case Code::batch_matmul: return "BATCH_MATMUL";
    case Code::relu_0_to_1: return "RELU_0_TO_1";
  }
  return "operator " + std::to_string(static_cast<int32_t>(code));
}

}  // namespace neutrond::litert
