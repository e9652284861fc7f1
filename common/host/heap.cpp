#include "common/host/heap.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "common/host/cores.h"

namespace neutrond {

#ifdef __GLIBC__
namespace {

/// Has the heap's next 8 MiB come in huge pages. Raise the thresholds for mapping and trimming first.
void continue_heap_in_huge_pages() {
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kBytes = 4 * kHugePage;
  auto* block = static_cast<char*>(std::malloc(kHugePage + kBytes));
  if (block == nullptr) return;
  const size_t gap = kHugePage - reinterpret_cast<uintptr_t>(block) % kHugePage;
  madvise(block + gap, kBytes, MADV_HUGEPAGE);
  // The rest goes back to the heap with its advice. The small pages before it stay ours, and untouched.
  [[maybe_unused]] static void* volatile const small_pages = std::realloc(block, gap);
}

}  // namespace
#endif

void tune_heap_for_transfer() {
#ifdef __GLIBC__
  // Otherwise each chunk faults in what the last one gave back.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
  mallopt(M_ARENA_MAX, 1);  // gRPC's threads would each map one, for a few blocks.
  continue_heap_in_huge_pages();
#endif
}

void tune_heap_for_compiling() {
#ifdef __GLIBC__
  // A graph is many small blocks. Fast bins put off merging them until they have left the core's cache.
  mallopt(M_MXFAST, 0);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  mallopt(M_TOP_PAD, 1 << 20);
  // Each arena keeps that much, which malloc_trim() does not take back. The default is eight for each core.
  mallopt(M_ARENA_MAX, usable_cores());
#endif
}

}  // namespace neutrond
