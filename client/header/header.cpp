#include "client/header/header.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "client/inspect/inspect.h"

namespace neutrond::header {
namespace {

constexpr int kFormatVersion = 1;
constexpr size_t kBytesPerLine = 16;

using TensorReports = google::protobuf::RepeatedPtrField<v1::TensorReport>;

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_identifier_part(char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; }

std::string macro_word(std::string_view text) {
  std::string word;
  for (const char c : text) word += is_identifier_part(c) ? static_cast<char>(std::toupper(c)) : '_';
  return word;
}

/// Octal escapes, because a hexadecimal one would swallow the digits after it. `?` could start a trigraph.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
}

/// The fewest digits that give the same float again.
std::string float_literal(float value) {
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

/// C has no empty array, so a scalar's list holds `filler`.
template <typename Number>
std::string initializer(const PerAxis<Number>& numbers, int filler) {
  return numbers.empty() ? fmt::format("{{{}}}", filler) : fmt::format("{{{}}}", fmt::join(numbers, ", "));
}

/// Types that C lacks are given as the integers that hold their bits.
std::string_view c_type_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return "float";
    case DType::f64: return "double";
    case DType::i8:
    case DType::qint8: return "int8_t";
    case DType::i16: return "int16_t";
    case DType::i32:
    case DType::qint32: return "int32_t";
    case DType::i64: return "int64_t";
    case DType::u8:
    case DType::quint8:
    case DType::boolean: return "uint8_t";
    case DType::u16:
    case DType::f16:
    case DType::bf16:
    case DType::bits16: return "uint16_t";
    case DType::u32: return "uint32_t";
    case DType::u64: return "uint64_t";
  }
  std::unreachable();
}

auto disagreement() { return fail(ErrorCode::internal, "the daemon's report does not describe its program"); }

class Writer {
 public:
  explicit Writer(std::string_view name) : name_(name), prefix_(macro_word(name)) {}

