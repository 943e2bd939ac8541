#include "pixels/turn.h"

#include <algorithm>

#include "base/bytes.h"
#include "pixels/buffer.h"

namespace ii {
namespace {

typedef uint32_t Four __attribute__((vector_size(16)));  // Pixels.

// Rows that may run backwards.
struct Rows {
  uint8_t* first;
  ptrdiff_t stride;
  uint8_t* at(int y, int x) const { return first + y * stride + 4 * x; }
};

Rows rows_of(Pixels image, bool is_reversed) {
  const Rows rows{const_cast<uint8_t*>(image.data), static_cast<ptrdiff_t>(image.stride)};
  return is_reversed ? Rows{rows.at(image.height - 1, 0), -rows.stride} : rows;
}

// Two perfect shuffles transpose four rows of four pixels.
void transpose_tile(Rows in, int y, int x, Rows out) {
  Four v[4];
  for (int n = 0; n < 4; ++n) v[n] = load<Four>(in.at(y + n, x));
  for (int round = 0; round < 2; ++round) {
    const Four a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = Four{a[0], c[0], a[1], c[1]};
    v[1] = Four{a[2], c[2], a[3], c[3]};
    v[2] = Four{b[0], d[0], b[1], d[1]};
    v[3] = Four{b[2], d[2], b[3], d[3]};
  }
  for (int n = 0; n < 4; ++n) store(out.at(x + n, y), v[n]);
}

void transpose(Rows in, Size size, Rows out) {
  constexpr int kStrip = 16;  // So that whole cache lines are written.
  const int rows = size.height & ~3, columns = size.width & ~3;
  for (int top = 0; top < rows; top += kStrip) {
    for (int x = 0; x < columns; x += 4) {
      for (int y = top; y < std::min(rows, top + kStrip); y += 4) transpose_tile(in, y, x, out);
    }
  }
  for (int y = 0; y < size.height; ++y) {
    for (int x = y < rows ? columns : 0; x < size.width; ++x) {
      store(out.at(x, y), load<uint32_t>(in.at(y, x)));
    }
  }
}

void reverse(const uint8_t* in, int width, uint8_t* out) {
  int x = 0;
  for (; x + 4 <= width; x += 4) {
    const Four v = load<Four>(in + 4 * (width - 4 - x));
    store(out + 4 * x, Four{v[3], v[2], v[1], v[0]});
  }
  for (; x < width; ++x) store(out + 4 * x, load<uint32_t>(in + 4 * (width - 1 - x)));
}

}  // namespace

Turn::Turn(int orientation)
    : mirrors_rows_(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
      mirrors_columns_(orientation == 2 || orientation == 3 || orientation >= 7),
      transposes_(orientation >= 5) {}

Size Turn::upright(Size stored) const {
  return transposes_ ? Size{stored.width, stored.height} : stored;
}

Window Turn::source_of(Window wanted, Size stored) const {
  if (transposes_) wanted = {wanted.x, wanted.y, wanted.width, wanted.height};
  if (mirrors_rows_) wanted.y = stored.height - wanted.y - wanted.height;
  if (mirrors_columns_) wanted.x = stored.width - wanted.x - wanted.width;
  return wanted;
}

Pixels Turn::run(Pixels stored) const {
  if (is_none()) return stored;
  thread_local ImageBuffer buffer;
  const Size size{stored.height, stored.width};
  const Pixels turned = finished(buffer.reserve(upright(size)));
  const Rows in = rows_of(stored, mirrors_rows_);
  const Rows out = rows_of(turned, transposes_ && mirrors_columns_);
  if (transposes_) transpose(in, size, out);
  for (int y = 0; !transposes_ && y < size.height; ++y) {
    if (mirrors_columns_) {
      reverse(in.at(y, 0), size.width, out.at(y, 0));
    } else {
      std::memcpy(out.at(y, 0), in.at(y, 0), size_t{4} * size.width);
    }
  }
  return turned;
}

}  // namespace ii
