#include "cache/blob_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <optional>
#include <thread>

namespace ii {
namespace {

constexpr uint64_t kBlock = 4096;
constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
constexpr std::chrono::seconds kLongestWait{1};  // The holder of the lock may have been stopped.

uint64_t room_for(uint64_t size) { return std::max(kBlock, (size + kBlock - 1) / kBlock * kBlock); }

// The run's checkpoints matter more than its cache, so some of the disk is always left.
bool disk_can_spare(const OpenFile& on_disk, uint64_t size) {
  struct statvfs disk;
  if (fstatvfs(on_disk.get(), &disk) || !disk.f_blocks) return true;
  const uint64_t left = std::min(uint64_t{disk.f_blocks} * disk.f_frsize / 20, uint64_t{1} << 30);
  return uint64_t{disk.f_bavail} * disk.f_frsize >= size + left;
}

// The room that a folder's blobs take. `counts(folder, name)` may remove one.
template <typename Counts>
std::optional<uint64_t> measure(const std::string& folder, Counts counts) {
  DIR* const listing = opendir(folder.c_str());
  if (!listing) return std::nullopt;
  uint64_t total = 0;
  while (const dirent* entry = readdir(listing)) {
    const char* const name = entry->d_name;
    struct stat status;
    if (std::strspn(name, "0123456789abcdef") == 32 && !name[32] && counts(dirfd(listing), name) &&
        !fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW)) {
      total += room_for(status.st_size);
    }
  }
  closedir(listing);
  return total;
}

bool stays_if_being_written(int folder, const char* name) {
  const OpenFile file(openat(folder, name, O_RDWR | kFlags));
  return !file || flock(file.get(), LOCK_EX | LOCK_NB) || unlinkat(folder, name, 0);
}

}  // namespace

// Holds the lock, and knows how much room the whole blobs take. If it is false, errno says why.
class BlobFolder::Ledger {
 public:
  explicit Ledger(BlobFolder& blobs) : folder_(blobs.folder_), file_(open_ledger()) {
    is_sound_ = file_ && lock(blobs.is_patient_) && (read() || count());
  }
  // A forked child shares the lock, so closing would not free it.
  ~Ledger() { flock(file_.get(), LOCK_UN); }

  explicit operator bool() const { return is_sound_; }
  const OpenFile& file() const { return file_; }

  bool has_room(uint64_t wanted, uint64_t budget) {
    if (used_ + wanted > budget && is_rough_) count();
    return used_ + wanted <= budget;
  }

  // Calls `step`, which adds so much to whole/. A death in between leaves no valid ledger.
  template <typename Step>
  bool change(int64_t added, Step step) {
    if (!write({})) return false;
    const bool is_done = step();
    const int error = errno;
    if (is_done) used_ = std::max<int64_t>(0, used_ + added);
    is_rough_ |= added < 0;
    write(entry());
    errno = error;
    return is_done;
  }

 private:
  // The folder's time shows whether anyone else has added or removed a file.
  struct Entry {
    uint64_t used = 0, inverse = 0;
    int64_t modified = 0, is_rough = 0;
    bool operator==(const Entry&) const = default;
  };

  Entry entry() const {
    std::error_code error;
    const auto time = std::filesystem::last_write_time(folder_ + "/whole", error);
    return {used_, ~used_, static_cast<int64_t>(time.time_since_epoch().count()), is_rough_};
  }

  OpenFile open_ledger() const {
    const std::string path = folder_ + "/ledger";
    if (access(path.c_str(), F_OK) || access((folder_ + "/partial").c_str(), F_OK)) make_folders();
    return OpenFile(open(path.c_str(), O_RDWR | O_CREAT | kFlags, 0600));
  }

  void make_folders() const {
    const std::string path = folder_ + "/partial/";
    for (size_t end = 0; (end = path.find('/', end + 1)) != path.npos;) {
      mkdir(path.substr(0, end).c_str(), 0700);
    }
  }

  bool lock(std::atomic<bool>& is_patient) const {
    const auto start = std::chrono::steady_clock::now();
    while (flock(file_.get(), LOCK_EX | LOCK_NB)) {
      if (errno != EWOULDBLOCK) return false;
      const auto waited = std::chrono::steady_clock::now() - start;
      if (!is_patient || waited > kLongestWait) return is_patient = false;
      std::this_thread::sleep_for(std::chrono::microseconds(10) + waited / 8);
    }
    return is_patient = true;
  }

  bool read() {
    Entry stored;
    if (pread(file_.get(), &stored, sizeof stored, 0) != sizeof stored) return false;
    used_ = stored.used;
    is_rough_ = stored.is_rough;
    return stored == entry();
  }

  bool write(Entry entry) const {
    return pwrite(file_.get(), &entry, sizeof entry, 0) == sizeof entry;
  }

  bool count() {
    if (!write({})) return false;  // A count that cannot be kept would be repeated for each blob.
    mkdir((folder_ + "/whole").c_str(), 0700);
    const auto total = measure(folder_ + "/whole", [](int, const char*) { return true; });
    if (!total) return false;
    used_ = kBlock + *total;
    is_rough_ = false;
    return write(entry());
  }

  const std::string& folder_;
  const OpenFile file_;
  uint64_t used_ = 0;
  bool is_rough_ = false;  // A discarded blob may have had another size when it was counted.
  bool is_sound_ = false;
};

BlobFolder::Reserved BlobFolder::reserve(const std::string& name, uint64_t size) {
  const auto fail = [](int refusal) { return Reserved{OpenFile(), refusal ? refusal : EIO}; };
  Ledger ledger(*this);
  if (!ledger) return fail(errno);
  if (!access(path_of(name).c_str(), F_OK)) return fail(EEXIST);
  const auto reserved = measure(folder_ + "/partial", stays_if_being_written);
  if (!reserved) return fail(errno);
  if (!ledger.has_room(*reserved + room_for(size), budget_)) return fail(kOverBudget);
  if (!disk_can_spare(ledger.file(), *reserved + size)) return fail(ENOSPC);
  const std::string path = folder_ + "/partial/" + name;
  OpenFile file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | kFlags, 0600));
  if (!file) return fail(errno);
  if (!flock(file.get(), LOCK_EX | LOCK_NB) && !ftruncate(file.get(), size))
    return {std::move(file)};
  const int error = errno;
  unlink(path.c_str());
  return fail(error);
}

bool BlobFolder::finish(const std::string& name, OpenFile file, bool keep) {
  const std::string path = folder_ + "/partial/" + name;
  Ledger ledger(*this);
  // If the folder was deleted meanwhile, the name may now be another writer's.
  struct stat own, named;
  if (fstat(file.get(), &own) || stat(path.c_str(), &named) || own.st_ino != named.st_ino) {
    return false;
  }
  const auto move = [&] { return !rename(path.c_str(), path_of(name).c_str()); };
  if (keep && ledger && ledger.change(room_for(own.st_size), move)) return true;
  unlink(path.c_str());
  return false;
}

void BlobFolder::discard(const std::string& name) {
  const std::string path = path_of(name);
  Ledger ledger(*this);
  struct stat status;
  if (!ledger || lstat(path.c_str(), &status)) return;
  ledger.change(-room_for(status.st_size), [&] { return !unlink(path.c_str()); });
}

}  // namespace ii
