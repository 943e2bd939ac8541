// Decodes a window of a JPEG, to exactly the pixels that decoding all of it would give there.
#pragma once

#include <string>

#include "base/errors.h"
#include "base/image.h"
#include "jpeg/header.h"
#include "jpeg/options.h"

namespace ii {

// The version of libjpeg-turbo that the build used, or "" if it had none.
std::string libjpeg_version();

// `window` must lie within the image. The pixels last until the thread's next call. Returns
// nothing if libjpeg-turbo is missing or refuses the file. Throws BadImage.
std::optional<Pixels> decode_jpeg(const JpegHeader& header, Window window,
                                  const DecodeOptions& options);

// Whether the file is of a kind whose coefficients we read ourselves.
bool may_pack(const JpegHeader& header);
// The coefficients of such a file, as packed.h has them, or nothing if it is irregular anywhere.
// They give the same pixels as the file, and last until the thread's next call.
Bytes pack_jpeg(const JpegHeader& header);

// Whether libjpeg-turbo takes coefficients from us as window.cc expects. The first call tries it.
bool can_feed_libjpeg();

// The same coefficients and metadata in one Huffman-coded scan. Returns nothing if the file is
// irregular or incomplete, or libjpeg-turbo is missing.
std::optional<std::vector<uint8_t>> to_single_scan(Bytes file);

}  // namespace ii
