// Named files in a folder, under a budget that all processes on the host share.
//
//   whole/NAME     A finished blob. It never changes, so reading it needs no lock.
//   partial/NAME   One that is being written. It has its final size, and its writer holds a lock on
//                  it. Whoever finds it without that lock removes it.
//   ledger         The room that whole/ takes. Its lock guards every change to the two folders.
//
// Nothing is evicted: epochs need every item in a new order, so the first to come are the best to
// keep. Locks die with their owners, and a ledger that is in doubt is counted anew. No method
// throws or waits for long, since a cache that fails must only cost time.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>
#include <utility>

#include "base/bytes.h"

namespace ii {

// An open file, or none.
class OpenFile {
 public:
  explicit OpenFile(int descriptor = -1) : descriptor_(descriptor) {}
  OpenFile(OpenFile&& other) : descriptor_(other.release()) {}
  ~OpenFile() {
    if (*this) close(descriptor_);
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

// It is thread-safe. Names are 32 hexadecimal digits, and no file of another name is touched.
class BlobFolder {
 public:
  BlobFolder(std::string folder, uint64_t budget) : folder_(std::move(folder)), budget_(budget) {}

  std::string path_of(const std::string& name) const { return folder_ + "/whole/" + name; }

  static constexpr int kOverBudget = ERANGE;

  struct Reserved {
    OpenFile file;
    // Why there is none: kOverBudget, EEXIST if the blob exists or is being written, EWOULDBLOCK if
    // the lock was not to be had, or the system's errno.
    int refusal = 0;
  };

  // A file of `size` bytes to fill, and then to pass to `finish`.
  Reserved reserve(const std::string& name, uint64_t size);
  // Makes the blob whole, or else removes it. Returns whether it was kept.
  bool finish(const std::string& name, OpenFile file, bool keep);
  void discard(const std::string& name);

 private:
  class Ledger;

  const std::string folder_;
  const uint64_t budget_;
  std::atomic<bool> is_patient_{true};  // Until a holder of the lock has kept us waiting in vain.
};

}  // namespace ii
