#pragma once

#include <flatbuffers/flatbuffers.h>

#include <vector>

#include "compiler/support/memory.h"

namespace neutrond {

/// Gives a FlatBufferBuilder its memory from allocate_bytes().
class FlatBufferAllocator final : public flatbuffers::Allocator {
 public:
  uint8_t* allocate(size_t size) override { return blocks_.emplace_back(allocate_bytes(size)).get(); }
  void deallocate(uint8_t* block, size_t /*size*/) override {
    std::erase_if(blocks_, [&](const auto& held) { return held.get() == block; });
  }

  /// The builder's finished file, which outlives both it and this allocator.
  Bytes share(const flatbuffers::FlatBufferBuilder& builder) const {
    return {blocks_.back(), {builder.GetBufferPointer(), builder.GetSize()}};
  }

 private:
  std::vector<std::shared_ptr<uint8_t[]>> blocks_;  // Two while the builder grows.
};

}  // namespace neutrond
