// Local files, read without Python.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "records/source.h"

namespace ii {

struct FileError {
  int number;  // An errno, or 0 if the file is no longer the one that was listed.
  std::string path;
};

class Descriptor;

// While one of these exists, its file stays open from one FileSource to the next, unless that would
// take over half of the descriptors that the process may have.
struct Hold {
  std::mutex mutex;
  std::shared_ptr<Descriptor> descriptor;
};

// A file as it was listed. Any thread may open it.
struct LocalFile {
  LocalFile(std::string listed_path, uint64_t listed_size)
      : path(std::move(listed_path)), size(listed_size) {}

  const std::string path;
  const uint64_t size;
  // Noted at the first opening. A file with a new time or inode may only have been touched, or
  // copied again, so the checksum of its two ends decides.
  std::atomic<int64_t> stamp{-1}, checksum{-1};

  std::shared_ptr<Hold> hold(bool make);  // Null if there is none, and none is to be made.

 private:
  std::mutex mutex_;
  std::weak_ptr<Hold> hold_;
};

// It lasts for one call from Python. Throws FileError.
class FileSource : public Source {
 public:
  explicit FileSource(LocalFile& file);
  FileSource(const FileSource&) = delete;

  size_t read(uint64_t offset, uint8_t* out, size_t size) override;

 private:
  LocalFile& file_;
  std::shared_ptr<Descriptor> descriptor_;
};

}  // namespace ii
