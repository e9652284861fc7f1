#pragma once

#include <cstdint>
#include <string_view>

// Facts of the .pte format that its schema does not hold.
namespace neutrond::pte {

/// Follows the flatbuffer's root offset and identifier, in a file that has segments.
struct ExtendedHeader {
  char magic[4] = {'e', 'h', '0', '0'};
  uint32_t length = sizeof(ExtendedHeader);
  uint64_t flatbuffer_bytes = 0;
  uint64_t segment_base = 0;
  uint64_t segment_bytes = 0;  // Older files end the header before this field.
};
constexpr size_t kExtendedHeaderOffset = 8;

/// Of tensors, constants and payloads. The NPU demands it.
constexpr int64_t kAlignment = 16;

constexpr uint32_t kMainArena = 1;
/// The arena that a runtime keeps for state when methods share their memory.
constexpr uint32_t kSharedArena = 2;

/// Points a tensor at another's bytes at run time. Its arguments are the base, the sizes and the view.
constexpr std::string_view kViewPrimitive = "executorch_prim::et_view";
constexpr std::string_view kXnnpackBackend = "XnnpackBackend";

}  // namespace neutrond::pte