  Result<std::string> write(const Bytes& program, const v1::Report& report) && {
    ASSIGN_OR_RETURN(const inspect::Inspection file, inspect::inspect(program));
    if (std::ssize(file.methods) != report.methods_size()) return disagreement();

    add("/* An ExecuTorch program for the eIQ Neutron NPU. neutronc wrote this file; do not edit it. */\n");
    add("#ifndef NEUTROND_{0}_PTE_H\n#define NEUTROND_{0}_PTE_H\n\n#include <stdint.h>\n\n", prefix_);
    add_program_facts(report, program.size());
    for (int i = 0; i < report.methods_size(); ++i) {
      RETURN_IF_ERROR(add_method(file.methods[i], report.methods(i)));
    }
    add_array(program);
    add("\n#endif\n");
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> text, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), text, std::forward<Args>(args)...);
  }

  void define(std::string_view stem, std::string_view word, const auto& value) {
    add("#define {}_{} {}\n", stem, word, value);
  }

  void add_program_facts(const v1::Report& report, size_t program_bytes) {
    define(prefix_, "HEADER_FORMAT", kFormatVersion);
    define(prefix_, "SOURCE_SHA256", string_literal(report.input_sha256()));
    define(prefix_, "SDK_VERSION", string_literal(report.toolchain().version()));
    define(prefix_, "PROGRAM_BYTES", program_bytes);
    add("/* Planned arenas only: the runtime takes its own structures from this pool too. */\n");
    define(prefix_, "METHOD_POOL_BYTES", report.memory().method_pool().bytes());
    add("/* All that one instruction takes, from a pool that is aligned to 16 bytes. */\n");
    define(prefix_, "TEMP_POOL_BYTES", report.memory().temp_pool().bytes());
  }

  /// Different names may give one word.
  std::string unique(const std::string& wanted) {
    std::string stem = wanted;
    for (int copy = 2; !stems_.insert(stem).second; ++copy) stem = fmt::format("{}_{}", wanted, copy);
    return stem;
  }

  Result<> add_method(const inspect::Method& method, const v1::MethodReport& report) {
    const std::string stem = unique(fmt::format("{}_{}", prefix_, macro_word(method.name)));
    add("\n");
    define(stem, "NAME", string_literal(method.name));
    RETURN_IF_ERROR(add_ports(stem + "_INPUT", method.inputs, report.inputs()));
    return add_ports(stem + "_OUTPUT", method.outputs, report.outputs());
  }

  /// Ports are numbered as the runtime numbers them. The report leaves out those that are no tensors.
  Result<> add_ports(const std::string& stem, const std::vector<inspect::Tensor>& ports,
                     const TensorReports& reports) {
    define(stem, "COUNT", ports.size());
    auto report = reports.begin();
    for (size_t i = 0; i < ports.size(); ++i) {
      if (ports[i].type.empty()) continue;
      if (report == reports.end()) return disagreement();
      RETURN_IF_ERROR(add_tensor(stem + std::to_string(i), ports[i], *report));
      if (!report->name().empty()) define(unique(stem + "_" + macro_word(report->name())), "INDEX", i);
      ++report;
    }
    if (report != reports.end()) return disagreement();
    return {};
  }

  Result<> add_tensor(const std::string& stem, const inspect::Tensor& tensor,
                      const v1::TensorReport& report) {
    const std::optional<DType> dtype = dtype_from_name(report.type().dtype());
    if (!dtype || !std::ranges::equal(tensor.shape, report.type().shape())) return disagreement();

    add("/* {} */\n", tensor.type);
    if (!report.name().empty()) define(stem, "NAME", string_literal(report.name()));
    if (report.has_fed_by()) define(stem, "FED_BY", report.fed_by());
    define(stem, "TYPE", c_type_of(*dtype));
    define(stem, "RANK", tensor.shape.size());
    define(stem, "SHAPE", initializer(tensor.shape, 1));
    define(stem, "DIM_ORDER", initializer(tensor.dim_order, 0));
    define(stem, "ELEMENTS", element_count(tensor.shape));
    define(stem, "BYTES", element_count(tensor.shape) * size_of(*dtype));
    const v1::Quantization& grid = report.quantization();
    if (*dtype == DType::i8 && report.has_quantization() && std::isfinite(grid.scale())) {
      define(stem, "SCALE", float_literal(grid.scale()));
      define(stem, "ZERO_POINT", fmt::format("({})", grid.zero_point()));
    }
    return {};
  }

  void add_array(const Bytes& program) {
    add(R"(
#ifndef {0}_NO_DATA
/* NXP's linker scripts put this section in RAM. The NPU reads flash only when it streams weights. */
#ifndef {0}_PLACEMENT
#ifdef __MCUXPRESSO
#define {0}_PLACEMENT __attribute__((section(".data.$modeldata")))
#else
#define {0}_PLACEMENT __attribute__((section(".modeldata")))
#endif
#endif

static const uint8_t {1}_pte[{0}_PROGRAM_BYTES] __attribute__((aligned(16))) {0}_PLACEMENT = {{)",
        prefix_, name_);
    constexpr std::string_view kDigits = "0123456789abcdef";
    text_.reserve(text_.size() + 6 * program.size());
    for (size_t i = 0; i < program.size(); ++i) {
      if (i % kBytesPerLine == 0) text_ += "\n  ";
      const uint8_t byte = program.data()[i];
      text_ += {'0', 'x', kDigits[byte / 16], kDigits[byte % 16], ','};
    }
    add("\n}};\n#endif\n");
  }

  std::string_view name_;
  std::string prefix_;
  std::set<std::string> stems_;
  std::string text_;
};

}  // namespace

Result<> check_name(std::string_view name) {
  if (!name.empty() && is_letter(name.front()) && std::ranges::all_of(name, is_identifier_part)) return {};
  return fail(ErrorCode::invalid_option,
              "'{}' cannot name a C array; start with a letter, and use only ASCII letters, digits and _",
              name);
}

Result<std::string> toolchain_for(std::string_view requested) {
  if (requested.empty()) return "neutron";
  if (requested == "neutron" || requested.starts_with("neutron@")) return std::string(requested);
  return fail(ErrorCode::invalid_option,
              "a C header is for a board, so it needs the toolchain neutron, not {}", requested);
}

Result<std::string> to_header(std::string_view name, const Bytes& program, const v1::Report& report) {
  RETURN_IF_ERROR(check_name(name));
  if (report.toolchain().name() != "neutron") {
    return fail(ErrorCode::internal, "the daemon did not compile this program with the toolchain neutron");
  }
  return Writer(name).write(program, report);
}

}  // namespace neutrond::header
