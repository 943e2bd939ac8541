// Keeps whole decoded images, up to a budget.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>

#include "base/bytes.h"
#include "pixels/packing.h"

namespace ii {

// Nothing is ever evicted: every epoch needs every image, so the first to come are as good as any.
// Pixels therefore last as long as the cache. It is thread-safe.
class DecodedCache {
 public:
  // The example's id, and its file's size and checksum, since a loose file can be replaced.
  using Key = std::tuple<uint64_t, size_t, uint32_t>;

  explicit DecodedCache(size_t budget) : free_(budget) {}

  std::optional<RgbImage> find(const Key& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = images_.find(key);
    if (found == images_.end()) return std::nullopt;
    return RgbImage{found->second.pixels.get(), found->second.size};
  }

  bool has_room(Size size) const {
    const std::lock_guard lock(mutex_);
    return cost(size) <= free_;
  }

  // Calls `fill(pixels)` and keeps the result, if there is room.
  template <typename Fill>
  void keep(const Key& key, Size size, Fill fill) {
    if (!has_room(size)) return;
    Image image{std::unique_ptr<uint8_t[]>(new uint8_t[cost(size) - kOverhead]), size};
    fill(image.pixels.get());
    const std::lock_guard lock(mutex_);
    if (cost(size) <= free_ && images_.emplace(key, std::move(image)).second) free_ -= cost(size);
  }

 private:
  struct Image {
    std::unique_ptr<uint8_t[]> pixels;
    Size size;
  };

  static constexpr size_t kOverhead = 112;  // The map's node, and the allocator's headers.

  static size_t cost(Size size) { return size_t{3} * size.height * size.width + kOverhead; }

  mutable std::mutex mutex_;
  std::map<Key, Image> images_;
  size_t free_;
};

}  // namespace ii
