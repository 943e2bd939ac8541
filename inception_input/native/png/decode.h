// Decodes a window of an ordinary, opaque PNG, to the pixels that Pillow gives there.
//
// Whether a file is bad must not depend on the crop. So the first time that a process meets a file,
// it inflates and checks all of it. After that it knows the file by its digest, and inflates only
// down to the window's last row. Filters are undone only as far as the window needs.
#pragma once

#include "png/header.h"

namespace ii {

// What the decoder leaves to the program that it runs in.
class PngHost {
 public:
  // The first `size` bytes of a zlib stream, which last until the next call. There are none if the
  // stream is damaged or shorter, or if it `must_end` there and does not.
  virtual Bytes inflate(Bytes stream, size_t size, bool must_end) = 0;
  // Whether the chunks before the pixels are sound, and none of them bears on the picture.
  virtual bool has_plain_chunks(Bytes file) = 0;

 protected:
  ~PngHost() = default;
};

// The pixels last until the thread's next call. Returns nothing if the file is irregular anywhere,
// or has a pixel that is not opaque.
std::optional<Pixels> decode_png(const PngHeader& header, Window window, PngHost& host);

}  // namespace ii
