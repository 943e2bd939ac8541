// Decodes the MCUs under a window of a single-scan JPEG, and no others.
#pragma once

#include "base/image.h"
#include "jpeg/header.h"
#include "jpeg/options.h"

namespace ii {

// Who may turn the coefficients into pixels.
struct Finishers {
  bool wide_vectors, libjpeg;
};

// Returns nothing if the scan is irregular, or libjpeg-turbo refuses the header.
std::optional<Pixels> decode_touched_blocks(const JpegHeader& header, Window window,
                                            const DecodeOptions& options, Finishers finishers);

}  // namespace ii
