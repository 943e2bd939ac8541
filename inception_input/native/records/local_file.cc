#include "records/local_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/crc32c.h"

namespace ii {

class Descriptor {
 public:
  explicit Descriptor(const std::string& path) : number(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number < 0 || fstat(number, &status)) {
      const int error = errno;
      if (number >= 0) close(number);
      throw FileError{error, path};
    }
    ++count_;
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    close(number);
    --count_;
  }

  static bool are_plentiful() {
    rlimit limit;
    return !getrlimit(RLIMIT_NOFILE, &limit) && count_ <= limit.rlim_cur / 2;
  }

  const int number;
  struct stat status;  // When it was opened.

 private:
  static inline std::atomic<rlim_t> count_{0};
};

std::shared_ptr<Hold> LocalFile::hold(bool make) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Hold> found = hold_.lock();
  if (!found && make) hold_ = found = std::make_shared<Hold>();
  return found;
}

FileSource::FileSource(LocalFile& file) : file_(file) {
  const std::shared_ptr<Hold> hold = file.hold(false);
  if (hold) {
    const std::lock_guard lock(hold->mutex);
    descriptor_ = hold->descriptor;
  }
  struct stat status;
  if (!descriptor_ || stat(file.path.c_str(), &status) ||
      status.st_ino != descriptor_->status.st_ino || status.st_dev != descriptor_->status.st_dev) {
    descriptor_ = std::make_shared<Descriptor>(file.path);
    status = descriptor_->status;
    if (hold) {
      const std::lock_guard lock(hold->mutex);
      hold->descriptor = Descriptor::are_plentiful() ? descriptor_ : nullptr;
    }
  }
  if (static_cast<uint64_t>(status.st_size) != file_.size) throw FileError{0, file_.path};
#ifdef __APPLE__
  const timespec time = status.st_ctimespec;
#else
  const timespec time = status.st_ctim;  // Unlike the time of modification, no copy preserves it.
#endif
  // A rename gives one time to both the new file and the one that it replaces.
  const uint64_t nanoseconds = time.tv_sec * uint64_t{1000000000} + time.tv_nsec;
  const auto stamp = static_cast<int64_t>(nanoseconds ^ (status.st_ino * 0x9E3779B97F4A7C15));
  if (stamp == file_.stamp) return;
  uint8_t ends[2][2048];
  const size_t size = std::min<uint64_t>(sizeof ends[0], file_.size);
  read(0, ends[0], size);
  read(file_.size - size, ends[1], size);
  const int64_t checksum = crc32c({ends[1], size}, crc32c({ends[0], size}));
  int64_t earlier = -1;
  if (!file_.checksum.compare_exchange_strong(earlier, checksum) && earlier != checksum) {
    throw FileError{0, file_.path};
  }
  file_.stamp = stamp;
}

size_t FileSource::read(uint64_t offset, uint8_t* out, size_t size) {
  size = std::min<uint64_t>(size, file_.size - std::min(offset, file_.size));
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(descriptor_->number, out + done, size - done, offset + done);
    if (got == 0) throw FileError{0, file_.path};  // It has been cut since it was opened.
    if (const int error = errno; got < 0 && error != EINTR) {
      if (const auto hold = file_.hold(false)) {  // A retry gets a new descriptor.
        const std::lock_guard lock(hold->mutex);
        hold->descriptor = nullptr;
      }
      throw FileError{error, file_.path};
    }
    if (got > 0) done += got;
  }
  return size;
}

}  // namespace ii
