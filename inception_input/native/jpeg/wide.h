// Decodes the common kinds of JPEG with our own wide vectors: grey, 4:4:4, 4:2:2 and 4:2:0.
#pragma once

#include "jpeg/coefficients.h"
#include "jpeg/rows.h"

namespace ii {

// `info` holds the header, at the window's size and with the options set.
bool suits_wide_vectors(const jpeg_decompress_struct& info);

// Returns at least `num_rows` rows of `row_stride(info)` bytes, or null if the scan is irregular.
uint8_t* decode_with_wide_vectors(const jpeg_decompress_struct& info, Coefficients& source,
                                  CoefficientRow& row, int num_rows);

}  // namespace ii
