#include "compiler/samples/sketch.h"

#include <algorithm>
#include <string>

#include "compiler/graph/text/text.h"

namespace neutrond {
namespace {

constexpr auto kNowhere = std::string_view::npos;

/// The first "[...]" from `start` on.
std::string_view sizes_at(std::string_view line, size_t start) {
  const size_t open = std::min(line.find('[', start), line.size());
  return line.substr(open, line.find(']', open) + 1 - open);
}

std::string weights(std::string_view name, std::string_view line) {
  const std::string_view sizes = sizes_at(line, 0);
  std::string text = fmt::format("{}_q = const i8{} random({}, -127, 127)\n", name, sizes, line.size());
  if (!line.contains(" along ")) {
    return text + fmt::format(
                      "{0} = quantized_decomposed::dequantize_per_tensor.out({0}_q, 0.01, 0, -127, 127, 1, "
                      "none) : f32{1}\n",
                      name, sizes);
  }
  std::string_view channels = sizes.substr(1);
  for (char axis = '0'; axis < line.back(); ++axis) channels.remove_prefix(channels.find(',') + 1);
  channels = channels.substr(0, channels.find_first_of(",]"));
  return text + fmt::format(
                    "{0}_s = const f32[{2}] random(1, 0.005, 0.015)\n"
                    "{0} = quantized_decomposed::dequantize_per_channel.out({0}_q, {0}_s, none, {3}, -127, "
                    "127, 1, none) : f32{1}\n",
                    name, sizes, channels, line.back());
}

std::string quantized(std::string_view name, std::string_view line, size_t arrow) {
  const std::string_view parameters = line.substr(arrow + 4);
  const std::string_view call = line.substr(name.size(), arrow - name.size());
  const size_t type = call.find("f32[");
  std::string sizes(sizes_at(call, type));
  if (call.contains('@')) sizes += fmt::format("@{}", sizes_at(call, call.find('@')));
  const std::string label = call.contains("= input ") || call.contains("= const ")
                                ? ""
                                : fmt::format(" name=\"{}\"", name.substr(1));
  return fmt::format(
      "{0}_f{1}{2}\n"
      "{0}_q = quantized_decomposed::quantize_per_tensor.out({0}_f, {3}, -128, 127, 1) : i8{4}\n"
      "{0} = quantized_decomposed::dequantize_per_tensor.out({0}_q, {3}, -128, 127, 1, none) : f32{4} "
      "name=\"{5}_dq\"\n",
      name, call, label, parameters, sizes, name.substr(1));
}

}  // namespace

Result<Program> parse_sketch(std::string_view sketch) {
  const bool has_return = sketch.contains("return ");
  std::string text;
  std::string_view name;
  while (!sketch.empty()) {
    std::string_view line = sketch.substr(0, sketch.find_first_of(";\n"));
    sketch.remove_prefix(std::min(line.size() + 1, sketch.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (line.starts_with('%')) name = line.substr(0, line.find_first_of(" ,"));

    if (line.contains(" = weights ")) {
      text += weights(name, line);
    } else if (const size_t arrow = line.find(" -> "); arrow != kNowhere) {
      text += quantized(name, line, arrow);
    } else {
      text.append(line).push_back('\n');
    }
  }
  return parse_program(has_return ? text : fmt::format("{}return {}\n", text, name));
}

}  // namespace neutrond
