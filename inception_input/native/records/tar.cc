#include "records/tar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <string>

#include "records/writing.h"

namespace ii {
namespace {

constexpr uint64_t kBlock = 512, kLongestExtension = 1 << 20, kLargestMember = uint64_t{1} << 50;
constexpr uint64_t kLongestGap = 1 << 20;  // Between two files of a sample.
constexpr uint64_t kEndBytes = 2 * kBlock, kUsualPadding = 20 * kBlock;
using Block = std::array<char, kBlock>;

constexpr char kZerosProblem[] =
    "there are zeros where files should be: a download broke off, or tars were joined with cat";
constexpr char kSparseProblem[] =
    "it is stored as a sparse file, which is not read. Write the tar again without --sparse (with "
    "bsdtar, add --no-read-sparse)";
constexpr char kLinkProblem[] =
    "it is a link, and holds no content. Write the tar again with --dereference --hard-dereference";
constexpr char kSuffixProblem[] =
    "it is an image whose name has no suffix, so it belongs to no sample. Add one such as .jpg";

struct Member {
  enum Kind { kField, kOther, kZeros, kDamaged, kCut } kind = kCut;
  std::string key{}, field{};
  uint64_t data = 0, size = 0, stop = 0;
  const char* problem = nullptr;  // Why a field cannot be used.
};

// What the extension headers say about the member that follows them.
struct Extensions {
  std::string name, sparse_name;
  std::optional<uint64_t> size;
  bool is_sparse = false;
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
bool read_pax(std::string_view text, Extensions& found) {
  while (!text.empty() && text[0]) {
    const uint64_t length = parse_number(text.substr(0, 20), 10);
    const size_t space = text.find(' ');
    if (length > text.size() || space >= length || space + 2 > length) return false;
    const std::string_view entry = text.substr(space + 1, length - space - 2);
    if (entry.starts_with("path=")) found.name = entry.substr(5);
    if (entry.starts_with("size=")) found.size = parse_number(entry.substr(5), 10);
    if (entry.starts_with("GNU.sparse.")) found.is_sparse = true;
    if (entry.starts_with("GNU.sparse.name=")) found.sparse_name = entry.substr(16);
    text.remove_prefix(length);
  }
  return found.size.value_or(0) < kLargestMember;
}

bool starts_as_image(Source& source, const Member& member) {
  char start[4] = {};
  source.read(member.data, reinterpret_cast<uint8_t*>(start), std::min<uint64_t>(4, member.size));
  const std::string_view text(start, 4);
  return text.starts_with("\xFF\xD8\xFF") || text == "\x89PNG" || text == "RIFF" || text == "GIF8";
}

// Hidden files, those under a name like __meta__, and names without a dot belong to no sample. But
// an image without a dot is not passed over in silence.
void split_name(Source& source, const std::string& name, Member& member) {
  const size_t base = name.rfind('/') + 1, dot = name.find('.', base);
  const std::string_view first = std::string_view(name).substr(0, name.find('/'));
  const bool is_meta = first.size() >= 4 && first.starts_with("__") && first.ends_with("__");
  if (name.empty() || dot == base || is_meta) return;
  if (dot == name.npos) {
    if (!starts_as_image(source, member)) return;
    member.problem = kSuffixProblem;
  }
  member.kind = Member::kField;
  member.key = name.substr(0, dot);
  member.field = dot == name.npos ? "" : name.substr(dot + 1);
  for (char& letter : member.field) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
}

std::string stated_name(const Block& block, const Extensions& extensions) {
  if (!extensions.sparse_name.empty()) return extensions.sparse_name;
  if (!extensions.name.empty()) return extensions.name;
  const std::string folder(text_at(block, 257, 6) == "ustar" ? text_at(block, 345, 155) : "");
  return folder + (folder.empty() ? "" : "/") + std::string(text_at(block, 0, 100));
}

// The member at `offset`, with the extension headers before it.
Member read_member(Source& source, uint64_t offset) {
  Extensions extensions;
  for (const uint64_t start = offset;;) {
    Block block;
    const auto only = [&](Member::Kind kind) {
      return Member{.kind = kind, .stop = offset + kBlock};
    };
    if (!read_block(source, offset, block)) return only(Member::kCut);
    if (offset == start && is_zeros(block)) return only(Member::kZeros);
    if (!is_header(block)) return only(Member::kDamaged);
    const char type = block[156];
    // GNU's map of a sparse file can go on in blocks that its size does not count.
    for (Block map; type == 'S' && block[482]; block[482] = map[504]) {
      if (!read_block(source, offset += kBlock, map)) return only(Member::kCut);
      if (offset - start > kLongestExtension) return only(Member::kDamaged);
    }
    const bool extends = type == 'x' || type == 'L' || type == 'K',
               has_data = type < '1' || type > '6';
    Member member{.kind = Member::kOther, .data = offset + kBlock};
    if (has_data) member.size = stated_size(block);
    if (has_data && !extends) member.size = extensions.size.value_or(member.size);
    member.stop = member.data + (member.size + kBlock - 1) / kBlock * kBlock;
    if (!extends) {
      if (type == '1' || type == '2') member.problem = kLinkProblem;
      if (type == 'S' || extensions.is_sparse) member.problem = kSparseProblem;
      if (type == '0' || type == '7' || type == '\0' || member.problem)
        split_name(source, stated_name(block, extensions), member);
      return member;
    }
    if (member.data + member.size - start > kLongestExtension) return only(Member::kDamaged);
    std::string text(member.size, '\0');
    if (source.read(member.data, reinterpret_cast<uint8_t*>(text.data()), text.size()) <
        text.size()) {
      return {.kind = Member::kCut, .stop = member.stop};
    }
    if (type == 'L') extensions.name = text.c_str();
    if (type == 'x' && !read_pax(text, extensions)) return only(Member::kDamaged);
    offset = member.stop;
  }
}

// A tar ends in two blocks of zeros, and is padded to a multiple of 20 blocks or of a power of two.
bool is_padding(uint64_t start, uint64_t end) {
  return end - start <= kEndBytes + std::max(kUsualPadding, end & -end);
}

// The next sound header, or the end. Nothing if the stretch is the zeros that end a whole tar.
std::optional<uint64_t> pass_damage(Source& source, uint64_t start, bool may_be_end) {
  for (uint64_t offset = start;; offset += kBlock) {
    Block block{};
    const bool is_whole = read_block(source, offset, block);
    may_be_end = may_be_end && is_zeros(block);
    if (!is_whole && may_be_end && is_padding(start - kBlock, offset)) return std::nullopt;
    if (!is_whole) return offset + kBlock;
    if (is_header(block)) return offset;
  }
}

// Windows puts a byte order mark before a text, where it would become part of a label or a caption.
Bytes without_mark(Bytes content) {
  const Bytes mark = as_bytes("\xEF\xBB\xBF");
  const bool is_marked =
      content.size() >= 3 && std::equal(mark.begin(), mark.end(), content.begin());
  return content.subspan(is_marked ? 3 : 0);
}

bool is_text(std::string_view field) {
  field.remove_prefix(field.rfind('.') + 1);
  return field == "cls" || field == "label" || field == "class" || field == "txt" ||
         field == "text";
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
    if (member.kind == Member::kOther && (key.empty() || offset - record.stop <= kLongestGap))
      continue;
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
    if (member.kind == Member::kZeros) mark_unusable(record, kZerosProblem, "");
    return record;
  }
}

void load_sample(Source& source, Record& record, uint64_t max_bytes) {
  if (record.status != RecordStatus::kUnread) return;
  const uint64_t size = record.stop - record.start;
  if (size > max_bytes) {
    record.status = RecordStatus::kTooLarge;
    if (read_member(source, record.start).kind == Member::kZeros)
      mark_unusable(record, kZerosProblem, "");
    return;
  }
  const Frame frame = allocate_frame(size);
  SpanSource span;
  span.bytes = {frame.get(), source.read(record.start, frame.get(), size)};
  std::vector<Member> fields;
  std::set<std::string> seen;
  for (uint64_t offset = 0; offset < size;) {
    const Member member = read_member(span, offset);
    offset = member.stop;
    if (member.kind == Member::kField) fields.push_back(member);
    const bool repeats = member.kind == Member::kField &&
                         (!seen.insert(member.field).second || member.key != fields[0].key);
    const char* problem = nullptr;
    if (member.kind == Member::kField && member.problem) {
      const std::string suffix = member.field.empty() ? "" : "." + member.field;
      return mark_unusable(record, member.problem, member.key + suffix);
    }
    if (member.kind == Member::kZeros) problem = kZerosProblem;
    if (member.kind == Member::kDamaged) problem = "a tar header is damaged";
    if (member.kind == Member::kCut || offset > span.bytes.size())
      problem = "the tar is truncated here, or its compression is damaged";
    if (repeats) problem = "the sample has two files of one name";
    if (problem) return mark_unusable(record, problem, name_sample(fields));
  }
  const std::string filename = name_sample(fields);
  BytesFeatures features{{"image/filename", as_bytes(filename)}};
  for (const Member& member : fields) {
    const Bytes content = span.bytes.subspan(member.data, member.size);
    features.emplace_back(member.field, is_text(member.field) ? without_mark(content) : content);
  }
  fill_record(record, features);
}

}  // namespace ii
