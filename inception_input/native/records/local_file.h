// Local files, read without Python.
#pragma once

#include <atomic>
#include <string>

#include "records/source.h"

namespace ii {

struct FileError {
  int number;  // An errno, or 0 if the file is no longer the one that was listed.
  std::string path;
};

// A file as it was listed. It holds no descriptor, and any thread may open it.
struct LocalFile {
  LocalFile(std::string listed_path, uint64_t listed_size)
      : path(std::move(listed_path)), size(listed_size) {}

  const std::string path;
  const uint64_t size;
  // Noted at the first opening. A file whose time has changed may only have been touched, or
  // copied again, so the checksum of its two ends decides.
  std::atomic<int64_t> modified{-1}, checksum{-1};
};

// It is open for one call from Python only, so no descriptor can be left. Throws FileError.
class FileSource : public Source {
 public:
  explicit FileSource(LocalFile& file);
  FileSource(const FileSource&) = delete;
  ~FileSource() override;

  size_t read(uint64_t offset, uint8_t* out, size_t size) override;

 private:
  void check_unchanged();

  LocalFile& file_;
  const int descriptor_;
};

}  // namespace ii
