#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "compiler/support/bytes.h"

// Buffers that may be as large as a model. They get huge pages where the host has them, because faulting in
// small pages takes longer than copying or hashing their contents.
namespace neutrond {

/// A process keeps this much of the large buffers that it has freed, for the next ones.
inline constexpr size_t kMaxSpareBytes = 16 << 20;

/// Aligned to 16 bytes. It is not cleared, and may hold what an earlier buffer held. Thread-safe.
std::shared_ptr<uint8_t[]> allocate_bytes(size_t size);

}  // namespace neutrond
