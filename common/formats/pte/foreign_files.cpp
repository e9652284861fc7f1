#include "common/formats/pte/foreign_files.h"

#include <algorithm>
#include <array>

namespace neutrond {
namespace {

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view kind;
  std::string_view advice;
};

constexpr std::string_view kExportAdvice =
    "In Python, pass the PyTorch model to neutrond.quantize, and write its result with neutrond.save.";
constexpr std::string_view kProgramAdvice =
    "In Python, neutrond.quantize and neutrond.compile take the path of a .pt2 file, and neutrond.save "
    "writes "
    "a quantized program as a .pte file. Load a .pt file into its model first.";
constexpr std::string_view kOnnxAdvice =
    "In Python, install onnx2torch, pass onnx2torch.convert(path).eval() to neutrond.quantize, and write its "
    "result with neutrond.save.";
constexpr std::string_view kLiteRtAdvice =
    "It needs no ExecuTorch: NXP's neutron-converter takes an int8 one, for TensorFlow Lite Micro. To use "
    "neutrond, pass the PyTorch model that it was made from to neutrond.quantize.";
constexpr std::string_view kUnpackAdvice = "Unpack it, and compile the .pte file inside.";
constexpr std::string_view kDownloadAdvice = "If it was downloaded, fetch the raw file instead of its page.";

constexpr auto kSignatures = std::to_array<Signature>({
    {4, "TFL3", "a LiteRT (.tflite) model", kLiteRtAdvice},
    {4, "FT01", "an ExecuTorch weights (.ptd) file", "Export one .pte file, without external constants."},
    {4, "BP0", "an ExecuTorch bundled program (.bpte)", "Compile the .pte file that it was made from."},
    {0, "version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the model itself."},
    {0, "PK\x03\x04", "a zip archive, such as a .pt2 or .pt file that PyTorch saved", kProgramAdvice},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kExportAdvice},
    {0, "GGUF", "a GGUF model", kExportAdvice},
    {8, "{\"", "a safetensors file, which holds only weights", kExportAdvice},
    {0, "\x1f\x8b", "a gzip archive", kUnpackAdvice},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard archive", kUnpackAdvice},
    {257, "ustar", "a tar archive", kUnpackAdvice},
    {0, "<!DOCTYPE", "a web page", kDownloadAdvice},
    {0, "<!doctype", "a web page", kDownloadAdvice},
    {0, "<html", "a web page", kDownloadAdvice},
});

bool is_between(char byte, uint8_t low, uint8_t high) {
  return static_cast<uint8_t>(byte) >= low && static_cast<uint8_t>(byte) <= high;
}

/// ONNX has no magic. A model opens with its IR version, which is protobuf field 1, then a later field.
bool looks_like_onnx(std::string_view file) {
  return file.size() > 3 && file[0] == 0x08 && is_between(file[1], 3, 31) &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").contains(file[2]);
}

bool looks_like_pickle(std::string_view file) {
  return file.size() > 2 && file[0] == '\x80' && is_between(file[1], 2, 5);
}

bool looks_like_text(std::string_view file) {
  return std::ranges::all_of(file.substr(0, 256),
                             [](char c) { return is_between(c, ' ', '~') || is_between(c, '\t', '\r'); });
}

std::unexpected<Error> is_instead(std::string_view kind, std::string_view advice) {
  return fail(ErrorCode::invalid_model, "the file is {}, not an ExecuTorch program. {}", kind, advice);
}

}  // namespace

Result<> check_is_pte(std::string_view file) {
  if (file.empty()) return fail(ErrorCode::invalid_model, "the file is empty. Export or copy it again.");
  const std::string_view identifier = file.size() >= 8 ? file.substr(4, 4) : "";
  if (identifier == "ET12") return {};
  if (identifier.starts_with("ET") && is_between(identifier[2], '0', '9') &&
      is_between(identifier[3], '0', '9')) {
    return fail(ErrorCode::unsupported_model,
                "the file is an ExecuTorch program of format {}, and only ET12 is supported. Export it with "
                "ExecuTorch 1.x.",
                identifier);
  }

  if (file.starts_with("\xEF\xBB\xBF")) file.remove_prefix(3);
  for (const Signature& signature : kSignatures) {
    if (file.substr(std::min(signature.offset, file.size())).starts_with(signature.magic)) {
      return is_instead(signature.kind, signature.advice);
    }
  }
  if (identifier.empty()) {
    return fail(
        ErrorCode::invalid_model,
        "the file is truncated: it is too short to be an ExecuTorch program. Export or copy it again.");
  }
  if (looks_like_onnx(file)) return is_instead("an ONNX model", kOnnxAdvice);
  if (looks_like_pickle(file)) return is_instead("a Python pickle", kExportAdvice);
  if (looks_like_text(file)) return is_instead("text", "Pass the binary .pte file.");
  return fail(ErrorCode::invalid_model,
              "the file is not an ExecuTorch program: it lacks the identifier ET12. {}", kExportAdvice);
}

}  // namespace neutrond
