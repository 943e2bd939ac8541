// Finds an image's orientation in its metadata, as Pillow's exif_transpose does.
#pragma once

#include "base/bytes.h"

namespace ii {

constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// From 1 (upright) to 8. XMP counts only where the EXIF data has no such tag. Either may be empty,
// and what cannot be read counts as upright.
int find_orientation(Bytes exif, Bytes xmp);

}  // namespace ii
