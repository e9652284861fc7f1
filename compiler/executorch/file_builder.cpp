#include "compiler/executorch/file_builder.h"

#include <algorithm>
#include <ranges>

#include "common/formats/pte/format.h"

namespace neutrond {
namespace {

/// The exporter's default, on which other backends may rely for their named data.
constexpr size_t kSegmentAlignment = 128;
constexpr size_t kBlobAlignment = pte::kAlignment;

constexpr uint32_t kConstantSegment = 0;
constexpr uint32_t kInitialStateSegment = 1;

}  // namespace

uint32_t BlobPool::add(const Bytes& data) {
  const auto size = static_cast<int64_t>(data.size());
  return add(Array(TensorType::contiguous(DType::u8, {size}), data), {0});
}

uint32_t BlobPool::add(const Array& array, const Axes& dim_order) {
  const auto [known, is_new] = by_identity_.try_emplace(array.permute(dim_order).identity());
  if (is_new) known->second = add_by_content(array.bytes_in(dim_order));
  return known->second;
}

uint32_t BlobPool::add_by_content(const Bytes& data) {
  const auto [known, is_new] = by_content_.try_emplace({data.size(), data.view()}, blobs_.size());
  if (is_new) {
    blobs_.push_back(data);
    bytes_ += data.size();
  }
  return known->second;
}

size_t BlobPool::padded_bytes(size_t alignment) const {
  size_t bytes = 0;
  for (const Bytes& blob : blobs_) bytes += round_up(blob.size(), alignment);
  return bytes;
}

size_t FileData::file_bytes() const {
  constexpr size_t kRoomForTable = 64;
  size_t bytes = 4 * kSegmentAlignment + named_data.padded_bytes(kSegmentAlignment);
  for (const BlobPool* pool : {&constants, &initial_states, &payloads}) {
    bytes += pool->padded_bytes(kBlobAlignment) + kRoomForTable * pool->blobs().size();
  }
  return bytes;
}

FileBuilder::FileBuilder(const FileData& data, size_t table_bytes)
    : builder_(round_up(data.file_bytes() + table_bytes, kSegmentAlignment), nullptr, false, kBlobAlignment),
      has_initial_states_(!data.initial_states.blobs().empty()) {
  for (const Bytes& blob : data.named_data.blobs() | std::views::reverse) prepend_segment({&blob, 1});
  if (has_initial_states_) prepend_segment(data.initial_states.blobs());
  prepend_segment(data.constants.blobs());
  std::ranges::reverse(segments_);
  segment_bytes_ = builder_.GetSize();

  for (const Bytes& payload : data.payloads.blobs()) {
    builder_.PreAlign(payload.size(), kBlobAlignment);
    uint8_t* target = nullptr;
    const auto bytes = builder_.CreateUninitializedVector(payload.size(), &target);
    std::copy_n(payload.data(), payload.size(), target);  // ranges::copy goes byte by byte in g++ 12.
    payloads_.push_back(pte::CreateBlob(builder_, bytes));
  }
}

void FileBuilder::prepend_segment(std::span<const Bytes> blobs) {
  Segment segment{.bytes = 0, .offsets = {0}};
  for (const Bytes& blob : blobs) {
    segment.offsets.push_back(round_up(segment.bytes, kBlobAlignment));
    segment.bytes = segment.offsets.back() + blob.size();
  }
  size_t end = round_up(segment.bytes, kSegmentAlignment);
  for (size_t i = blobs.size(); i > 0; --i) {
    const Bytes& blob = blobs[i - 1];
    builder_.Pad(end - segment.offsets[i] - blob.size());
    if (!blob.empty()) builder_.PushBytes(blob.data(), blob.size());
    end = segment.offsets[i];
  }
  segment.distance_from_end = builder_.GetSize();
  segments_.push_back(std::move(segment));
}

flatbuffers::Offset<pte::BufferTable> FileBuilder::buffer_table(uint32_t segment) {
  return pte::CreateBufferTableDirect(builder_, segment, &segments_[segment].offsets);
}

Bytes FileBuilder::finish(const std::vector<flatbuffers::Offset<pte::Method>>& methods,
                          const std::vector<std::pair<std::string_view, uint32_t>>& named_data) {
  std::vector<flatbuffers::Offset<pte::Segment>> segments;
  segments.reserve(segments_.size());
  for (const Segment& segment : segments_) {
    segments.push_back(
        pte::CreateSegment(builder_, segment_bytes_ - segment.distance_from_end, segment.bytes));
  }
  std::vector<flatbuffers::Offset<pte::BufferTable>> initial_states;
  if (has_initial_states_) initial_states.push_back(buffer_table(kInitialStateSegment));
  const uint32_t first_named_segment = 1 + initial_states.size();
  std::vector<flatbuffers::Offset<pte::NamedSegment>> names;
  names.reserve(named_data.size());
  for (const auto& [key, blob] : named_data) {
    names.push_back(
        pte::CreateNamedSegment(builder_, builder_.CreateString(key), first_named_segment + blob));
  }
  const std::vector<flatbuffers::Offset<pte::Blob>> no_blobs;
  const auto root = pte::CreateFileDirect(builder_, 0, &methods, &no_blobs, &payloads_, &segments,
                                          buffer_table(kConstantSegment), &initial_states, &names);

  // Aligning first keeps Finish() from padding between the identifier and the header.
  constexpr size_t kHeaderEnd = pte::kExtendedHeaderOffset + sizeof(pte::ExtendedHeader);
  builder_.PreAlign(kHeaderEnd, kSegmentAlignment);
  const size_t base = kHeaderEnd + builder_.GetSize() - segment_bytes_;
  const pte::ExtendedHeader header{
      .flatbuffer_bytes = base, .segment_base = base, .segment_bytes = segment_bytes_};
  builder_.PushBytes(reinterpret_cast<const uint8_t*>(&header), sizeof(header));
  pte::FinishFileBuffer(builder_, root);
  return finished_buffer(builder_);
}

}  // namespace neutrond
