#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/text/literals.h"
#include "compiler/graph/text/scanner.h"
#include "compiler/graph/text/text.h"
#include "compiler/graph/text/verifier.h"

namespace neutrond {
namespace {

/// The items as a list of one type, if each of them converts to it.
template <typename List>
std::optional<Argument> as_list(const std::vector<Argument>& items) {
  using Item = typename List::value_type;
  List list;
  for (const Argument& item : items) {
    if constexpr (std::is_same_v<List, OptionalTensorList>) {
      const auto* tensor = std::get_if<ValueId>(&item);
      if (tensor == nullptr && !std::holds_alternative<None>(item)) return std::nullopt;
      list.push_back(tensor != nullptr ? Item(*tensor) : std::nullopt);
    } else if (const auto* exact = std::get_if<Item>(&item)) {
      list.push_back(*exact);
    } else if (const auto* integer = std::get_if<int64_t>(&item); integer && std::is_same_v<Item, double>) {
      list.push_back(static_cast<Item>(*integer));
    } else {
      return std::nullopt;
    }
  }
  return list;
}

class Parser {
 public:
  Parser(std::string_view text, const GraphLimits& limits)
      : in_(text), limits_(limits), data_bytes_left_(limits.max_tensor_bytes) {}

  Result<Program> run() {
    while (in_.next_statement()) {
      statement();
      in_.end_statement();
    }
    if (in_method_) in_.expected("'return'");
    if (in_.error()) return std::unexpected(*in_.error());
    RETURN_IF_ERROR(verify(program_, limits_));
    return std::move(program_);
  }

 private:
  void statement() {
    if (in_.accept("data")) {
      std::string key = in_.string();
      program_.named_data.push_back({std::move(key), Bytes(in_.string())});
    } else if (!in_method_ && in_.accept("method")) {
      in_method_ = true;
      graph_.name = in_.string();
    } else {
      if (!in_method_ && !program_.methods.empty()) in_.expected("'method' after 'return'");
      in_method_ = true;
      method_statement();
    }
  }

  void method_statement() {
    if (in_.accept("pytree")) {
      graph_.input_spec = in_.string();
      graph_.output_spec = in_.string();
    } else if (in_.accept("input")) {
      graph_.inputs.push_back(argument());
    } else if (in_.accept("return")) {
      if (!in_.at_line_end()) {
        do {
          graph_.outputs.push_back(argument());
        } while (in_.accept(','));
      }
      program_.methods.push_back(std::exchange(graph_, {}));
      names_.clear();
      in_method_ = false;
    } else if (in_.peek() == '%' || in_.peek() == '[') {
      definition();
    } else {
      in_.expected("a statement");
    }
  }

  void definition() {
    std::vector<std::string_view> names;
    const bool is_list = in_.peek() == '[';
    if (is_list) {
      in_.list('[', ']', [&] { names.push_back(value_name()); });
    } else {
      do {
        names.push_back(value_name());
      } while (in_.accept(','));
    }
    in_.expect('=');
    const bool is_single = !is_list && names.size() == 1;
    if (is_single && in_.accept("input")) {
      graph_.inputs.emplace_back(define(names[0]));
    } else if (is_single && in_.accept("const")) {
      Value& value = graph_[define(names[0])];
      value.constant = data(value.type);
    } else if (is_single && in_.accept("state")) {
      Value& value = graph_[define(names[0])];
      value.is_state = true;
      if (!in_.at_line_end()) value.initial_state = data(value.type);
    } else {
      call(names, is_list);
    }
  }

  std::optional<Array> data(const TensorType& type) {
    data_bytes_left_ -= type.bytes();
    if (data_bytes_left_ < 0) {
      in_.reject(Error{ErrorCode::limit_exceeded,
                       fmt::format("the data in the text exceeds {} bytes", limits_.max_tensor_bytes)});
    }
    return scan_data(in_, type);
  }

  void call(const std::vector<std::string_view>& names, bool is_list) {
    Node node{.name = std::string(names.empty() ? "" : names[0]), .outputs_are_list = is_list};
    std::optional<Delegate> delegate;
    if (in_.accept("delegate")) {
      delegate.emplace().backend = in_.string();
      delegate->payload = Bytes(in_.string());
    } else if (in_.at_string()) {
      node.op = in_.string();
      node.overload = in_.string();
    } else {
      if (!in_.peek_word().contains("::")) in_.expected("an operator such as aten::relu.out");
      const std::string_view kernel = in_.word();
      node.op = kernel.substr(0, kernel.find('.'));
      node.overload = kernel.substr(std::min(node.op.size() + 1, kernel.size()));
    }
    in_.list('(', ')', [&] { node.arguments.push_back(argument()); });
    for (const std::string_view name : names) {
      in_.expect(node.outputs.empty() ? ':' : ',');
      node.outputs.push_back(define(name));
    }
    attributes(node, delegate);
    if (delegate) node.delegate = std::make_shared<const Delegate>(*std::move(delegate));
    graph_.nodes.push_back(std::move(node));
  }

