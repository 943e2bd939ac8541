// Tells, without decoding a JPEG, that no decoder will find fault with it.
#pragma once

#include "jpeg/header.h"

namespace ii {

// The length up to and including the end marker, if the file has one scan, nothing unusual before
// it and no stray marker in it. Otherwise 0. libjpeg decodes such a file without an error, whatever
// bits the scan holds.
size_t plain_length(const JpegHeader& header);

}  // namespace ii
