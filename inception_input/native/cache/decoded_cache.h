// Keeps what was costly to decode, by a digest of the file, in memory or in a shared folder.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/digest.h"
#include "cache/blob_folder.h"

namespace ii {

// Nothing is evicted: every epoch needs every image, so the first to come are as good as any. In a
// folder, each entry is a file that ends with a digest of its key and content. It is thread-safe.
class DecodedCache {
 public:
  // An empty `folder` means memory. `decoder` names all that the host's pixels depend on.
  explicit DecodedCache(uint64_t budget, std::string folder = "", Bytes decoder = {});

  Digest key_of_coefficients(Bytes file) const { return digest_of(file); }
  Digest key_of_pixels(Bytes file) const { return digest_of(file, decoder_); }

  // The entry lasts until the thread's next call. An empty one counts as a miss.
  std::optional<Bytes> find(Digest key);
  // Counts an image that cannot be kept.
  void pass_over() { ++misses_; }

  // Whether an entry of about this size is worth making. Give `keep` the same estimate.
  bool may_fit(size_t estimate) const;
  void keep(Digest key, Bytes entry, size_t estimate);

  uint64_t hits() const { return hits_; }
  uint64_t misses() const { return misses_; }
  // Why an entry was last refused, as BlobFolder::Reserved has it, or 0.
  int refusal() const { return refusal_; }

 private:
  struct Held {
    std::unique_ptr<uint8_t[]> data;
    size_t size;
  };
  struct Hash {
    size_t operator()(Digest key) const { return key.low; }
  };

  std::optional<Bytes> find_in_memory(Digest key) const;
  std::optional<Bytes> find_in_folder(Digest key);
  int keep_in_memory(Digest key, Bytes entry);
  int keep_in_folder(Digest key, Bytes entry);

  const Digest decoder_;
  std::optional<BlobFolder> folder_;
  std::atomic<uint64_t> hits_{0}, misses_{0};
  std::atomic<size_t> smallest_refused_{SIZE_MAX};
  std::atomic<int> refusal_{0};

  mutable std::mutex mutex_;
  std::unordered_map<Digest, Held, Hash> held_;
  uint64_t free_;
};

}  // namespace ii
