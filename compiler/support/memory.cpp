#include "compiler/support/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace neutrond {

std::shared_ptr<uint8_t[]> allocate_bytes(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  // The cache's limit counts a buffer's size, so its last huge page may add only a quarter to that.
  const size_t mapped = round_up(size, kHugePage);
  const size_t huge = mapped - size <= size / 4 ? mapped : mapped - kHugePage;
  if (huge == 0) return std::make_unique_for_overwrite<uint8_t[]>(size);

  void* memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(memory, huge, MADV_HUGEPAGE);
#endif
  return {static_cast<uint8_t*>(memory), [mapped](uint8_t* bytes) { munmap(bytes, mapped); }};
}

Bytes join_bytes(std::initializer_list<Bytes> pieces) {
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  const std::shared_ptr<uint8_t[]> buffer = allocate_bytes(size);
  uint8_t* end = buffer.get();
  for (const Bytes& piece : pieces) end = std::copy_n(piece.data(), piece.size(), end);
  return {buffer, {buffer.get(), size}};
}

}  // namespace neutrond
