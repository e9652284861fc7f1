#include "server/jobs/output.h"

#include <cstring>

namespace neutrond::jobs {
namespace {

constexpr size_t kBriefPart = 0;
constexpr size_t kIndexPart = 1;
constexpr size_t kFirstArtifactPart = 2;

/// Where an artifact lies among the parts.
struct IndexRow {
  int32_t kind;
  int32_t partition;  // -1 for none.
  uint64_t part;
  uint64_t offset;
  uint64_t size;
};

bool lies_within(const Bytes& inner, const Bytes& outer) {
  const std::less_equal<> ordered;
  return ordered(outer.data(), inner.data()) &&
         ordered(inner.data() + inner.size(), outer.data() + outer.size());
}

}  // namespace

cache::Parts pack(const JobOutput& output) {
  cache::Parts parts(kFirstArtifactPart);
  std::string index;
  for (const auto& [kind, partition, bytes] : output.artifacts) {
    IndexRow row{kind, partition.value_or(-1), parts.size(), 0, bytes.size()};
    if (parts.size() > kFirstArtifactPart && lies_within(bytes, parts[kFirstArtifactPart])) {
      row.part = kFirstArtifactPart;
      row.offset = bytes.data() - parts[kFirstArtifactPart].data();
    } else {
      parts.push_back(bytes);
    }
    index.append(reinterpret_cast<const char*>(&row), sizeof row);
  }
  parts[kBriefPart] = Bytes(output.brief.SerializeAsString());
  parts[kIndexPart] = Bytes(std::move(index));
  return parts;
}

Result<JobOutput> unpack(const cache::Parts& parts) {
  const auto malformed = [] {
    return fail(ErrorCode::internal, "the cached result is malformed; remove it with `neutronc cache purge`");
  };
  JobOutput output;
  if (parts.size() < kFirstArtifactPart || parts[kIndexPart].size() % sizeof(IndexRow) != 0 ||
      !output.brief.ParseFromArray(parts[kBriefPart].data(), static_cast<int>(parts[kBriefPart].size()))) {
    return malformed();
  }
  for (size_t at = 0; at < parts[kIndexPart].size(); at += sizeof(IndexRow)) {
    IndexRow row{};
    std::memcpy(&row, parts[kIndexPart].data() + at, sizeof row);
    if (!v1::ArtifactKind_IsValid(row.kind) || row.part >= parts.size() ||
        row.offset > parts[row.part].size() || row.size > parts[row.part].size() - row.offset) {
      return malformed();
    }
    output.artifacts.push_back({static_cast<v1::ArtifactKind>(row.kind),
                                row.partition < 0 ? std::nullopt : std::optional(row.partition),
                                parts[row.part].slice(row.offset, row.size)});
  }
  return output;
}

}  // namespace neutrond::jobs
