#include "server/cache/checksum.h"

#define XXH_STATIC_LINKING_ONLY  // For a state on the stack.
#include <xxhash.h>

namespace neutrond::cache {

std::string checksum(std::span<const Bytes> pieces) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const Bytes& piece : pieces) XXH3_128bits_update(&state, piece.data(), piece.size());
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
  return {reinterpret_cast<const char*>(canonical.digest), kChecksumSize};
}

}  // namespace neutrond::cache
