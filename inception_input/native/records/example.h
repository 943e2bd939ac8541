// Reads tf.Example messages in place, without copying their bytes.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/image.h"

namespace ii {

struct MalformedExample : std::runtime_error {
  MalformedExample() : std::runtime_error("the record is not a valid tf.Example") {}
};

// A feature's name and its still encoded Feature message.
struct Entry {
  std::string_view key;
  Bytes feature;
};

struct Feature {
  enum Kind { kNone, kBytes, kFloats, kInts };  // Numbered as the message's fields.
  Kind kind = kNone;
  std::vector<Bytes> bytes;
  std::vector<float> floats;
  std::vector<int64_t> ints;
};

// Both throw MalformedExample. Where a key is repeated, its last entry counts.
std::vector<Entry> parse_entries(Bytes example);
Feature parse_feature(Bytes feature);

// Where to look for things. Of several keys, the first that a record has is used.
struct Keys {
  std::vector<std::string> image;
  std::vector<std::string> label;
  std::string seek_index;
  // The label that each stored text stands for. Unless it is empty, numbers are looked up too.
  std::map<std::string, int64_t, std::less<>> classes{};
  size_t label_length = 0;  // Of one-hot lists; 1 allows none, and 0 any.
};

struct BoxCounts {
  int64_t repaired = 0;
  int64_t dropped = 0;
};

struct ImageExample {
  bool has_image = false;
  bool has_label = false;
  Bytes image;
  Bytes seek_index;
  int64_t label = 0;
  std::vector<Box> boxes;  // Ordered, inside the image and not empty.
  BoxCounts box_counts;
  std::vector<uint8_t> made_file;  // What `image` refers to, if the record has raw pixels.
};

// A label is one whole number, as an integer, a float or text; a class's name; or a one-hot list.
// Throws MalformedExample.
ImageExample parse_image_example(Bytes example, const Keys& keys);

}  // namespace ii
