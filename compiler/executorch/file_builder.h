#pragma once

#include <pte_generated.h>

#include <map>
#include <string_view>
#include <vector>

#include "common/formats/finished_buffer.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Numbers blobs, giving equal ones the same number. It reads each stretch of memory once.
class BlobPool {
 public:
  uint32_t add(const Bytes& data);
  uint32_t add(const Array& array, const Axes& dim_order);

  const std::vector<Bytes>& blobs() const { return blobs_; }
  size_t bytes() const { return bytes_; }
  /// Of all blobs, each padded to `alignment`.
  size_t padded_bytes(size_t alignment) const;

 private:
  uint32_t add_by_content(const Bytes& data);

  std::vector<Bytes> blobs_;
  size_t bytes_ = 0;
  std::map<std::vector<int64_t>, uint32_t> by_identity_;
  std::map<std::pair<size_t, std::string_view>, uint32_t> by_content_;  // Most differ in size already.
};

/// The bulk data of a program.
struct FileData {
  BlobPool constants;
  BlobPool initial_states;
  BlobPool payloads;
  BlobPool named_data;

  /// An upper bound on the room that it takes in the file.
  size_t file_bytes() const;
};

/// Assembles a .pte file in one buffer, so that each byte of data is copied once. FlatBuffers builds from
/// the back, which puts the segments after the tables and leaves the header for last.
class FileBuilder {
 public:
  /// Copies the data. `table_bytes` is room to reserve for the tables.
  FileBuilder(const FileData& data, size_t table_bytes);

  flatbuffers::FlatBufferBuilder& tables() { return builder_; }

  /// `named_data` holds keys, and their blobs' numbers in FileData::named_data.
  Bytes finish(const std::vector<flatbuffers::Offset<pte::Method>>& methods,
               const std::vector<std::pair<std::string_view, uint32_t>>& named_data);

 private:
  struct Segment {
    size_t bytes;
    size_t distance_from_end;
    std::vector<uint64_t> offsets;
  };

  void prepend_segment(std::span<const Bytes> blobs);
  flatbuffers::Offset<pte::BufferTable> buffer_table(uint32_t segment);

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Segment> segments_;
  size_t segment_bytes_ = 0;
  bool has_initial_states_;
  std::vector<flatbuffers::Offset<pte::Blob>> payloads_;
};

}  // namespace neutrond
