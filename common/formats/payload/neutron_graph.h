#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/formats/payload/facts.h"
#include "common/formats/tflite/litert_file.h"

namespace neutrond {

/// The custom operator into which NXP's converter turns a region of a LiteRT model.
struct NeutronGraph {
  /// The data tensors in the NPU's order, as indices into LiteRtFile::tensors.
  std::vector<int> inputs;
  std::vector<int> outputs;
  Bytes microcode;
  Bytes weights;
  Bytes kernels;
  ConverterFacts facts;
};

bool is_neutron_graph(const LiteRtFile::Operator& op);

/// Every NeutronGraph of a model, each checked against the header of its microcode.
Result<std::vector<NeutronGraph>> read_neutron_graphs(const LiteRtFile& model);

/// The version that the converter added to a model's description, or nothing.
std::string converter_version_in(std::string_view description);

}  // namespace neutrond
