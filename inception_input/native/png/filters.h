// Undoes the filters of a PNG's rows.
#pragma once

#include "png/header.h"

namespace ii {

enum PngFilter { kUnfiltered, kLeft, kAbove, kAverage, kPaeth };

// `rows` is the inflated data, down to the window's end at least. Each pixel of the result has four
// bytes, which begin with the file's channels. It lasts until the thread's next call.
Canvas unfilter(const PngHeader& header, Bytes rows, Window window);

}  // namespace ii
