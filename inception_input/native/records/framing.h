// TFRecord framing: u64 length, u32 checksum of the length, payload, u32 checksum of the payload.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "records/frame_pool.h"

namespace ii {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFramingBytes = 16;

// The bytes of one shard. Reads move forward, or back by less than kMaxStepBack.
class Source {
 public:
  static constexpr size_t kMaxStepBack = 4096;
  virtual ~Source() = default;
  // Returns how many bytes it wrote, which is fewer than `size` only at the shard's end.
  virtual size_t read(uint64_t offset, uint8_t* out, size_t size) = 0;
};

enum class RecordStatus { kUnread, kGood, kBadLength, kBadChecksum, kCutShort, kTooLarge };

// The bytes [start, stop) of a shard, framing included. A damaged span is a Record too.
struct Record {
  int64_t id = 0;
  int64_t epoch = 0;
  uint64_t start = 0;
  uint64_t stop = 0;
  RecordStatus status = RecordStatus::kUnread;
  Frame frame;  // All of the span, once the status is kGood.

  Bytes payload() const {
    if (status != RecordStatus::kGood) return {};
    return {frame.get() + kHeaderBytes, stop - start - kFramingBytes};
  }
};

// The payload length in a header of kHeaderBytes, if its checksum is right.
std::optional<uint64_t> payload_length(const uint8_t* header);

// Finds the extent of the record at `start`, reading its header only. A damaged span runs to the
// next sound header. Returns nothing at the shard's end.
std::optional<Record> locate_record(Source& source, uint64_t start);

// Reads an unread record and verifies both checksums. Allocates nothing for one over `max_bytes`.
void load_record(Source& source, Record& record, uint64_t max_bytes);

}  // namespace ii
