#include <algorithm>
#include <cctype>

#include "compiler/graph/text/literals.h"
#include "compiler/graph/text/text.h"

namespace neutrond {
namespace {

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

std::string in_quotes(std::string_view bytes) {
  std::string text = "\"";
  for (const char c : bytes) {
    if (c == '"' || c == '\\') text += '\\';
    text += is_printable(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return text + '"';
}

std::optional<std::string> omission(int64_t bytes, const TextStyle& style) {
  if (!style.max_data_bytes || bytes <= *style.max_data_bytes) return std::nullopt;
  return fmt::format("<{} bytes>", bytes);
}

std::string blob_text(std::string_view bytes, const TextStyle& style) {
  if (auto omitted = omission(std::ssize(bytes), style)) return *omitted;
  return std::ranges::all_of(bytes, is_printable) ? in_quotes(bytes) : hex_text(bytes);
}

std::string kernel_text(const Node& node) {
  const auto is_plain = [](std::string_view name) {
    return std::ranges::all_of(name, [](uint8_t c) { return c < 128 && (std::isalnum(c) != 0 || c == '_'); });
  };
  const std::string_view op = node.op;
  const size_t colons = op.find("::");
  if (colons == std::string_view::npos || !is_plain(op.substr(0, colons)) ||
      !is_plain(op.substr(colons + 2)) || !is_plain(node.overload)) {
    return in_quotes(node.op) + " " + in_quotes(node.overload);
  }
  return node.overload.empty() ? node.op : node.op + "." + node.overload;
}

class Printer {
 public:
  Printer(const Graph& graph, const TextStyle& style)
      : graph_(graph), style_(style), numbers_(graph.values.size(), -1) {}

  std::string run() {
    if (!graph_.input_spec.empty() || !graph_.output_spec.empty()) {
      out_ += fmt::format("pytree {} {}\n", in_quotes(graph_.input_spec), in_quotes(graph_.output_spec));
    }
    for (const Argument& input : graph_.inputs) {
      const auto* tensor = std::get_if<ValueId>(&input);
      out_ += tensor != nullptr ? fmt::format("{} = input {}\n", text(*tensor), type_text(*tensor))
                                : fmt::format("input {}\n", text(input));
    }
    for (const Node& node : graph_.nodes) print(node);
    for (const ValueId output : tensors_in(graph_.outputs)) declare(output);
    for (size_t i = 0; i < graph_.values.size(); ++i) {
      if (graph_.values[i].is_state && !graph_.values[i].qualified_name.empty())
        declare(static_cast<ValueId>(i));
    }
    return out_ + (graph_.outputs.empty() ? "return" : "return ") + items(graph_.outputs, ", ") + '\n';
  }

 private:
  void declare(ValueId id) {
    const Value& value = graph_[id];
    if (numbers_[index_of(id)] >= 0 || (!value.constant && !value.is_state)) return;
    out_ += fmt::format("{} = {} {}", text(id), value.constant ? "const" : "state", type_text(id));
    if (const auto& data = value.constant ? value.constant : value.initial_state) {
      const std::optional<std::string> omitted = omission(data->byte_size(), style_);
      out_ += ' ' + (omitted ? *omitted : data_text(*data));
    }
    out_ += '\n';
  }

  void print(const Node& node) {
    for (const ValueId operand : tensors_in(node.arguments)) declare(operand);
    const std::string outputs = items(node.outputs, ", ");
    out_ += (node.outputs_are_list ? '[' + outputs + ']' : outputs) + " = ";
    out_ += node.delegate ? fmt::format("delegate {} {} ", in_quotes(node.delegate->backend),
                                        blob_text(node.delegate->payload.view(), style_))
                          : kernel_text(node);
    out_ += '(' + items(node.arguments, ", ") + ')';
    if (!node.outputs.empty())
      out_ += " : " + joined(node.outputs, ", ", [&](ValueId id) { return type_text(id); });
    print_attributes(node);
    out_ += '\n';
  }

  void print_attributes(const Node& node) {
    if (node.overwrites) out_ += " overwrites=" + text(*node.overwrites);
    if (node.delegate) {
      for (const CompileSpec& spec : node.delegate->compile_specs) {
        out_ += fmt::format(" spec({}, {})", in_quotes(spec.key), blob_text(spec.value, style_));
      }
      if (!node.delegate->scratch_bytes.empty()) out_ += " scratch=" + to_text(node.delegate->scratch_bytes);
    }
    if (style_.node_names) out_ += " name=" + in_quotes(node.name);
    if (!node.source) return;
    for (const SourceFrame& frame : *node.source) {
      out_ += fmt::format(" at({}, {}, {}, {})", in_quotes(frame.file), frame.line, in_quotes(frame.function),
                          in_quotes(frame.text));
    }
  }

  std::string type_text(ValueId id) const {
    const Value& value = graph_[id];
    std::string result = std::string(name_of(value.type.dtype)) + to_text(value.type.shape);
    if (!value.type.is_contiguous()) {
      result += '@' + to_text(IntList(value.type.dim_order.begin(), value.type.dim_order.end()));
    }
    if (value.caller_allocated) result += " caller_allocated";
    if (!value.qualified_name.empty()) result += " known_as=" + in_quotes(value.qualified_name);
    return result;
  }

  template <typename List>
  std::string items(const List& list, std::string_view separator) {
    return joined(list, separator, [&](const typename List::value_type& item) { return text(item); });
  }

  static std::string text(None) { return "none"; }
  static std::string text(bool flag) { return flag ? "true" : "false"; }
  static std::string text(int64_t number) { return std::to_string(number); }
  static std::string text(const std::string& string) { return in_quotes(string); }
  static std::string text(double number) {
    const std::string digits = fmt::format("{}", number);
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  std::string text(ValueId id) {
    int64_t& number = numbers_[index_of(id)];
    if (number < 0) number = next_number_++;
    return '%' + std::to_string(number);
  }
  std::string text(const std::optional<ValueId>& id) { return id ? text(*id) : "none"; }
  std::string text(const IntList& list) { return bracketed("", list); }
  std::string text(const DoubleList& list) { return bracketed(list.empty() ? "doubles" : "", list); }
  std::string text(const BoolList& list) { return bracketed(list.empty() ? "bools" : "", list); }
  std::string text(const TensorList& list) { return bracketed(list.empty() ? "tensors" : "", list); }
  std::string text(const OptionalTensorList& list) {
    const bool has_none = std::ranges::any_of(list, [](const auto& item) { return !item; });
    return bracketed(has_none ? "" : "optionals", list);
  }
  std::string text(const Argument& argument) {
    return std::visit([this](const auto& held) { return this->text(held); }, argument);
  }

  template <typename List>
  std::string bracketed(std::string_view kind, const List& list) {
    return fmt::format("{}[{}]", kind, items(list, ","));
  }

  const Graph& graph_;
  const TextStyle& style_;
  std::vector<int64_t> numbers_;
  int64_t next_number_ = 0;
  std::string out_;
};

}  // namespace

std::string to_text(const Graph& graph, const TextStyle& style) {
  const std::string body = Printer(graph, style).run();
  return graph.name == "forward" ? body : fmt::format("method {}\n{}", in_quotes(graph.name), body);
}

std::string to_text(const Program& program, const TextStyle& style) {
  std::string text;
  for (const NamedData& data : program.named_data) {
    text += fmt::format("data {} {}\n", in_quotes(data.key), blob_text(data.data.view(), style));
  }
  if (program.methods.size() == 1) return text + to_text(program.methods[0], style);
  for (const Graph& method : program.methods) {
    text += fmt::format("{}method {}\n{}", text.empty() ? "" : "\n", in_quotes(method.name),
                        Printer(method, style).run());
  }
  return text;
}

}  // namespace neutrond
