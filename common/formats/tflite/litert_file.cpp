#include "common/formats/tflite/litert_file.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "tflite_generated.h"

namespace neutrond {
namespace {

template <typename Vector>
size_t length_of(const Vector* vector) {
  return vector == nullptr ? 0 : vector->size();
}

std::unexpected<Error> damaged_litert(std::string_view how) {
  return fail(ErrorCode::invalid_model, "the LiteRT model is damaged: {}", how);
}

std::string type_name(tflite::ElementType type) {
  constexpr std::array kNames{"float32", "float16", "int32",     "uint8", "int64",  "string",
                              "bool",    "int16",   "complex64", "int8",  "float64"};
  const auto number = static_cast<uint8_t>(type);
  return number < kNames.size() ? kNames[number] : fmt::format("type {}", number);
}

std::optional<Quantization> per_tensor(const tflite::Quantization* stored) {
  if (stored == nullptr || length_of(stored->scales()) != 1) return std::nullopt;
  int64_t zero_point = 0;
  // Writers do not all align these vectors to 8 bytes.
  if (length_of(stored->zero_points()) > 0) {
    std::memcpy(&zero_point, stored->zero_points()->Data(), sizeof zero_point);
  }
  return Quantization{stored->scales()->Get(0),
                      static_cast<int32_t>(std::clamp<int64_t>(zero_point, INT32_MIN, INT32_MAX))};
}

class LiteRtReader {
 public:
  explicit LiteRtReader(const Bytes& file)
      : file_(file), model_(*tflite::GetModel(file.data())), allowance_(8 * file.size()) {}

  Result<LiteRtFile> read() && {
    result_.subgraphs = length_of(model_.subgraphs());
    if (result_.subgraphs == 0) return damaged_litert("it has no subgraph");
    const tflite::Subgraph& graph = *model_.subgraphs()->Get(0);
    ASSIGN_OR_RETURN(result_.description, text(model_.description()));
    for (size_t i = 0; i < length_of(graph.tensors()); ++i) RETURN_IF_ERROR(add(*graph.tensors()->Get(i)));
    ASSIGN_OR_RETURN(result_.inputs, indices(graph.inputs()));
    ASSIGN_OR_RETURN(result_.outputs, indices(graph.outputs()));
    for (size_t i = 0; i < length_of(graph.operators()); ++i) {
      RETURN_IF_ERROR(add(*graph.operators()->Get(i)));
    }
    return std::move(result_);
  }

 private:
  // Tables can share a string or a vector, so a small file could otherwise unfold into a huge one.
  Result<> charge(size_t items) {
    if (items > allowance_) return damaged_litert("it describes far more than a file of its size can hold");
    allowance_ -= items;
    return {};
  }

  Result<std::string> text(const flatbuffers::String* stored) {
    RETURN_IF_ERROR(charge(length_of(stored)));
    return stored == nullptr ? std::string() : stored->str();
  }

  Result<std::vector<int>> indices(const flatbuffers::Vector<int32_t>* stored) {
    std::vector<int> result;
    for (size_t i = 0; i < length_of(stored); ++i) {
      RETURN_IF_ERROR(charge(1));
      const int index = stored->Get(i);
      if (index == -1) continue;
      if (index < 0 || static_cast<size_t>(index) >= result_.tensors.size()) {
        return damaged_litert(fmt::format("it refers to tensor {} of {}", index, result_.tensors.size()));
      }
      result.push_back(index);
    }
    return result;
  }

  Result<> add(const tflite::Tensor& stored) {
    LiteRtFile::Tensor tensor{.type = type_name(stored.element_type()),
                              .quantization = per_tensor(stored.quantization())};
    ASSIGN_OR_RETURN(tensor.name, text(stored.name()));
    RETURN_IF_ERROR(charge(length_of(stored.shape())));
    if (stored.shape() != nullptr) tensor.shape.assign(stored.shape()->begin(), stored.shape()->end());
    if (stored.buffer() < length_of(model_.buffers())) {
      if (const auto* data = model_.buffers()->Get(stored.buffer())->data()) {
        tensor.data = file_.slice(data->Data() - file_.data(), data->size());
      }
    } else if (stored.buffer() != 0) {
      return damaged_litert("a tensor refers to a buffer that does not exist");
    }
    result_.tensors.push_back(std::move(tensor));
    return {};
  }

  Result<> add(const tflite::Operator& stored) {
    if (stored.code_index() >= length_of(model_.operator_codes())) {
      return damaged_litert("an operator refers to a code that does not exist");
    }
    const tflite::OperatorCode& code = *model_.operator_codes()->Get(stored.code_index());
    LiteRtFile::Operator op{.code = litert::Code{std::max<int32_t>(code.short_code(), code.code())}};
    if (op.code == litert::Code::custom) {
      ASSIGN_OR_RETURN(op.name, text(code.custom_name()));
    } else {
      op.name = litert::name_of(op.code);
    }
    ASSIGN_OR_RETURN(op.inputs, indices(stored.inputs()));
    ASSIGN_OR_RETURN(op.outputs, indices(stored.outputs()));
    result_.operators.push_back(std::move(op));
    return {};
  }

  const Bytes& file_;
  const tflite::Model& model_;
  size_t allowance_;
  LiteRtFile result_;
};

}  // namespace

bool has_litert_identifier(const Bytes& file) {
  return file.size() >= 8 && file.view().substr(4, 4) == "TFL3";
}

Result<LiteRtFile> read_litert_file(const Bytes& file) {
  if (!has_litert_identifier(file)) return fail(ErrorCode::invalid_model, "it is not a LiteRT model");
  if (file.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return damaged_litert("it is larger than 2 GiB");
  if (reinterpret_cast<uintptr_t>(file.data()) % 8 != 0) {
    return read_litert_file(Bytes(std::vector<uint8_t>(file.span().begin(), file.span().end())));
  }
  constexpr int kMaxDepth = 16;
  flatbuffers::Verifier verifier(file.data(), file.size(), kMaxDepth, /*max_tables=*/file.size());
  if (!tflite::VerifyModelBuffer(verifier)) return damaged_litert("it is truncated or corrupt");
  return LiteRtReader(file).read();
}

}  // namespace neutrond
