#include "records/local_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/crc32c.h"

namespace ii {

FileSource::FileSource(LocalFile& file)
    : file_(file), descriptor_(open(file.path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) throw FileError{errno, file.path};
  try {
    check_unchanged();
  } catch (const FileError&) {
    close(descriptor_);
    throw;
  }
}

FileSource::~FileSource() { close(descriptor_); }

void FileSource::check_unchanged() {
  struct stat status;
  if (fstat(descriptor_, &status)) throw FileError{errno, file_.path};
  if (static_cast<uint64_t>(status.st_size) != file_.size) throw FileError{0, file_.path};
#ifdef __APPLE__
  const timespec time = status.st_ctimespec;
#else
  const timespec time = status.st_ctim;  // Unlike the time of modification, no copy preserves it.
#endif
  const int64_t modified = time.tv_sec * int64_t{1000000000} + time.tv_nsec;
  if (modified == file_.modified) return;
  uint8_t ends[2][2048];
  const size_t size = std::min<uint64_t>(sizeof ends[0], file_.size);
  read(0, ends[0], size);
  read(file_.size - size, ends[1], size);
  const int64_t checksum = crc32c({ends[1], size}, crc32c({ends[0], size}));
  int64_t earlier = -1;
  if (!file_.checksum.compare_exchange_strong(earlier, checksum) && earlier != checksum) {
    throw FileError{0, file_.path};
  }
  file_.modified = modified;
}

size_t FileSource::read(uint64_t offset, uint8_t* out, size_t size) {
  size = std::min<uint64_t>(size, file_.size - std::min(offset, file_.size));
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(descriptor_, out + done, size - done, offset + done);
    if (got == 0) throw FileError{0, file_.path};  // It has been cut since it was opened.
    if (got < 0 && errno != EINTR) throw FileError{errno, file_.path};
    if (got > 0) done += got;
  }
  return size;
}

}  // namespace ii
