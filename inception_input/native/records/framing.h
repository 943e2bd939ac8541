// TFRecord framing: u64 length, u32 checksum of the length, payload, u32 checksum of the payload.
#pragma once

#include <optional>

#include "records/record.h"
#include "records/source.h"

namespace ii {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFramingBytes = 16;

// The payload length in a header of kHeaderBytes, if its checksum is right.
std::optional<uint64_t> payload_length(const uint8_t* header);

// Finds the extent of the record at `start`, reading its header only. A damaged span runs to the
// next sound header. Returns nothing at the shard's end.
std::optional<Record> locate_record(Source& source, uint64_t start);

// Reads an unread record and verifies both checksums. Allocates nothing for one over `max_bytes`.
void load_record(Source& source, Record& record, uint64_t max_bytes);

}  // namespace ii
