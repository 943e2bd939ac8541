// Decodes the MCUs under a window of a JPEG, and no others.
#pragma once

#include "jpeg/coefficients.h"
#include "jpeg/options.h"

namespace ii {

// Who may turn the coefficients into pixels.
struct Finishers {
  bool wide_vectors, libjpeg;
};

// Returns nothing if the scan is irregular, or libjpeg-turbo refuses the header.
std::optional<Pixels> decode_touched_blocks(const JpegHeader& header, Coefficients& source,
                                            Window window, const DecodeOptions& options,
                                            Finishers finishers);

}  // namespace ii
