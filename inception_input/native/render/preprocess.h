// All that happens to one record, from its bytes to its row of the batch.
#pragma once

#include "records/example.h"
#include "records/record.h"
#include "render/render.h"

namespace ii {

// Why a record is bad. Python words it.
struct Flaw {
  enum Kind { kDamaged, kMalformed, kNoImage, kNoLabel, kLabelOutOfRange, kBadImage, kMisfit };
  Kind kind;
  std::string detail;  // The label, or the reason that a decoder or step gave.
};

struct ExampleParser {
  Keys keys;
  int64_t lowest_label = 0, highest_label = 0;  // As stored.
  int64_t label_offset = 0;
  bool allows_unlabelled =
      false;  // Whether -1 marks a record without a label. With no keys, all are.

  // Checks all but the image. Throws Flaw.
  ImageExample parse(const Record& record) const;
};

struct Processed {
  int32_t label;
  BoxCounts box_counts;
  Operations operations;  // Of the first view.
};

// Throws Flaw, and whatever the host throws.
Processed preprocess(const ExampleParser& parser, const Recipe& recipe, uint64_t seed,
                     const Record& record, std::span<const Output> outputs, Host& host);

}  // namespace ii
