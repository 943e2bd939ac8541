#include "cache/decoded_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "base/scratch.h"

namespace ii {
namespace {

// Raise it when an entry's layout changes, or what is decoded into one. tests/fixtures has a cache.
constexpr char kVersionFolder[] = "/decoded-1";
constexpr size_t kOverhead = 96;          // In memory: the map's node, and the allocator's headers.
constexpr size_t kLargestFile = 1 << 30;  // One call reads or writes so much.
constexpr uint64_t kMissesPerRetry = 256;  // Room may have been made on the disk.

std::string name_of(Digest key) {
  char name[33];
  std::snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64, key.high, key.low);
  return name;
}

// Returns an errno, or 0.
int write_all(const OpenFile& file, const void* data, size_t size) {
  const ssize_t written = write(file.get(), data, size);
  return written < 0 ? errno : static_cast<size_t>(written) < size ? ENOSPC : 0;
}

}  // namespace

DecodedCache::DecodedCache(uint64_t budget, std::string folder, Bytes decoder)
    : decoder_(digest_of(decoder)), free_(budget) {
  if (!folder.empty()) folder_.emplace(folder + kVersionFolder, budget);
}

std::optional<Bytes> DecodedCache::find(Digest key) {
  const std::optional<Bytes> entry = folder_ ? find_in_folder(key) : find_in_memory(key);
  ++(entry && !entry->empty() ? hits_ : misses_);
  return entry;
}

bool DecodedCache::may_fit(size_t estimate) const {
  return estimate < smallest_refused_ || (folder_ && misses_ % kMissesPerRetry == 0);
}

void DecodedCache::keep(Digest key, Bytes entry, size_t estimate) {
  const int refusal = folder_ ? keep_in_folder(key, entry) : keep_in_memory(key, entry);
  if (refusal == EEXIST || refusal == EWOULDBLOCK) return;
  if (refusal) {
    refusal_ = refusal;
    if (estimate < smallest_refused_) smallest_refused_ = estimate;
  } else if (!entry.empty() && estimate >= smallest_refused_) {
    refusal_ = 0;
    smallest_refused_ = SIZE_MAX;
  }
}

std::optional<Bytes> DecodedCache::find_in_memory(Digest key) const {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(key);
  if (found == held_.end()) return std::nullopt;
  return Bytes(found->second.data.get(), found->second.size);
}

int DecodedCache::keep_in_memory(Digest key, Bytes entry) {
  Held held{std::unique_ptr<uint8_t[]>(new (std::nothrow) uint8_t[entry.size()]), entry.size()};
  if (!held.data) return ENOMEM;
  std::copy(entry.begin(), entry.end(), held.data.get());
  const std::lock_guard lock(mutex_);
  if (held_.contains(key)) return EEXIST;
  if (entry.size() + kOverhead > free_) return BlobFolder::kOverBudget;
  held_.emplace(key, std::move(held));
  free_ -= entry.size() + kOverhead;
  return 0;
}

// The file is copied, since a mapping of one that is cut short, or on a failing disk, would kill
// the process.
std::optional<Bytes> DecodedCache::find_in_folder(Digest key) {
  thread_local Scratch<uint8_t> scratch;
  const std::string name = name_of(key);
  const OpenFile file(open(folder_->path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (!file || fstat(file.get(), &status)) return std::nullopt;
  if (const size_t size = status.st_size; size >= sizeof(Digest) && size <= kLargestFile) {
    uint8_t* const data = scratch.reserve(size);
    const Bytes entry(data, size - sizeof(Digest));
    if (read(file.get(), data, size) == status.st_size &&
        load<Digest>(data + entry.size()) == digest_of(entry, key)) {
      return entry;
    }
  }
  folder_->discard(name);
  return std::nullopt;
}

int DecodedCache::keep_in_folder(Digest key, Bytes entry) {
  const Digest seal = digest_of(entry, key);
  const std::string name = name_of(key);
  if (entry.size() + sizeof seal > kLargestFile) return EFBIG;
  auto [file, error] = folder_->reserve(name, entry.size() + sizeof seal);
  if (!file) return error;
  error = write_all(file, entry.data(), entry.size());
  if (!error) error = write_all(file, &seal, sizeof seal);
  folder_->finish(name, std::move(file), !error);
  return error;
}

}  // namespace ii
