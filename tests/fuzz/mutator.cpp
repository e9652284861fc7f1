#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <random>

#include "compiler/graph/text/verifier.h"

namespace neutrond::fuzz {
namespace {

using Int = std::numeric_limits<int64_t>;
using Real = std::numeric_limits<double>;

constexpr std::string_view kOptionsPrefix = "options_";
constexpr int64_t kMaxConstantBytes = 1 << 14;

constexpr auto kEdgeIntegers = std::to_array<int64_t>(
    {-129, -128, 127, 128, 255, 256, 4096, 4097, 65535, 65536, 1 << 20, 1 << 28, INT32_MAX, INT32_MIN,
     int64_t{1} << 32, int64_t{1} << 62, Int::max(), Int::min()});
constexpr auto kEdgeReals =
    std::to_array<double>({0.0, -0.0, 1, -1, 0.5, 3, 6, 1.0 / 256, 1e-9, 1e-45, 1e-300, 1e9, 3e38, 1e300,
                           Real::infinity(), -Real::infinity(), Real::quiet_NaN()});
constexpr auto kCommonTypes =
    std::to_array({DType::f32, DType::f32, DType::i8, DType::i8, DType::u8, DType::i16, DType::i32,
                   DType::i64, DType::f16, DType::f64, DType::boolean});

class Mutator {
 public:
  Mutator(Graph& graph, std::mt19937& random) : graph_(graph), random_(random) {}

