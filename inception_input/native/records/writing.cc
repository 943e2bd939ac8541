#include "records/writing.h"

#include <algorithm>
#include <bit>

namespace ii {
namespace {

// Of a length-delimited field with so many bytes in it.
size_t field_size(size_t content) { return 1 + (std::bit_width(content | 1) + 6) / 7 + content; }

uint8_t* open_field(uint8_t* out, int number, size_t content) {
  *out++ = static_cast<uint8_t>(number << 3 | 2);
  for (; content > 0x7F; content >>= 7) *out++ = static_cast<uint8_t>(content | 0x80);
  *out++ = static_cast<uint8_t>(content);
  return out;
}

size_t feature_size(Bytes value) { return field_size(field_size(value.size())); }
size_t entry_size(std::string_view key, Bytes value) {
  return field_size(key.size()) + field_size(feature_size(value));
}

}  // namespace

// Protocol buffers that follow each other are read as one, so `more` is simply put after ours.
void fill_record(Record& record, const BytesFeatures& features, Bytes more) {
  size_t content = 0;
  for (const auto& [key, value] : features) content += field_size(entry_size(key, value));
  const size_t size = field_size(content) + more.size();
  Frame frame = allocate_frame(size);
  uint8_t* out = open_field(frame.get(), 1, content);
  for (const auto& [key, value] : features) {
    out = open_field(open_field(out, 1, entry_size(key, value)), 1, key.size());
    out = open_field(std::copy(key.begin(), key.end(), out), 2, feature_size(value));
    out = open_field(open_field(out, 1, field_size(value.size())), 1, value.size());
    out = std::copy(value.begin(), value.end(), out);
  }
  std::copy(more.begin(), more.end(), out);
  record.frame = std::move(frame);
  record.payload = {record.frame.get(), size};
  record.status = RecordStatus::kGood;
}

void mark_unusable(Record& record, std::string_view problem, std::string_view filename) {
  fill_record(record, {{"problem", as_bytes(problem)}, {"image/filename", as_bytes(filename)}});
  record.status = RecordStatus::kUnusable;
}

}  // namespace ii
