#include "records/frame_pool.h"

#include <pthread.h>

#include <bit>
#include <map>
#include <mutex>
#include <vector>

namespace ii {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallestPooled = SIZE_MAX;  // Spare room would hide an overrun.
#else
constexpr size_t kSmallestPooled = 4096;
#endif
constexpr size_t kAlwaysKeptBytes = 32 << 20;

struct Pool {
  std::mutex mutex;
  std::map<size_t, std::vector<uint8_t*>> free;  // By capacity. No list is empty.
  size_t free_bytes = 0, used_bytes = 0;

  uint8_t* take(decltype(free)::iterator list) {
    uint8_t* data = list->second.back();
    list->second.pop_back();
    free_bytes -= list->first;
    if (list->second.empty()) free.erase(list);
    return data;
  }
};

Pool& pool() {
  static Pool* const instance = [] {  // Never destroyed: records may outlive any static.
    const auto unlock = [] { pool().mutex.unlock(); };
    pthread_atfork([] { pool().mutex.lock(); }, unlock, unlock);
    return new Pool;
  }();
  return *instance;
}

}  // namespace

Frame allocate_frame(size_t size) {
  if (size < kSmallestPooled) return Frame(new uint8_t[size], {size});
  const size_t step = std::bit_floor(size) / 16;
  const size_t capacity = (size + step - 1) / step * step;
  Pool& shared = pool();
  const std::lock_guard lock(shared.mutex);
  // A somewhat larger block will do, which evens out the demand for each size.
  const auto list = shared.free.lower_bound(capacity);
  const bool reuse = list != shared.free.end() && list->first <= capacity + capacity / 4;
  const size_t given = reuse ? list->first : capacity;
  uint8_t* const data = reuse ? shared.take(list) : new uint8_t[capacity];
  shared.used_bytes += given;
  return Frame(data, {given});
}

void ReturnFrame::operator()(uint8_t* data) const {
  if (capacity < kSmallestPooled) return delete[] data;
  Pool& shared = pool();
  const std::lock_guard lock(shared.mutex);
  shared.free[capacity].push_back(data);
  shared.free_bytes += capacity;
  shared.used_bytes -= capacity;
  while (shared.free_bytes > kAlwaysKeptBytes + shared.used_bytes / 4) {
    delete[] shared.take(std::prev(shared.free.end()));
  }
}

}  // namespace ii
