#include "server/import/wire.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <limits>
#include <optional>

namespace neutrond {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::internal::WireFormatLite;

// A convolution, the largest common node, takes 17 messages with its arguments and its value.
constexpr int64_t kPartsPerNode = 20;
// Names, arguments and a share of the source lines.
constexpr int64_t kStructureBytesPerNode = 320;
// For what does not grow with the nodes.
constexpr int64_t kSpareNodes = 1000;

std::unexpected<Error> damaged() {
  return fail(ErrorCode::invalid_model,
              "The input is not a serialized neutrond.v1.EdgeGraph, or it is damaged. If it is a .pte file, "
              "send it as one.");
}

Result<> within(int64_t seen, int64_t limit, std::string_view what) {
  if (seen <= limit) return {};
  return std::unexpected(
      Error{.code = ErrorCode::limit_exceeded,
            .message = fmt::format("The EdgeGraph has more than {} {}. Split the model, or ask the server's "
                                   "operator to raise the limit on nodes.",
                                   limit, what),
            .seen = fmt::format("at least {}", seen),
            .limit = std::to_string(limit)});
}

struct WireField {
  int number = 0;
  std::string_view whole;                   // With its tag.
  std::optional<std::string_view> content;  // For a message, a string or a packed list.
};

template <typename Visit>
Result<> for_each_field(std::string_view message, Visit visit) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(message.data()),
                                                static_cast<int>(message.size()));
  for (size_t start = 0; start < message.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    WireField field{.number = WireFormatLite::GetTagFieldNumber(tag)};
    if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return damaged();
      field.content = message.substr(stream.CurrentPosition() - length, length);
    } else if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_START_GROUP ||
               !WireFormatLite::SkipField(&stream, tag)) {
      return damaged();
    }
    field.whole = message.substr(start, stream.CurrentPosition() - start);
    RETURN_IF_ERROR(visit(field));
  }
  return {};
}

/// Counts what parsing would allocate. No message of the schema contains itself, so the recursion is shallow.
class PartCounter {
 public:
  explicit PartCounter(const GraphLimits& limits) : max_nodes_(limits.max_nodes) {}

  Result<> count(std::string_view message, const Descriptor& type) {
    if (&type == v1::EdgeGraph::Node::descriptor()) RETURN_IF_ERROR(within(++nodes_, max_nodes_, "nodes"));
    return for_each_field(message, [&](const WireField& field) -> Result<> {
      const auto* known = type.FindFieldByNumber(field.number);
      const Descriptor* nested = known != nullptr && field.content ? known->message_type() : nullptr;
      if (nested != nullptr || known == nullptr || known->is_repeated()) {
        RETURN_IF_ERROR(within(++parts_, (max_nodes_ + kSpareNodes) * kPartsPerNode, "parts"));
      }
      return nested != nullptr ? count(*field.content, *nested) : Result<>();
    });
  }

 private:
  int64_t max_nodes_;
  int64_t nodes_ = 0;
  int64_t parts_ = 0;
};

}  // namespace

Result<ParsedEdgeGraph> parse_edge_graph(const Bytes& message, const GraphLimits& limits) {
  if (message.size() > std::numeric_limits<int>::max()) {
    return fail(ErrorCode::limit_exceeded, "The EdgeGraph is over 2 GiB, which is protobuf's limit.");
  }
  RETURN_IF_ERROR(PartCounter(limits).count(message.view(), *v1::EdgeGraph::descriptor()));

  ParsedEdgeGraph parsed;
  std::string structure;
  RETURN_IF_ERROR(for_each_field(message.view(), [&](const WireField& field) -> Result<> {
    if (field.number == v1::EdgeGraph::kBuffersFieldNumber && field.content) {
      const size_t offset = field.content->data() - message.view().data();
      parsed.buffers.push_back(message.slice(offset, field.content->size()));
      return {};
    }
    RETURN_IF_ERROR(within(structure.size() + field.whole.size(),
                           (limits.max_nodes + kSpareNodes) * kStructureBytesPerNode,
                           "bytes outside its buffers"));
    structure += field.whole;
    return {};
  }));
  if (!parsed.structure.ParseFromString(structure)) return damaged();
  return parsed;
}

}  // namespace neutrond
