#include "common/formats/pte/pte_file.h"

#include <algorithm>
#include <cstddef>

#include "common/formats/pte/foreign_files.h"
#include "common/formats/pte/format.h"

namespace neutrond {
namespace {

// An exported program needs about a fifth of this memory for each byte of its tables.
constexpr uint64_t kMemoryPerTableByte = 32;
constexpr uint64_t kMemoryPerNode = 4096;
constexpr uint64_t kFreeMemory = 1 << 20;

bool lies_within(uint64_t offset, uint64_t bytes, uint64_t size) {
  return offset <= size && bytes <= size - offset;
}

std::unexpected<Error> truncated(size_t size, uint64_t expected) {
  return fail(
      ErrorCode::invalid_model,
      "the program is truncated: the file has {} bytes, and needs at least {}. Export or copy it again.",
      size, expected);
}

Result<pte::ExtendedHeader> read_header(const Bytes& file) {
  pte::ExtendedHeader header{.flatbuffer_bytes = file.size(), .segment_base = file.size()};
  const std::string_view rest = file.view().substr(pte::kExtendedHeaderOffset);
  if (!rest.starts_with(std::string_view(header.magic, sizeof(header.magic)))) return header;
  if (rest.size() < sizeof(header))
    return truncated(file.size(), pte::kExtendedHeaderOffset + sizeof(header));

  std::memcpy(&header, rest.data(), sizeof(header));
  if (header.length < offsetof(pte::ExtendedHeader, segment_bytes)) return damaged("its header is too short");
  if (header.length < sizeof(header)) header.segment_bytes = 0;
  uint64_t end = 0;
  if (__builtin_add_overflow(header.segment_base, header.segment_bytes, &end)) {
    return damaged("its header gives impossible sizes");
  }
  end = std::max(end, header.flatbuffer_bytes);
  if (end > file.size()) return truncated(file.size(), end);
  return header;
}

}  // namespace

Result<PteFile> PteFile::open(Bytes file, const GraphLimits& limits) {
  RETURN_IF_ERROR(check_is_pte(file.view()));
  ASSIGN_OR_RETURN(const pte::ExtendedHeader header, read_header(file));
  const uint64_t size = header.flatbuffer_bytes;
  if (size >= FLATBUFFERS_MAX_BUFFER_SIZE) return damaged("its tables take 2 GiB or more");
  if (reinterpret_cast<uintptr_t>(file.data()) % alignof(uint64_t) != 0) {
    file = Bytes(std::vector<uint8_t>(file.span().begin(), file.span().end()));
  }

  // A table and the reference to it take at least 8 bytes, unless the table is used again.
  flatbuffers::Verifier verifier(file.data(), size, {.max_tables = static_cast<uint32_t>(size / 8)});
  if (!pte::VerifyFileBuffer(verifier)) {
    return fail(ErrorCode::invalid_model,
                "the program is damaged or truncated: its tables are unsound. Export or copy it again.");
  }

  PteFile result;
  result.segments_ = file.slice(header.segment_base, file.size() - header.segment_base);
  result.file_ = std::move(file);
  result.memory_limit_ =
      kFreeMemory + std::min<uint64_t>(kMemoryPerTableByte * size, kMemoryPerNode * limits.max_nodes);
  if (const uint32_t version = result.root().version(); version != 0) {
    return fail(ErrorCode::unsupported_model,
                "the program has schema version {}, and only 0 is supported. Export it with ExecuTorch 1.x.",
                version);
  }
  return result;
}

Result<Bytes> PteFile::constant(uint32_t buffer, uint64_t bytes) {
  const pte::Blob* blob = table_at(root().inline_constants(), buffer);
  if (blob == nullptr) return counted(find_buffer(root().constants(), buffer, bytes));
  const Bytes data = find_blob(*blob);
  if (data.size() < bytes) return damaged("buffer {} is shorter than its tensor", buffer);
  return counted(data.slice(0, bytes));
}

Result<Bytes> PteFile::initial_state(uint64_t table, uint32_t buffer, uint64_t bytes) {
  return counted(find_buffer(table_at(root().initial_states(), table), buffer, bytes));
}

Result<Bytes> PteFile::payload(const pte::PayloadPlace* place) {
  if (place == nullptr) return damaged("a delegate has no payload");
  if (place->in_segment() != 0) return segment(place->index());
  const pte::Blob* blob = table_at(root().payloads(), place->index());
  if (blob == nullptr) return damaged("payload {} does not exist", place->index());
  return counted(find_blob(*blob));
}

Result<Bytes> PteFile::segment(uint32_t index) { return counted(find_segment(index)); }

Result<> PteFile::spend(size_t bytes) {
  memory_spent_ += bytes;
  if (memory_spent_ <= memory_limit_) return {};
  return std::unexpected(Error{
      .code = ErrorCode::limit_exceeded,
      .message = fmt::format("the program's tables expand to more than {} bytes, the limit for a file like "
                             "this one. No exporter repeats its tables so often; export it again.",
                             memory_limit_),
      .seen = std::to_string(memory_spent_),
      .limit = std::to_string(memory_limit_)});
}

Result<std::string> PteFile::text(const flatbuffers::String* string) {
  if (string == nullptr) return "";
  RETURN_IF_ERROR(spend(string->size()));
  return string->str();
}

Result<Bytes> PteFile::find_segment(uint32_t index) const {
  const pte::Segment* segment = table_at(root().segments(), index);
  if (segment == nullptr) return damaged("segment {} does not exist", index);
  if (segment->bytes() == 0) return Bytes();
  if (!lies_within(segment->offset(), segment->bytes(), segments_.size())) {
    return fail(ErrorCode::invalid_model,
                "the program is truncated: segment {} ends after the file does. Export or copy it again.",
                index);
  }
  return segments_.slice(segment->offset(), segment->bytes());
}

Result<Bytes> PteFile::find_buffer(const pte::BufferTable* table, uint32_t buffer, uint64_t bytes) const {
  if (table == nullptr || buffer >= or_empty(table->offsets()).size()) {
    return damaged("buffer {} does not exist", buffer);
  }
  ASSIGN_OR_RETURN(const Bytes segment, find_segment(table->segment()));
  const uint64_t offset = number_at(*table->offsets(), buffer);
  if (!lies_within(offset, bytes, segment.size()))
    return damaged("buffer {} lies outside its segment", buffer);
  return segment.slice(offset, bytes);
}

Bytes PteFile::find_blob(const pte::Blob& blob) const {
  if (blob.data() == nullptr) return {};
  return file_.slice(blob.data()->data() - file_.data(), blob.data()->size());
}

/// Slices that overlap without being equal would each be written out in full.
Result<Bytes> PteFile::counted(Result<Bytes> data) {
  if (data && data_seen_.emplace(data->data(), data->size()).second) data_bytes_ += data->size();
  if (data_bytes_ > 2 * file_.size()) return damaged("its buffers overlap");
  return data;
}

}  // namespace neutrond
