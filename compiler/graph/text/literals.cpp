#include "compiler/graph/text/literals.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "common/base/text.h"
#include "compiler/graph/text/verifier.h"

namespace neutrond {
namespace {

bool is_floating(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

/// Whether `number` can stand in text as an element of this type, and come back the same.
bool is_element(DType dtype, double number) {
  if (dtype == DType::f64) return true;
  // The shortest digits of the largest float lie just above it.
  if (dtype == DType::f32) return !std::isfinite(number) || std::abs(number) <= 3.4028235e38;
  if (number != std::floor(number)) return false;
  if (dtype == DType::boolean) return number == 0 || number == 1;
  if (dtype == DType::u8) return number >= 0 && number <= 255;
  if (dtype == DType::i64) return std::abs(number) < std::ldexp(1.0, std::numeric_limits<double>::digits);
  const double bound = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype) - 1));
  return number >= -bound && number < bound;
}

/// The elements as text, unless that would lose bits, as it would of a NaN or a huge integer.
std::optional<std::string> elements_text(const Array& array) {
  if (!Array::is_numeric(array.dtype())) return std::nullopt;
  const std::vector<double> numbers = array.numbers();
  const auto survives = [&](double number) {
    return !std::isnan(number) && is_element(array.dtype(), number);
  };
  if (!std::ranges::all_of(numbers, survives)) return std::nullopt;
  return joined(numbers, ",", [&](double number) { return element_text(array.dtype(), number); });
}

double scan_element(Scanner& scanner, DType dtype) {
  const double number = scanner.number();
  if (!is_element(dtype, number)) {
    scanner.reject(fmt::format("{} cannot be written as an element of type {}", number, name_of(dtype)));
  }
  return number;
}

/// SplitMix64, because the standard library's distributions differ between implementations.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

std::vector<double> scan_random(Scanner& scanner, const TensorType& type) {
  scanner.expect('(');
  auto state = static_cast<uint64_t>(scanner.integer());
  scanner.expect(',');
  const double low = scan_element(scanner, type.dtype);
  scanner.expect(',');
  const double high = scan_element(scanner, type.dtype);
  scanner.expect(')');
  if (!std::isfinite(high - low) || low > high) scanner.reject("the bounds must be finite and in order");
  if (scanner.error()) return {};

  std::vector<double> numbers(type.elements());
  for (double& number : numbers) {
    const double fraction = std::ldexp(static_cast<double>(next_random(state) >> 11), -53);
    number =
        low + (is_floating(type.dtype) ? fraction * (high - low) : std::floor(fraction * (high - low + 1)));
  }
  return numbers;
}

std::optional<Array> scan_hex(Scanner& scanner, const TensorType& type) {
  std::string bytes = scanner.string();
  if (std::ssize(bytes) != type.bytes()) {
    scanner.reject(fmt::format("the tensor takes {} bytes, not {}", type.bytes(), bytes.size()));
    return std::nullopt;
  }
  return Array(TensorType::contiguous(type.dtype, type.shape), Bytes(std::move(bytes)));
}

std::optional<Array> scan_splat(Scanner& scanner, const TensorType& type) {
  scanner.expect('(');
  const double number = scan_element(scanner, type.dtype);
  scanner.expect(')');
  return Array::from_numbers(type.dtype, {}, {&number, 1}).broadcast(type.shape);
}

}  // namespace

std::string hex_text(std::string_view bytes) { return "hex\"" + hexadecimal(bytes) + '"'; }

std::string element_text(DType dtype, double number) {
  if (dtype == DType::f64) return fmt::format("{}", number);
  if (dtype != DType::f32) return std::to_string(static_cast<int64_t>(number));
  // The parser rounds twice, by way of a double, which can miss the float that the shortest digits mean.
  const std::string shortest = fmt::format("{}", static_cast<float>(number));
  double parsed = 0;
  std::from_chars(shortest.data(), shortest.data() + shortest.size(), parsed);
  return static_cast<float>(parsed) == number ? shortest : fmt::format("{}", number);
}

std::string data_text(const Array& array) {
  constexpr int64_t kMaxListedElements = 256;
  const Bytes bytes = array.bytes();
  const size_t size = size_of(array.dtype());
  if (array.elements() > 1 && bytes.view().starts_with(bytes.view().substr(size))) {
    const Array first(TensorType::contiguous(array.dtype(), {}), bytes.slice(0, size));
    if (auto text = elements_text(first)) return "splat(" + *text + ")";
  } else if (array.elements() <= kMaxListedElements) {
    if (auto text = elements_text(array)) return "{" + *text + "}";
  }
  return hex_text(bytes.view());
}

TensorType scan_type(Scanner& scanner, const GraphLimits& limits) {
  const std::optional<DType> dtype = dtype_from_name(scanner.peek_word());
  if (!dtype) scanner.expected("an element type");
  scanner.word();
  Shape shape;
  scanner.list('[', ']', [&] { shape.push_back(scanner.integer()); });
  TensorType type = TensorType::contiguous(dtype.value_or(DType::f32), std::move(shape));
  if (scanner.accept('@')) {
    type.dim_order.clear();
    scanner.list('[', ']', [&] {
      type.dim_order.push_back(static_cast<int>(std::clamp<int64_t>(scanner.integer(), -1, type.rank())));
    });
  }
  if (Result<> sound = verify(type, limits); !sound) scanner.reject(std::move(sound).error());
  return scanner.error() ? TensorType() : type;
}

std::optional<Array> scan_data(Scanner& scanner, const TensorType& type) {
  if (scanner.at_string()) return scan_hex(scanner, type);
  if (!Array::is_numeric(type.dtype)) scanner.expected(fmt::format("hex data for {}", name_of(type.dtype)));
  if (scanner.accept("splat")) return scan_splat(scanner, type);

  std::vector<double> numbers;
  if (scanner.accept("random")) {
    numbers = scan_random(scanner, type);
  } else if (scanner.peek() == '{') {
    scanner.list('{', '}', [&] { numbers.push_back(scan_element(scanner, type.dtype)); });
  } else {
    scanner.expected("data: {...}, splat(...), random(...) or hex\"...\"");
  }
  if (std::ssize(numbers) != type.elements()) {
    scanner.reject(fmt::format("the tensor has {} elements, not {}", type.elements(), numbers.size()));
  }
  if (scanner.error()) return std::nullopt;
  return Array::from_numbers(type.dtype, type.shape, numbers);
}

}  // namespace neutrond
