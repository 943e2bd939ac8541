// One example on its way from a container to its row of a batch.
#pragma once

#include "base/bytes.h"
#include "records/frame_pool.h"

namespace ii {

enum class RecordStatus {
  kUnread,
  kGood,
  kBadLength,
  kBadChecksum,
  kCutShort,
  kTooLarge,
  kUnusable
};

// While it is unread, a record is only a reference and takes next to no memory. A damaged stretch
// of a shard is a Record too.
struct Record {
  int64_t id = 0;
  int64_t epoch = 0;
  uint64_t start = 0, stop = 0;  // Its place in its shard. Only the container looks at these.
  RecordStatus status = RecordStatus::kUnread;
  Frame frame;    // Owns the payload.
  Bytes payload;  // A tf.Example, once the status is kGood. For kUnusable, it tells the problem.
  uint32_t copy = 0;  // Tells apart the copies of an example within an epoch.

  // Makes a good record a reference again. Returns how many bytes of payload that freed.
  size_t unload() {
    const size_t size = payload.size();
    if (status == RecordStatus::kGood) status = RecordStatus::kUnread;
    payload = {};
    frame.reset();
    return size;
  }
};

}  // namespace ii
