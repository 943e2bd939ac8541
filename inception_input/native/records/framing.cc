#include "records/framing.h"

#include "base/crc32c.h"

namespace ii {
namespace {

// Protocol buffers end at 2 GiB. A longer length is not followed, lest it hide good records.
constexpr uint64_t kLongestPayload = uint64_t{1} << 31;

// Returns the offset of the first sound header at or after `offset`, or else the shard's end.
uint64_t find_header(Source& source, uint64_t offset) {
  uint8_t window[Source::kMaxStepBack / 2];
  while (true) {
    const size_t size = source.read(offset, window, sizeof window);
    for (size_t at = 0; at + kHeaderBytes <= size; ++at) {
      if (load<uint64_t>(window + at) < kLongestPayload && payload_length(window + at)) {
        return offset + at;
      }
    }
    if (size < sizeof window) return offset + size;
    offset += size - (kHeaderBytes - 1);
  }
}

RecordStatus read_frame(Source& source, Record& record, uint64_t max_bytes) {
  const uint64_t size = record.stop - record.start;
  uint8_t header[kHeaderBytes];
  const auto wrong_length = [size](const uint8_t* bytes) {
    return size < kFramingBytes || payload_length(bytes) != size - kFramingBytes;
  };
  if (size < kFramingBytes || size - kFramingBytes > max_bytes) {
    if (source.read(record.start, header, kHeaderBytes) < kHeaderBytes) {
      return RecordStatus::kCutShort;
    }
    return wrong_length(header) ? RecordStatus::kBadLength : RecordStatus::kTooLarge;
  }
  record.frame = allocate_frame(size);
  const uint8_t* frame = record.frame.get();
  if (source.read(record.start, record.frame.get(), size) < size) return RecordStatus::kCutShort;
  if (wrong_length(frame)) return RecordStatus::kBadLength;
  const uint32_t checksum = masked_crc32c({frame + kHeaderBytes, size - kFramingBytes});
  return checksum == load<uint32_t>(frame + size - 4) ? RecordStatus::kGood
                                                      : RecordStatus::kBadChecksum;
}

}  // namespace

std::optional<uint64_t> payload_length(const uint8_t* header) {
  if (masked_crc32c({header, 8}) != load<uint32_t>(header + 8)) return std::nullopt;
  return load<uint64_t>(header);
}

std::optional<Record> locate_record(Source& source, uint64_t start) {
  uint8_t header[kHeaderBytes];
  const size_t size = source.read(start, header, kHeaderBytes);
  if (size == 0) return std::nullopt;
  Record record;
  record.start = start;
  if (size < kHeaderBytes) {
    record.stop = start + size;
    record.status = RecordStatus::kCutShort;
  } else if (const auto length = payload_length(header); length && *length < kLongestPayload) {
    record.stop = start + *length + kFramingBytes;
  } else {
    record.stop = find_header(source, start + 1);
    record.status = length ? RecordStatus::kTooLarge : RecordStatus::kBadLength;
  }
  return record;
}

void load_record(Source& source, Record& record, uint64_t max_bytes) {
  if (record.status != RecordStatus::kUnread) return;
  record.status = read_frame(source, record, max_bytes);
  if (record.status == RecordStatus::kGood) {
    record.payload = {record.frame.get() + kHeaderBytes,
                      record.stop - record.start - kFramingBytes};
  } else {
    record.frame.reset();
  }
}

}  // namespace ii
