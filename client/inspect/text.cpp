#include "common/base/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/inspect/inspect.h"
#include "common/base/quantities.h"

namespace neutrond::inspect {
namespace {

std::string exact_size(int64_t bytes) {
  return bytes < 1024 ? counted(bytes, "byte") : fmt::format("{} bytes ({})", bytes, size_text(bytes));
}

std::vector<std::string> traits_of(const Tensor& tensor) {
  std::vector<std::string> traits;
  if (!tensor.type.empty()) traits.push_back(tensor.type + neutrond::to_text(tensor.shape));
  if (!std::ranges::is_sorted(tensor.dim_order)) {
    traits.push_back(fmt::format("dim order [{}]", fmt::join(tensor.dim_order, ",")));
  }
  if (const auto& q = tensor.quantization) {
    traits.push_back(fmt::format("scale {}, zero point {}", q->scale, q->zero_point));
  }
  if (!tensor.name.empty()) traits.push_back(fmt::format("named {}", tensor.name));
  return traits;
}

class Listing {
 public:
  void heading(const std::string& title) {
    text_ += (text_.empty() ? "" : "\n") + terminal_line(title) + "\n";
  }
  void row(std::string_view label, std::string_view value) {
    text_ += fmt::format("  {:<16} {}\n", label, terminal_line(value));
  }
  void list_row(std::string_view label, const std::vector<std::string>& items) {
    if (!items.empty()) row(label, fmt::format("{}", fmt::join(items, ", ")));
  }
  void size_row_unless_zero(std::string_view label, int64_t bytes) {
    if (bytes != 0) row(label, exact_size(bytes));
  }

  void tensors(std::string_view side, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      std::vector<std::string> traits = traits_of(tensors[i]);
      if (traits.empty()) traits.emplace_back("not a tensor");
      list_row(fmt::format("{} {}", side, i), traits);
    }
  }

  void operands(std::string_view side, const std::vector<Operand>& operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Operand& operand = operands[i];
      std::vector<std::string> traits = traits_of(operand.tensor);
      if (operand.position) traits.push_back(fmt::format("the call's {} {}", side, *operand.position));
      if (operand.channels_last) traits.emplace_back("channels-last on the NPU");
      list_row(fmt::format("{} {}", side, i), traits);
    }
  }

  void facts(const ConverterFacts& facts, bool kernels_are_padded) {
    row("converter",
        facts.converter_version.empty() ? "build " + facts.converter_build : facts.converter_version);
    row("payload version", std::to_string(facts.payload_version));
    row("microcode", exact_size(facts.microcode_bytes));
    row("weights", exact_size(facts.weight_bytes));
    row("kernels", exact_size(facts.kernel_bytes) + (kernels_are_padded ? " with padding" : ""));
    row("scratch", exact_size(facts.scratch_bytes));
    size_row_unless_zero("streamed weights", facts.streaming_bytes);
    size_row_unless_zero("profile", facts.profile_bytes);
    size_row_unless_zero("debug", facts.debug_bytes);
  }

  void partition(size_t index, const Partition& partition) {
    const bool in_payload = !partition.backend.empty();
    heading(fmt::format("Partition {}: {}{}", index, in_payload ? partition.backend : "NeutronGraph",
                        in_payload && !partition.method.empty() ? ", in " + partition.method : ""));
    if (partition.backend == kReferenceBackend)
      row("runs on", "a host only: it holds a LiteRT model, and no microcode");
    size_row_unless_zero("payload", partition.payload_bytes);
    operands("input", partition.inputs);
    operands("output", partition.outputs);
    if (partition.facts) facts(*partition.facts, in_payload);
    size_row_unless_zero("CPU transposes", partition.transposition_bytes);
    if (in_payload) size_row_unless_zero("temp pool", partition.temp_pool_bytes());
    list_row("operators", partition.litert_operators);
    for (const auto& [key, value] : partition.compile_specs)
      row("compile spec", fmt::format("{}={}", key, value));
  }

  std::string text() && { return std::move(text_); }

 private:
  std::string text_;
};

std::string_view title_of(FileKind kind) {
  switch (kind) {
    case FileKind::program: return "ExecuTorch program";
    case FileKind::payload: return "Delegate payload";
    case FileKind::litert_model: return "LiteRT model";
  }
  return {};
}

}  // namespace

std::string to_text(const Inspection& inspection) {
  Listing listing;
  listing.heading(fmt::format("{} of {}, with {}", title_of(inspection.kind),
                              exact_size(inspection.file_bytes),
                              counted(std::ssize(inspection.partitions), "partition")));
  if (!inspection.target.empty()) listing.row("target", inspection.target);
  for (const Method& method : inspection.methods) {
    if (inspection.kind == FileKind::program) listing.heading("Method " + method.name);
    listing.tensors("input", method.inputs);
    listing.tensors("output", method.outputs);
    listing.size_row_unless_zero("planned arenas", method.arena_bytes);
  }
  for (size_t i = 0; i < inspection.partitions.size(); ++i) listing.partition(i, inspection.partitions[i]);
  if (!inspection.cpu_operators.empty()) listing.heading("On the CPU");
  for (const std::string& name : inspection.cpu_operators) {
    listing.row(inspection.kind == FileKind::program ? "kernel" : "operator", name);
  }
  return std::move(listing).text();
}

}  // namespace neutrond::inspect
