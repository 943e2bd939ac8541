#include "records/tar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "records/writing.h"

namespace ii {
namespace {

constexpr uint64_t kBlock = 512, kLongestExtension = 1 << 20, kLargestMember = uint64_t{1} << 50;
using Block = std::array<char, kBlock>;

struct Member {
  enum Kind { kField, kOther, kZeros, kDamaged, kCut } kind = kCut;
  std::string key{}, field{};
  uint64_t data = 0, size = 0, stop = 0;
};

bool read_block(Source& source, uint64_t offset, Block& block) {
  return source.read(offset, reinterpret_cast<uint8_t*>(block.data()), kBlock) == kBlock;
}

std::string_view text_at(const Block& block, size_t start, size_t size) {
  const std::string_view text(block.data() + start, size);
  return text.substr(0, text.find('\0'));
}

// What is no number gives one that is too large.
uint64_t parse_number(std::string_view text, int base) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  uint64_t value = text.empty() ? 0 : UINT64_MAX;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

uint64_t stated_size(const Block& block) {
  if (!(block[124] & 0x80)) return parse_number(text_at(block, 124, 12), 8);
  uint64_t size = 0;  // GNU's base 256.
  for (size_t n = 128; n < 136; ++n) size = size << 8 | static_cast<uint8_t>(block[n]);
  return size;
}

bool is_header(const Block& block) {
  uint64_t sum = 8 * ' ';  // The checksum's own place counts as spaces.
  for (size_t n = 0; n < kBlock; ++n)
    sum += n >= 148 && n < 156 ? 0 : static_cast<uint8_t>(block[n]);
  return sum == parse_number(text_at(block, 148, 8), 8) && stated_size(block) < kLargestMember;
}

bool is_zeros(const Block& block) { return block == Block{}; }

// Reads PAX's records of the form "LENGTH key=value\n".
bool read_pax(std::string_view text, std::string& name, std::optional<uint64_t>& size) {
  while (!text.empty() && text[0]) {
    const uint64_t length = parse_number(text.substr(0, 20), 10);
    const size_t space = text.find(' ');
    if (length > text.size() || space >= length || space + 2 > length) return false;
    const std::string_view entry = text.substr(space + 1, length - space - 2);
    if (entry.starts_with("path=")) name = entry.substr(5);
    if (entry.starts_with("size=")) size = parse_number(entry.substr(5), 10);
    text.remove_prefix(length);
  }
  return size.value_or(0) < kLargestMember;
}

// Names without a dot, hidden files, and those under a name like __meta__ belong to no sample.
void split_name(const std::string& name, Member& member) {
  const size_t base = name.rfind('/') + 1, dot = name.find('.', base);
  const std::string_view first = std::string_view(name).substr(0, name.find('/'));
  const bool is_meta = first.size() >= 4 && first.starts_with("__") && first.ends_with("__");
  if (dot == name.npos || dot == base || is_meta) return;
  member.kind = Member::kField;
  member.key = name.substr(0, dot);
  member.field = name.substr(dot + 1);
  for (char& letter : member.field) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
}

// The member at `offset`, with the extension headers before it.
Member read_member(Source& source, uint64_t offset) {
  std::string name;
  std::optional<uint64_t> size;
  for (bool is_first = true;; is_first = false) {
    Block block;
    const auto only = [&](Member::Kind kind) {
      return Member{.kind = kind, .stop = offset + kBlock};
    };
    if (!read_block(source, offset, block)) return only(Member::kCut);
    if (is_first && is_zeros(block)) return only(Member::kZeros);
    if (!is_header(block)) return only(Member::kDamaged);
    const char type = block[156];
    const bool extends = type == 'x' || type == 'L' || type == 'K',
               has_data = type < '1' || type > '6';
    Member member{.kind = Member::kOther, .data = offset + kBlock};
    member.size = !has_data ? 0 : extends ? stated_size(block) : size.value_or(stated_size(block));
    member.stop = member.data + (member.size + kBlock - 1) / kBlock * kBlock;
    if (!extends) {
      if (name.empty()) {
        const std::string folder(text_at(block, 257, 6) == "ustar" ? text_at(block, 345, 155) : "");
        name = folder + (folder.empty() ? "" : "/") + std::string(text_at(block, 0, 100));
      }
      if (type == '0' || type == '7' || type == '\0') split_name(name, member);
      return member;
    }
    if (member.size > kLongestExtension) return only(Member::kDamaged);
    std::string text(member.size, '\0');
    if (source.read(member.data, reinterpret_cast<uint8_t*>(text.data()), text.size()) <
        text.size()) {
      return {.kind = Member::kCut, .stop = member.stop};
    }
    if (type == 'L') name = text.c_str();
    if (type == 'x' && !read_pax(text, name, size)) return only(Member::kDamaged);
    offset = member.stop;
  }
}

// The next sound header, or the end. Nothing if only zeros follow what should be the end.
std::optional<uint64_t> pass_damage(Source& source, uint64_t offset, bool may_be_end) {
  for (;; offset += kBlock) {
    Block block{};
    const bool is_whole = read_block(source, offset, block);
    may_be_end = may_be_end && is_zeros(block);
    if (!is_whole) return may_be_end ? std::nullopt : std::optional(offset + kBlock);
    if (is_header(block)) return offset;
  }
}

struct SpanSource : Source {
  Bytes bytes;
  size_t read(uint64_t offset, uint8_t* out, size_t size) override {
    const Bytes rest = bytes.subspan(std::min<uint64_t>(offset, bytes.size()));
    return std::copy_n(rest.begin(), std::min(size, rest.size()), out) - out;
  }
};

// The member that a sample is named after: its image, if it has one of the usual kinds.
std::string name_sample(const std::vector<Member>& fields) {
  for (const char* kind : {"jpg", "jpeg", "png", "webp"}) {
    for (const Member& member : fields) {
      if (member.field == kind) return member.key + "." + kind;
    }
  }
  return fields.empty() ? "" : fields[0].key;
}

}  // namespace

std::optional<Record> locate_sample(Source& source, uint64_t start) {
  uint8_t byte;
  if (!source.read(start - (start > 0), &byte, 1)) return std::nullopt;  // The last one was cut.
  Record record;
  record.start = record.stop = start;
  std::string key;
  for (uint64_t offset = start;;) {
    const Member member = read_member(source, offset);
    offset = member.stop;
    if (member.kind == Member::kOther) continue;
    if (member.kind == Member::kField && (key.empty() || key == member.key)) {
      key = member.key;
      record.stop = member.stop;
      continue;
    }
    if (!key.empty()) return record;
    const std::optional<uint64_t> stop =
        member.kind == Member::kCut ? offset
                                    : pass_damage(source, offset, member.kind == Member::kZeros);
    if (!stop) return std::nullopt;
    record.stop = *stop;
    return record;
  }
}

void load_sample(Source& source, Record& record, uint64_t max_bytes) {
  if (record.status != RecordStatus::kUnread) return;
  const uint64_t size = record.stop - record.start;
  if (size > max_bytes) {
    record.status = RecordStatus::kTooLarge;
    return;
  }
  const Frame frame = allocate_frame(size);
  SpanSource span;
  span.bytes = {frame.get(), source.read(record.start, frame.get(), size)};
  std::vector<Member> fields;
  for (uint64_t offset = 0; offset < size;) {
    const Member member = read_member(span, offset);
    offset = member.stop;
    const auto is_twin = [&](const Member& other) {
      return other.field == member.field || other.key != member.key;
    };
    const bool repeats =
        member.kind == Member::kField && std::any_of(fields.begin(), fields.end(), is_twin);
    if (member.kind == Member::kField) fields.push_back(member);
    const char* problem = nullptr;
    if (member.kind == Member::kZeros || member.kind == Member::kDamaged)
      problem = "a tar header is damaged";
    if (member.kind == Member::kCut || offset > span.bytes.size())
      problem = "the tar is truncated here, or its compression is damaged";
    if (repeats) problem = "the sample has two files of one name";
    if (problem) return mark_unusable(record, problem, name_sample(fields));
  }
  const std::string filename = name_sample(fields);
  BytesFeatures features{{"image/filename", as_bytes(filename)}};
  for (const Member& member : fields)
    features.emplace_back(member.field, span.bytes.subspan(member.data, member.size));
  fill_record(record, features);
}

}  // namespace ii
