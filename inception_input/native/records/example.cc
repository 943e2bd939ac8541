#include "records/example.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

namespace ii {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

Bytes take(Bytes& rest, uint64_t size) {
  if (size > rest.size()) throw MalformedExample();
  const Bytes taken = rest.first(size);
  rest = rest.subspan(size);
  return taken;
}

uint64_t take_varint(Bytes& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 70; shift += 7) {
    const uint8_t byte = take(rest, 1)[0];
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  throw MalformedExample();
}

// Calls visit(field number, wire type, the value's bytes) for each field of a message.
template <typename Visit>
void for_each_field(Bytes rest, Visit visit) {
  while (!rest.empty()) {
    const uint64_t tag = take_varint(rest);
    const int type = tag & 7;
    if (tag >> 3 == 0) throw MalformedExample();
    Bytes value = rest;
    switch (type) {
      case kVarint:
        take_varint(rest);
        value = value.first(value.size() - rest.size());
        break;
      case kFixed64: value = take(rest, 8); break;
      case kDelimited: value = take(rest, take_varint(rest)); break;
      case kFixed32: value = take(rest, 4); break;
      default: throw MalformedExample();
    }
    visit(tag >> 3, type, value);
  }
}

// Adds one field of a list message. A packed run and a lone number read alike.
void append_values(Feature& feature, int type, Bytes value) {
  if (feature.kind == Feature::kBytes && type == kDelimited) {
    feature.bytes.push_back(value);
  } else if (feature.kind == Feature::kFloats && (type == kDelimited || type == kFixed32)) {
    while (!value.empty()) feature.floats.push_back(load<float>(take(value, 4).data()));
  } else if (feature.kind == Feature::kInts && (type == kDelimited || type == kVarint)) {
    while (!value.empty()) feature.ints.push_back(static_cast<int64_t>(take_varint(value)));
  }
}

Feature find(const std::vector<Entry>& entries, std::string_view key) {
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (entry->key == key) return parse_feature(entry->feature);
  }
  return {};
}

Feature find_first(const std::vector<Entry>& entries, const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if (Feature feature = find(entries, key); feature.kind != Feature::kNone) return feature;
  }
  return {};
}

// -1 marks an unlabelled record, whatever the classes are.
std::optional<int64_t> look_up(std::optional<int64_t> number, const Keys& keys) {
  if (!number || number == -1 || keys.classes.empty()) return number;
  const auto found = keys.classes.find(std::to_string(*number));
  return found == keys.classes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> label_of_text(Bytes bytes, const Keys& keys) {
  std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (const auto found = keys.classes.find(text); found != keys.classes.end()) return found->second;
  int64_t label = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), label);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return look_up(label, keys);
}

template <typename Number>
std::optional<int64_t> label_of_numbers(const std::vector<Number>& values) {
  if (values.size() == 1) {
    const bool is_whole = std::is_integral_v<Number> ||
                          (std::abs(1.0 * values[0]) < 1e18 && std::trunc(values[0]) == values[0]);
    return is_whole ? std::optional(static_cast<int64_t>(values[0])) : std::nullopt;
  }
  const auto hot = std::find(values.begin(), values.end(), 1);
  const size_t zeros = std::count(values.begin(), values.end(), 0);
  if (hot == values.end() || zeros + 1 != values.size()) return std::nullopt;
  return hot - values.begin();
}

std::optional<int64_t> read_label(const std::vector<Entry>& entries, const Keys& keys) {
  for (const std::string& key : keys.label) {
    const Feature label = find(entries, key);
    if (label.kind == Feature::kNone) continue;
    // A detection export has a label for each object, and the first one serves.
    if ((key.find("object/") != key.npos || key.find("objects/") != key.npos) &&
        !label.ints.empty())
      return look_up(label.ints[0], keys);
    if (label.bytes.size() == 1) return label_of_text(label.bytes[0], keys);
    // Among single ids, [0, 1] lists two classes and is not one-hot.
    const size_t length = label.ints.size() + label.floats.size();
    if (keys.label_length && length != keys.label_length) return std::nullopt;
    return look_up(
        label.floats.empty() ? label_of_numbers(label.ints) : label_of_numbers(label.floats), keys);
  }
  return std::nullopt;
}