  void change_something() {
    if (graph_.nodes.empty() || graph_.values.empty()) return;
    const size_t position = below(graph_.nodes.size());
    Node& node = graph_.nodes[position];
    switch (below(14)) {
      case 0: graph_.name = std::string(kOptionsPrefix) + std::to_string(below(128)); break;
      case 1: resize_everywhere(); break;
      case 2: retype(pick(graph_.values)); break;
      case 3: refill(pick(graph_.values)); break;
      case 4: graph_.outputs.emplace_back(value_before(graph_.nodes.size())); break;
      case 5: bypass(position); break;
      case 6: repeat(position); break;
      case 7: borrow_call(node, position); break;
      case 8: freeze_input(); break;
      case 9: node.arguments.resize(below(node.arguments.size() + 2)); break;
      default:
        if (!node.arguments.empty()) change(pick(node.arguments), position);
    }
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  template <typename Items>
  auto pick(Items& items) -> decltype(items[0]) {
    return items[below(items.size())];
  }

  int64_t near(int64_t number) {
    if (below(4) == 0) return pick(kEdgeIntegers);
    return (below(2) == 0 ? std::clamp<int64_t>(number, -9999, 9999) : 1) + static_cast<int64_t>(below(7)) -
           3;
  }

  ValueId value_before(size_t position) {
    if (position == 0) return static_cast<ValueId>(below(graph_.values.size()));
    const Node& node =
        graph_.nodes[position - 1 - below(std::min<size_t>(position, below(2) == 0 ? 4 : 999))];
    const TensorList values = below(4) == 0 ? tensors_in(node.arguments) : node.outputs;
    return values.empty() ? ValueId{} : pick(values);
  }

  void change(Argument& argument, size_t position) {
    if (below(12) == 0) {
      const std::array<Argument, 6> others = {None(),           true,      near(0),
                                              pick(kEdgeReals), IntList(), value_before(position)};
      argument = pick(others);
    } else if (auto* flag = std::get_if<bool>(&argument)) {
      *flag = !*flag;
    } else if (auto* integer = std::get_if<int64_t>(&argument)) {
      *integer = near(*integer);
    } else if (auto* real = std::get_if<double>(&argument)) {
      *real = below(2) == 0 ? pick(kEdgeReals) : *real * (below(2) == 0 ? 16 : 0.3);
    } else if (auto* list = std::get_if<IntList>(&argument)) {
      change(*list);
    } else {
      for_each_tensor(argument, [&](ValueId& tensor) { tensor = value_before(position); });
    }
  }

  void change(IntList& list) {
    if (list.empty() || below(6) == 0) {
      list.resize(below(list.size() + 3), 1);
    } else if (below(4) == 0) {
      std::swap(pick(list), pick(list));
    } else {
      int64_t& item = pick(list);
      item = near(item);
    }
  }

  /// Changing a size wherever it occurs keeps most graphs meaningful.
  void resize_everywhere() {
    const Shape shape = pick(graph_.values).type.shape;
    if (shape.empty()) return;
    const int64_t from = pick(shape);
    const int64_t to = near(from);
    for (Value& value : graph_.values) {
      if (std::ranges::count(value.type.shape, from) == 0) continue;
      std::ranges::replace(value.type.shape, from, to);
      refill(value);
    }
    for (Node& node : graph_.nodes) {
      if (node.op != "aten::view_copy" || node.arguments.empty()) continue;
      auto* sizes = std::get_if<IntList>(&node.arguments.back());
      if (sizes != nullptr) std::ranges::replace(*sizes, from, to);
    }
  }

  void retype(Value& value) {
    TensorType& type = value.type;
    switch (below(4)) {
      case 0: type.dtype = pick(kCommonTypes); break;
      case 1: type.dim_order = channels_last_order(type.rank()); break;
      case 2: std::shuffle(type.dim_order.begin(), type.dim_order.end(), random_); break;
      default: change(type.shape); type.dim_order = identity_order(type.rank());
    }
    refill(value);
  }

  /// Keeps what numbers it can, since scales and zero points mean something.
  void refill(Value& value) {
    std::optional<Array>& data = value.is_state ? value.initial_state : value.constant;
    const TensorType& type = value.type;
    if (!data || !verify(type, {.max_tensor_bytes = kMaxConstantBytes}) ||
        data->byte_size() > kMaxConstantBytes) {
      return;
    }
    const std::vector<double> old = data->numbers();
    std::vector<double> numbers(type.elements(), pick(kEdgeReals));
    if (!old.empty() && (data->shape() != type.shape || below(2) == 0)) {
      for (size_t i = data->shape() == type.shape ? 1 : 0; i < numbers.size(); ++i)
        numbers[i] = old[i % old.size()];
    }
    data = Array::from_numbers(type.dtype, type.shape, numbers);
  }

  void freeze_input() {
    if (graph_.inputs.empty()) return;
    const auto* input = std::get_if<ValueId>(&graph_.inputs.back());
    if (input == nullptr) return;
    Value& value = graph_[*input];
    graph_.inputs.pop_back();
    value.is_state = below(3) == 0;
    if (!value.is_state) value.constant = Array::from_numbers(DType::i8, {}, std::array{1.0});
    refill(value);
  }

  void redirect(ValueId from, ValueId to, size_t first_node) {
    const auto redirect_all = [&](std::vector<Argument>& arguments) {
      for (Argument& argument : arguments) {
        for_each_tensor(argument, [&](ValueId& tensor) { tensor = tensor == from ? to : tensor; });
      }
    };
    for (size_t i = first_node; i < graph_.nodes.size(); ++i) redirect_all(graph_.nodes[i].arguments);
    redirect_all(graph_.outputs);
  }

  void bypass(size_t position) {
    const Node node = graph_.nodes[position];
    const TensorList operands = tensors_in(node.arguments);
    if (operands.empty() || node.outputs.size() != 1) return;
    graph_.nodes.erase(graph_.nodes.begin() + position);
    redirect(node.outputs[0], operands[0], position);
  }

  /// Puts a copy of some node after this one, in the path of its result.
  void repeat(size_t position) {
    Node copy = pick(graph_.nodes);
    if (graph_.nodes[position].outputs.empty() || copy.outputs.size() != 1 || copy.arguments.empty()) return;
    const ValueId result = graph_.nodes[position].outputs[0];
    copy.arguments[0] = result;
    copy.outputs[0] = graph_.add_value(graph_.type(result).with(graph_.type(copy.outputs[0]).dtype));
    copy.name += std::to_string(graph_.values.size());
    redirect(result, copy.outputs[0], position + 1);
    graph_.nodes.insert(graph_.nodes.begin() + position + 1, std::move(copy));
  }

  /// Turns a node into a call like another's, or into one of the operators that take a single tensor.
  void borrow_call(Node& node, size_t position) {
    constexpr auto kUnary = std::to_array<std::string_view>(
        {"relu", "abs", "neg", "sigmoid", "tanh", "exp", "log", "rsqrt", "alias_copy"});
    const Node model = below(2) == 0 ? pick(graph_.nodes)
                                     : Node{.op = fmt::format("aten::{}", pick(kUnary)), .overload = "out"};
    if (node.delegate || model.delegate) return;
    const Argument first = node.arguments.empty() ? value_before(position) : node.arguments[0];
    node.op = model.op;
    node.overload = model.overload;
    node.arguments = model.arguments;
    node.arguments.resize(std::max<size_t>(1, node.arguments.size()));
    node.arguments[0] = first;
  }

  Graph& graph_;
  std::mt19937& random_;
};

}  // namespace

void mutate(Program& program, uint32_t seed) {
  std::mt19937 random(seed);
  Mutator mutator(program.methods[random() % program.methods.size()], random);
  do {
    mutator.change_something();
  } while (random() % 3 == 0);
}

Options options_for(const Program& program) {
  const std::string& name = program.methods[0].name;
  unsigned bits = 0;
  if (name.starts_with(kOptionsPrefix)) {
    std::from_chars(name.data() + kOptionsPrefix.size(), name.data() + name.size(), bits);
  }
  const auto is_set = [&](int bit) { return (bits >> bit & 1) != 0; };
  Options options{.rewrites = !is_set(0),
                  .int8_inputs = is_set(1),
                  .int8_outputs = is_set(2),
                  .channels_last_inputs = is_set(3),
                  .channels_last_outputs = is_set(4),
                  .layout_conversion = is_set(5) ? LayoutConversion::cpu : LayoutConversion::npu};
  if (is_set(6)) options.excluded_operators = {"aten::add", "aten::relu", "aten::view_copy"};
  return options;
}

}  // namespace neutrond::fuzz
