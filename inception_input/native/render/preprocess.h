// The whole of one record's preprocessing, for the common case: a sound Example with a JPEG.
#pragma once

#include "records/example.h"
#include "records/framing.h"
#include "render/render.h"

namespace ii {

struct Preprocessor {
  Keys keys;
  Recipe recipe;
  uint64_t seed = 0;
  int64_t lowest_label = 0, highest_label = 0;  // As stored.
  int64_t label_offset = 0;

  // Returns false for any other record. Python then decodes it with Pillow or words its error.
  bool run(const Record& record, Output image, int32_t& label, BoxCounts& box_counts) const;
};

}  // namespace ii
