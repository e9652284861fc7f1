#pragma once

#include <string>
#include <string_view>

#include "common/base/error.h"
#include "compiler/npu/network.h"

// The text form of networks. docs/graph-text.md has the grammar.
namespace neutrond::npu {

/// An error names its line. It does not verify the network.
Result<Network> parse_network(std::string_view text);

/// Networks that differ only in tensor ids and unused tensors print alike. Tensor ids must be in range.
std::string to_text(const Network& network);

}  // namespace neutrond::npu