// Raw bytes with their height and width beside them become a PGM or PPM file. Alpha is dropped.
void wrap_raw_pixels(const std::vector<Entry>& entries, ImageExample& example) {
  const Bytes raw = example.image;
  const std::string_view start(reinterpret_cast<const char*>(raw.data()),
                               std::min<size_t>(raw.size(), 12));
  const bool is_jpeg = start.starts_with("\xFF\xD8\xFF"),
             is_webp = start.starts_with("RIFF") && start.ends_with("WEBP");
  if (is_jpeg || is_webp || start.starts_with("\x89PNG") || start.starts_with("GIF8")) return;
  const auto number = [&](std::vector<std::string> keys) -> uint64_t {
    const std::vector<int64_t> values = find_first(entries, keys).ints;
    return values.size() == 1 && values[0] > 0 && values[0] < 1 << 30 ? values[0] : 0;
  };
  const uint64_t height = number({"height", "image/height"}),
                 width = number({"width", "image/width"});
  if (!height || !width || raw.size() % (height * width)) return;
  const uint64_t depth = raw.size() / (height * width),
                 stated = number({"depth", "channels", "image/depth", "image/channels"});
  if ((stated && stated != depth) || (depth != 1 && depth != 3 && !(depth == 4 && stated))) return;
  const std::string header = (depth == 1 ? "P5 " : "P6 ") + std::to_string(width) + " " +
                             std::to_string(height) + " 255\n";
  example.made_file.assign(header.begin(), header.end());
  example.made_file.reserve(header.size() + raw.size());
  for (size_t n = 0; n < raw.size(); ++n) {
    if (depth < 4 || n % 4 < 3) example.made_file.push_back(raw[n]);
  }
  example.image = example.made_file;
}

void read_boxes(const std::vector<Entry>& entries, ImageExample& example) {
  const auto ymin = find(entries, "image/object/bbox/ymin").floats;
  const auto xmin = find(entries, "image/object/bbox/xmin").floats;
  const auto ymax = find(entries, "image/object/bbox/ymax").floats;
  const auto xmax = find(entries, "image/object/bbox/xmax").floats;
  const auto [fewest, most] = std::minmax({ymin.size(), xmin.size(), ymax.size(), xmax.size()});
  if (fewest != most) {  // There is no telling which coordinates belong together.
    example.box_counts.dropped = static_cast<int64_t>(most);
    return;
  }
  const auto unit = [](float value) { return std::clamp(value, 0.0f, 1.0f); };
  for (size_t n = 0; n < most; ++n) {
    const Box stored{ymin[n], xmin[n], ymax[n], xmax[n]};
    const Box box{unit(std::min(ymin[n], ymax[n])), unit(std::min(xmin[n], xmax[n])),
                  unit(std::max(ymin[n], ymax[n])), unit(std::max(xmin[n], xmax[n]))};
    if (!std::isfinite(ymin[n] + xmin[n] + ymax[n] + xmax[n]) || box.ymin == box.ymax ||
        box.xmin == box.xmax) {
      ++example.box_counts.dropped;
      continue;
    }
    example.box_counts.repaired += box != stored;
    example.boxes.push_back(box);
  }
}

}  // namespace

std::vector<Entry> parse_entries(Bytes example) {
  std::vector<Entry> entries;
  entries.reserve(16);
  for_each_field(example, [&](uint64_t field, int type, Bytes features) {
    if (field != 1 || type != kDelimited) return;
    for_each_field(features, [&](uint64_t list_field, int list_type, Bytes pair) {
      if (list_field != 1 || list_type != kDelimited) return;
      Entry& entry = entries.emplace_back();
      for_each_field(pair, [&](uint64_t part, int part_type, Bytes value) {
        if (part_type != kDelimited) return;
        if (part == 1) entry.key = {reinterpret_cast<const char*>(value.data()), value.size()};
        if (part == 2) entry.feature = value;
      });
    });
  });
  return entries;
}

Feature parse_feature(Bytes message) {
  Feature feature;
  for_each_field(message, [&](uint64_t kind, int type, Bytes list) {
    if (kind > Feature::kInts || type != kDelimited) return;
    if (kind != feature.kind) feature = {static_cast<Feature::Kind>(kind), {}, {}, {}};
    for_each_field(list, [&](uint64_t field, int value_type, Bytes value) {
      if (field == 1) append_values(feature, value_type, value);
    });
  });
  return feature;
}

ImageExample parse_image_example(Bytes message, const Keys& keys) {
  const std::vector<Entry> entries = parse_entries(message);
  ImageExample example;
  if (const Feature image = find_first(entries, keys.image); !image.bytes.empty()) {
    example.has_image = true;
    example.image = image.bytes[0];
    wrap_raw_pixels(entries, example);
  }
  const std::optional<int64_t> label = read_label(entries, keys);
  example.has_label = label.has_value();
  example.label = label.value_or(0);
  if (const Feature index = find(entries, keys.seek_index); !index.bytes.empty()) {
    example.seek_index = index.bytes[0];
  }
  read_boxes(entries, example);
  return example;
}

}  // namespace ii
