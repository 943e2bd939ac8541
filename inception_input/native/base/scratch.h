// Working memory that a thread reuses from image to image.
#pragma once

#include <cstddef>

namespace ii {

// Makes the first touch of a large block several times cheaper, where the system allows it.
void prefer_huge_pages(void* block, size_t size);

class ScratchBytes {
 public:
  ScratchBytes() = default;
  ScratchBytes(const ScratchBytes&) = delete;
  ~ScratchBytes() { release(); }

  // Returns room for `size` uninitialised bytes on a cache line. Earlier contents are lost.
  void* reserve(size_t size);

 private:
  void release();

  void* data_ = nullptr;
  size_t capacity_ = 0;
  size_t touched_ = 0;  // Of a mapped block. It is 0 for one from the heap.
};

template <typename T>
class Scratch {
 public:
  T* reserve(size_t count) { return static_cast<T*>(bytes_.reserve(count * sizeof(T))); }

 private:
  ScratchBytes bytes_;
};

}  // namespace ii
