#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>

#include "compiler/support/bytes.h"

// Buffers that may be as large as a model. They get huge pages where the host has them, because faulting in
// small pages takes longer than copying or hashing their contents.
namespace neutrond {

/// Aligned to 16 bytes. It is not cleared, so its pages cost nothing until they are written.
std::shared_ptr<uint8_t[]> allocate_bytes(size_t size);

Bytes join_bytes(std::initializer_list<Bytes> pieces);

}  // namespace neutrond
