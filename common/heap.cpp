#include "common/heap.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <thread>
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace neutrond {

void tune_heap_for_transfer() {
#ifdef __GLIBC__
  // Otherwise each chunk faults in what the last one gave back.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 4 << 20);

  // The block stays in the heap when it is freed, and so does the advice.
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kBytes = 4 * kHugePage;
  const std::unique_ptr<void, decltype(&std::free)> block(std::aligned_alloc(kHugePage, kBytes), &std::free);
  if (block) madvise(block.get(), kBytes, MADV_HUGEPAGE);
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
  mallopt(M_ARENA_MAX, static_cast<int>(std::thread::hardware_concurrency()));
#endif
}

}  // namespace neutrond
