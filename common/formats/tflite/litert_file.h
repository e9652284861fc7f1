#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/tensor_type.h"
#include "common/formats/tflite/operators.h"

namespace neutrond {

/// The wiring of a .tflite file's first subgraph, whoever wrote it. Every index in it is valid.
struct LiteRtFile {
  struct Tensor {
    std::string name;
    std::string type;  // "int8"
    Shape shape;
    std::optional<Quantization> quantization;  // If it has one scale.
    Bytes data;                                // Empty unless it is constant.
  };

  struct Operator {
    litert::Code code = litert::Code::custom;
    std::string name;         // "CONV_2D", or a custom operator's own name.
    std::vector<int> inputs;  // Without the optional ones that are absent.
    std::vector<int> outputs;
  };

  std::string description;
  size_t subgraphs = 0;
  std::vector<Tensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operator> operators;
};

bool has_litert_identifier(const Bytes& file);

/// Takes any bytes. Time and memory are linear in their size. Errors are `invalid_model`.
Result<LiteRtFile> read_litert_file(const Bytes& file);

}  // namespace neutrond
