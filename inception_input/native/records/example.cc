#include "records/example.h"

#include <algorithm>
#include <cmath>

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
  }
  if (const Feature label = find_first(entries, keys.label); !label.ints.empty()) {
    example.has_label = true;
    example.label = label.ints[0];
  }
  if (const Feature index = find(entries, keys.seek_index); !index.bytes.empty()) {
    example.seek_index = index.bytes[0];
  }
  read_boxes(entries, example);
  return example;
}

}  // namespace ii
