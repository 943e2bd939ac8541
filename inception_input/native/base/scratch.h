// Working memory that a thread reuses from image to image.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace ii {

template <typename T>
class Scratch {
 public:
  // Returns room for `count` uninitialised values on a cache line. Earlier contents are lost.
  T* reserve(size_t count) {
    // One huge photo must not hold its memory for the rest of the run.
    const bool wasteful = capacity_ * sizeof(T) > kKeptBytes && count < capacity_ / 4;
    if (count > capacity_ || wasteful || kExact) {
      data_.reset();
      capacity_ = 0;
      data_.reset(static_cast<T*>(::operator new(count * sizeof(T), kAlignment)));
      capacity_ = count;
    }
    return data_.get();
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool kExact = true;  // Spare room would hide an overrun.
#else
  static constexpr bool kExact = false;
#endif
  static constexpr size_t kKeptBytes = 4 << 20;
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace ii
