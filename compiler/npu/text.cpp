#include "compiler/npu/text.h"

#include <map>

#include "compiler/graph/text/literals.h"
#include "compiler/graph/text/verifier.h"

namespace neutrond::npu {
namespace {

void for_each_attribute(auto& step, auto visit) {
  visit("axes", step.op.axes);
  visit("begin", step.op.begin);
  visit("size", step.op.window.size);
  visit("stride", step.op.window.stride);
  visit("dilation", step.op.window.dilation);
  visit("weights", step.op.filter.weights);
  visit("scales", step.op.filter.scales);
  visit("bias", step.op.filter.bias);
  visit("fill", step.op.fill);
  visit("slope", step.op.slope);
  visit("align_corners", step.op.align_corners);
  visit("idle", step.op.is_idle);
  visit("nodes", step.nodes);
  visit("reads", step.layout.in);
  visit("writes", step.layout.out);
}

template <typename T>
std::string value_text(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return element_text(std::is_integral_v<T> ? DType::i64 : DType::f32, value);
  } else if constexpr (std::ranges::range<T>) {
    return '[' + joined(value, ",", value_text<typename T::value_type>) + ']';
  } else {
    return value ? fmt::format("{}{} {}", name_of(value->dtype()), value_text(value->shape()),
                               data_text(*value))
                 : "";
  }
}

template <typename T>
void scan_value(Scanner& in, T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(std::is_integral_v<T> ? in.integer() : in.number());
  } else if constexpr (std::is_same_v<T, Pair>) {
    Shape both;
    scan_value(in, both);
    both.size() == 2 ? void(value = {both[0], both[1]}) : in.reject("expected a height and a width");
  } else if constexpr (std::ranges::range<T>) {
    value.clear();
    in.list('[', ']', [&] { scan_value(in, value.emplace_back()); });
  } else {
    value = scan_data(in, scan_type(in, {}));
  }
}

class NetworkParser {
 public:
  explicit NetworkParser(std::string_view text) : in_(text) {}

  Result<Network> run() && {
    for (; in_.next_statement(); in_.end_statement()) {
      if (in_.accept("output")) {
        network_.outputs.push_back(port(tensor()));
        continue;
      }
      in_.expect('%');
      const std::string_view name = in_.word();
      in_.expect('=');
      if (!names_.emplace(name, definition()).second) in_.reject(fmt::format("%{} is defined twice", name));
    }
    if (in_.error()) return std::unexpected(*in_.error());
    return std::move(network_);
  }

 private:
  TensorId definition() {
    if (in_.accept("input")) return network_.inputs.emplace_back(port(network_.tensors.add(type()))).tensor;
    if (in_.accept("const")) {
      Tensor constant = type();
      constant.constant = scan_data(in_, TensorType::contiguous(DType::i8, constant.shape));
      return network_.tensors.add(std::move(constant));
    }
    const std::optional<Code> code = litert::code_named(in_.peek_word());
    if (!code) in_.expected("an operator such as CONV_2D");
    in_.word();
    Step& step = network_.steps.emplace_back(Step{{code.value_or(Code::custom)}});
    in_.list('(', ')', [&] { step.inputs.push_back(tensor()); });
    in_.expect(':');
    step.output = network_.tensors.add(type());
    for_each_attribute(step, [&](std::string_view name, auto& value) {
      if (!in_.accept(name)) return;
      in_.expect('=');
      scan_value(in_, value);
    });
    return step.output;
  }

  Tensor type() {
    Tensor result;
    scan_value(in_, result.shape);
    in_.expect('(');
    scan_value(in_, result.quantization.scale);
    in_.expect(',');
    scan_value(in_, result.quantization.zero_point);
    in_.expect(')');
    if (Result<> sound = verify(TensorType::contiguous(DType::i8, result.shape)); !sound)
      in_.reject(sound.error());
    return in_.error() ? Tensor{} : result;
  }

  TensorId tensor() {
    in_.expect('%');
    const auto found = names_.find(in_.peek_word());
    if (found == names_.end()) in_.expected("a tensor that is defined");
    in_.word();
    return in_.error() ? network_.tensors.add({}) : found->second;
  }

  Port port(TensorId id) {
    const size_t rank = network_.tensors[id].shape.size();
    Port result{id, identity_order(rank)};
    if (in_.accept('@')) scan_value(in_, result.dim_order);
    if (!is_permutation_of_rank(result.dim_order, rank))
      in_.reject("the dim order is no permutation of the axes");
    return result;
  }

  Scanner in_;
  Network network_;
  std::map<std::string_view, TensorId> names_;
};

std::vector<std::string> attributes_of(const Step& step) {
  std::vector<std::string> texts;
  for_each_attribute(
      step, [&](auto name, auto& value) { texts.push_back(fmt::format(" {}={}", name, value_text(value))); });
  return texts;
}

}  // namespace

Result<Network> parse_network(std::string_view text) { return NetworkParser(text).run(); }

std::string to_text(const Network& network) {
  std::map<TensorId, size_t> numbers;
  const auto name = [&](TensorId id) {
    return fmt::format("%{}", numbers.emplace(id, numbers.size()).first->second);
  };
  const auto type = [&](TensorId id) {
    const auto& [shape, parameters, constant] = network.tensors[id];
    return fmt::format("{}({},{})", value_text(shape), value_text(parameters.scale), parameters.zero_point);
  };
  const auto dim_order = [](const Port& port) {
    return std::ranges::is_sorted(port.dim_order) ? "" : " @" + value_text(port.dim_order);
  };
  const std::vector<std::string> defaults = attributes_of({});
  std::string text;
  for (const Port& input : network.inputs)
    text += fmt::format("{} = input {}{}\n", name(input.tensor), type(input.tensor), dim_order(input));
  for (const Step& step : network.steps) {
    for (const TensorId id : step.inputs) {
      if (const std::optional<Array>& data = network.tensors[id].constant; data && !numbers.contains(id))
        text += fmt::format("{} = const {} {}\n", name(id), type(id), data_text(*data));
    }
    const std::string operands = joined(step.inputs, ", ", name);
    text += fmt::format("{} = {}({}) : {}", name(step.output), name_of(step.op.code), operands,
                        type(step.output));
    for (const std::string& attribute : attributes_of(step)) {
      if (std::ranges::count(defaults, attribute) == 0) text += attribute;
    }
    text += '\n';
  }
  for (const Port& output : network.outputs)
    text += fmt::format("output {}{}\n", name(output.tensor), dim_order(output));
  return text;
}

}  // namespace neutrond::npu
