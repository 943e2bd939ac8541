#include "base/scratch.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>

namespace ii {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kExact = true;  // Spare room would hide an overrun.
#else
constexpr bool kExact = false;
#endif
constexpr std::align_val_t kAlignment{64};
// Larger blocks are mapped, because the heap would keep them after they were freed.
constexpr size_t kLargestOnHeap = 4 << 20;
constexpr size_t kStep = 64 << 10;  // A multiple of every system's page size.
// Touching a page anew is slow, so pages are given back only while all threads hold this much.
constexpr size_t kKeptBytes = 192 << 20;

std::atomic<size_t> touched_by_all{0};

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  if (size <= kLargestOnHeap) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % kStep;
  madvise(static_cast<uint8_t*>(block) + skipped, (size - skipped) / kStep * kStep, MADV_HUGEPAGE);
#endif
}

void* ScratchBytes::reserve(size_t size) {
  // One huge photo must not hold its memory for the rest of the run.
  const bool wasteful = touched_ && size < kLargestOnHeap / 4;
  if (size > capacity_ || wasteful || kExact) {
    release();
    if (size <= kLargestOnHeap || kExact) {
      data_ = ::operator new(size, kAlignment);
      capacity_ = size;
      return data_;
    }
    const size_t capacity = (size + size / 2) / kStep * kStep;
    void* block =
        mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    prefer_huge_pages(block, capacity);
    data_ = block;
    capacity_ = capacity;
  } else if (!touched_) {
    return data_;
  }
  const size_t needed = (size + kStep - 1) / kStep * kStep;
  if (needed < touched_ && touched_by_all <= kKeptBytes) return data_;
  if (needed < touched_)
    madvise(static_cast<uint8_t*>(data_) + needed, touched_ - needed, MADV_DONTNEED);
  touched_by_all += needed - touched_;
  touched_ = needed;
  return data_;
}

void ScratchBytes::release() {
  if (touched_) {
    munmap(data_, capacity_);
  } else {
    ::operator delete(data_, kAlignment);
  }
  touched_by_all -= touched_;
  data_ = nullptr;
  capacity_ = touched_ = 0;
}

}  // namespace ii
