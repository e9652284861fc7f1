#include "compiler/support/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <optional>
#include <vector>

namespace neutrond {
namespace {

constexpr size_t kHugePage = 2 << 20;

/// The cache's limit counts a buffer's size, so the memory behind it may be only a quarter more.
bool is_close_fit(size_t size, size_t resident) { return resident <= size + size / 4; }

struct Mapping {
  uint8_t* start;
  size_t length;
  size_t resident;  // At most.
};

/// The mappings that were freed last. Having the kernel clear fresh ones is a fifth of a compile's time.
class SpareMappings {
 public:
  std::optional<Mapping> take(size_t size) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(spares_, [&](const Mapping& spare) {
      return size <= spare.length && is_close_fit(size, spare.resident);
    });
    if (found == spares_.end()) return std::nullopt;
    const Mapping taken{found->start, found->length, std::max(found->resident, size)};
    bytes_ -= taken.length;
    spares_.erase(found);
    return taken;
  }

  void give_back(const Mapping& mapping) {
    if (mapping.length > kMaxSpareBytes) return unmap(mapping);
    const std::lock_guard lock(mutex_);
    for (bytes_ += mapping.length; bytes_ > kMaxSpareBytes; spares_.pop_back()) {
      bytes_ -= spares_.back().length;
      unmap(spares_.back());
    }
    spares_.insert(spares_.begin(), mapping);
  }

 private:
  static void unmap(const Mapping& mapping) { munmap(mapping.start, mapping.length); }

  std::mutex mutex_;
  std::vector<Mapping> spares_;  // The newest first.
  size_t bytes_ = 0;
};

/// Never destroyed, since a static or another thread may free a buffer while the program exits.
SpareMappings& spare_mappings() {
  static auto* const spares = new SpareMappings;
  return *spares;
}

Mapping map_fresh(size_t size, size_t huge_bytes) {
  const size_t length = round_up(size, kHugePage);
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(start, huge_bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<uint8_t*>(start), length, std::max(size, huge_bytes)};
}

}  // namespace

std::shared_ptr<uint8_t[]> allocate_bytes(size_t size) {
  const size_t whole_pages = round_up(size, kHugePage);
  const size_t huge_bytes = is_close_fit(size, whole_pages) ? whole_pages : whole_pages - kHugePage;
  if (huge_bytes == 0) return std::make_unique_for_overwrite<uint8_t[]>(size);

  const std::optional<Mapping> spare = spare_mappings().take(size);
  const Mapping mapping = spare ? *spare : map_fresh(size, huge_bytes);
  return {mapping.start, [mapping](uint8_t* /*start*/) { spare_mappings().give_back(mapping); }};
}

}  // namespace neutrond
