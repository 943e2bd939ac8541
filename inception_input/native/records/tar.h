// WebDataset's samples: runs of adjacent files in a tar whose names agree up to the first dot.
#pragma once

#include <optional>

#include "records/record.h"
#include "records/source.h"

namespace ii {

// The unread sample at `start`, or nothing at the archive's end. It reads headers only, up to the
// next sample's first, and never 4 MB past the sample. A damaged stretch, a missing end, or more
// zeros than end a tar, is a sample too.
std::optional<Record> locate_sample(Source& source, uint64_t start);

// Gives the record a bytes feature for each file, named by what follows the dot, and a file name.
void load_sample(Source& source, Record& record, uint64_t max_bytes);

}  // namespace ii