  void attributes(Node& node, std::optional<Delegate>& delegate) {
    std::vector<SourceFrame> frames;
    while (!in_.at_line_end()) {
      if (setting("name")) {
        node.name = in_.string();
      } else if (setting("overwrites")) {
        node.overwrites = tensor();
      } else if (in_.accept("at")) {
        frames.push_back(frame());
      } else if (delegate && in_.accept("spec")) {
        CompileSpec& spec = delegate->compile_specs.emplace_back();
        spec.key = string_after('(');
        spec.value = string_after(',');
        in_.expect(')');
      } else if (delegate && setting("scratch")) {
        in_.list('[', ']', [&] { delegate->scratch_bytes.push_back(in_.integer()); });
      } else {
        in_.expected("an attribute or the end of the line");
      }
    }
    if (!frames.empty()) node.source = std::make_shared<const std::vector<SourceFrame>>(std::move(frames));
  }

  SourceFrame frame() {
    SourceFrame result{.file = string_after('(')};
    in_.expect(',');
    const int64_t line = in_.integer();
    if (!std::in_range<int32_t>(line)) in_.reject("the line number is out of range");
    result.line = static_cast<int32_t>(line);
    result.function = string_after(',');
    result.text = string_after(',');
    in_.expect(')');
    return result;
  }

  std::string string_after(char punctuation) {
    in_.expect(punctuation);
    return in_.string();
  }

  bool setting(std::string_view key) {
    if (!in_.accept(key)) return false;
    in_.expect('=');
    return true;
  }

  std::string_view value_name() {
    in_.expect('%');
    if (in_.peek_word().empty()) in_.expected("a value's name");
    return in_.word();
  }

  /// Reads a type with its attributes, and makes a value of it.
  ValueId define(std::string_view name) {
    const ValueId id = graph_.add_value(scan_type(in_, limits_));
    while (true) {
      if (in_.accept("caller_allocated")) {
        graph_[id].caller_allocated = true;
      } else if (setting("known_as")) {
        graph_[id].qualified_name = in_.string();
      } else {
        break;
      }
    }
    if (!names_.emplace(name, id).second) in_.reject(fmt::format("%{} is defined twice", name));
    return id;
  }

  ValueId tensor() {
    const std::string_view name = value_name();
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    in_.reject(fmt::format("%{} is not defined", name));
    return {};
  }

  Argument scalar() {
    if (in_.peek() == '%') return tensor();
    if (in_.at_string()) return in_.string();
    if (in_.accept("none")) return None();
    if (in_.accept("true")) return true;
    if (in_.accept("false")) return false;
    const std::string_view word = in_.peek_word();
    if (word.empty()) in_.expected("an argument");
    if (word.find_first_not_of("-0123456789") == std::string_view::npos) return in_.integer();
    return in_.number();
  }

  Argument argument() {
    const std::string_view kind = in_.peek_word();
    const bool is_typed = kind == "doubles" || kind == "bools" || kind == "tensors" || kind == "optionals";
    if (!is_typed && in_.peek() != '[') return scalar();
    in_.word();
    std::vector<Argument> items;
    in_.list('[', ']', [&] { items.push_back(scalar()); });

    std::optional<Argument> list;
    const auto may_be = [&](std::string_view name) { return !list && (!is_typed || kind == name); };
    if (!is_typed) list = as_list<IntList>(items);
    if (may_be("doubles")) list = as_list<DoubleList>(items);
    if (may_be("bools")) list = as_list<BoolList>(items);
    if (may_be("tensors")) list = as_list<TensorList>(items);
    if (may_be("optionals")) list = as_list<OptionalTensorList>(items);
    if (!list) in_.reject("a list must hold only numbers, only bools, or only tensors and none");
    return std::move(list).value_or(None());
  }

  Scanner in_;
  const GraphLimits& limits_;
  int64_t data_bytes_left_;
  Program program_;
  Graph graph_;
  bool in_method_ = false;
  std::map<std::string_view, ValueId> names_;
};

}  // namespace

Result<Program> parse_program(std::string_view text, const GraphLimits& limits) {
  return Parser(text, limits).run();
}

Result<Graph> parse_graph(std::string_view text, const GraphLimits& limits) {
  ASSIGN_OR_RETURN(Program program, parse_program(text, limits));
  if (program.methods.size() != 1 || !program.named_data.empty()) {
    return fail(ErrorCode::invalid_model, "the text holds a whole program, not one graph");
  }
  return std::move(program.methods[0]);
}

}  // namespace neutrond
