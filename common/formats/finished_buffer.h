#pragma once

#include <flatbuffers/flatbuffers.h>

#include <memory>

#include "common/base/bytes.h"

namespace neutrond {

/// Takes the builder's finished file without copying it.
inline Bytes finished_buffer(flatbuffers::FlatBufferBuilder& builder) {
  const auto buffer = std::make_shared<const flatbuffers::DetachedBuffer>(builder.Release());
  return {buffer, {buffer->data(), buffer->size()}};
}

}  // namespace neutrond
