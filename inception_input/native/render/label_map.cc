#include "render/label_map.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "augment/step.h"
#include "base/bytes.h"
#include "base/errors.h"
#include "pixels/buffer.h"
#include "pixels/lanes.h"
#include "pixels/remap.h"
#include "png/filters.h"

namespace ii {
namespace {

enum Axis { kDown, kAcross };

int length_of(Size size, Axis axis) { return axis == kDown ? size.height : size.width; }

// Where `count` rows or columns of an operation's result, from `first` on, lie in its input.
Places places_of(const Operation& operation, Axis axis, int size, int first, int count) {
  const auto arg = [&](int n) { return operation.int_arg(n); };
  if (operation.op == (axis == kDown ? Op::kFlipDown : Op::kFlipAcross))
    return reversed_places(size, first, count);
  if (operation.op == Op::kResize)
    return stepped_places(size, 0, 1.0 * size / arg(axis), first, count);
  if (operation.op == Op::kPad) {
    const auto padding = static_cast<Padding>(arg(4));
    return padded_places(size, arg(2 * axis), arg(2 * axis + 1), padding, first, count);
  }
  Places places(count);
  std::iota(places.begin(), places.end(), first + (operation.op == Op::kCrop ? arg(axis) : 0));
  if (operation.op == Op::kInceptionResize) {
    const float scale = static_cast<float>(size) / arg(axis), shift = arg(3) ? 0.5f : 0;
    for (int& place : places) place = std::min(static_cast<int>((place + shift) * scale), size - 1);
  }
  return places;
}

// Follows each row or column of the result back through operations that keep the axes apart.
Places trace(std::span<const Operation> operations, std::span<const Size> sizes, Axis axis) {
  Places places(length_of(sizes[operations.size()], axis));
  std::iota(places.begin(), places.end(), 0);
  for (size_t n = operations.size(); n-- > 0;) {
    const int last = *std::max_element(places.begin(), places.end());
    if (last < 0) break;
    int first = last;
    for (const int place : places) first = place < 0 ? first : std::min(first, place);
    const Places earlier =
        places_of(operations[n], axis, length_of(sizes[n], axis), first, last - first + 1);
    for (int& place : places) place = place < 0 ? place : earlier[place - first];
  }
  return places;
}

template <typename Stored, typename Label>
void gather(LabelMap map, const Places& rows, const Places& columns, int32_t fill, Label* out,
            size_t stride) {
  std::vector<ptrdiff_t> offsets;
  std::vector<size_t> filled;
  for (const int x : columns) {
    if (x < 0) filled.push_back(offsets.size());
    offsets.push_back(std::max(x, 0) * map.column_stride);
  }
  std::vector<Label> line(columns.size(), fill);
  for (size_t y = 0; y < rows.size(); ++y, out += stride) {
    if (rows[y] < 0) {
      std::fill(line.begin(), line.end(), fill);
    } else if (!y || rows[y] != rows[y - 1]) {
      const uint8_t* const row = map.data + rows[y] * map.row_stride;
      std::transform(offsets.begin(), offsets.end(), line.begin(),
                     [row](ptrdiff_t offset) { return load<Stored>(row + offset); });
      for (const size_t x : filled) line[x] = fill;
    }
    II_ISA::stream_out(line.data(), line.size() * sizeof(Label), out);
  }
  II_ISA::end_streaming();
}

// However many operations there are, each label is copied once. `stride` counts labels.
template <typename Label>
void copy_through(std::span<const Operation> operations, std::span<const Size> sizes, LabelMap map,
                  int32_t fill, Label* out, size_t stride) {
  const auto run = map.label_bytes == 1   ? gather<uint8_t, Label>
                   : map.label_bytes == 2 ? gather<uint16_t, Label>
                                          : gather<int32_t, Label>;
  run(map, trace(operations, sizes, kDown), trace(operations, sizes, kAcross), fill, out, stride);
}

template <int kBits>
void unpack(const uint8_t* __restrict packed, int count, uint8_t* __restrict out) {
  constexpr int kInByte = 8 / kBits;
  const auto label = [](uint8_t byte, int n) {
    return static_cast<uint8_t>(byte >> (8 - kBits * (n + 1)) & ((1 << kBits) - 1));
  };
  for (; count >= kInByte; count -= kInByte, ++packed) {
    for (int n = 0; n < kInByte; ++n) *out++ = label(*packed, n);
  }
  for (int n = 0; n < count; ++n) *out++ = label(*packed, n);
}

}  // namespace

template <typename Label>
void replay(std::span<const Operation> operations, LabelMap map, int32_t fill, Label* out,
            Size out_size) {
  std::vector<Size> sizes{map.size};
  for (const Operation& operation : operations) {
    if (operation.op == Op::kCall) throw Misfit("a label map cannot follow a Python function");
    sizes.push_back(size_after(operation, sizes.back()));
  }
  if (sizes.back().height != out_size.height || sizes.back().width != out_size.width)
    throw Misfit("the label map would not have its image's size");

  thread_local ImageBuffer before_warp, after_warp;  // A label takes the room of a pixel.
  size_t done = 0;
  for (size_t n = 0; n < operations.size(); ++n) {
    if (operations[n].op != Op::kAffine) continue;
    const Canvas whole = before_warp.reserve(sizes[n]);
    copy_through(operations.subspan(done, n - done), std::span(sizes).subspan(done), map, fill,
                 reinterpret_cast<int32_t*>(whole.data), whole.stride / 4);
    const Canvas warped = after_warp.reserve(sizes[n + 1]);
    warp_nearest(finished(whole), &operations[n].args[4], fill, warped);
    map = {warped.data, sizes[n + 1], 4, static_cast<ptrdiff_t>(warped.stride), 4};
    done = n + 1;
  }
  copy_through(operations.subspan(done), std::span(sizes).subspan(done), map, fill, out,
               out_size.width);
}

bool unfilter_labels(const PngHeader& header, Bytes rows, uint8_t* out) {
  const auto [height, width] = header.size;
  const int length = static_cast<int>(header.row_bytes()) - 1;
  uint8_t filter = kUnfiltered;
  for (int y = 0; y < height; ++y) filter = std::max(filter, rows[y * header.row_bytes()]);
  if (filter > kPaeth) return false;
  const Canvas wide = filter ? unfilter(header, rows, {0, 0, height, length}) : Canvas{};
  std::vector<uint8_t> narrow(length);
  for (int y = 0; y < height; ++y, out += width) {
    const uint8_t* row = &rows[y * header.row_bytes() + 1];
    if (filter) {
      const uint8_t* from = wide.data + y * wide.stride;
      std::generate(narrow.begin(), narrow.end(), [&] { return *std::exchange(from, from + 4); });
      row = narrow.data();
    }
    (header.depth == 8   ? unpack<8>
     : header.depth == 4 ? unpack<4>
     : header.depth == 2 ? unpack<2>
                         : unpack<1>)(row, width, out);
  }
  return true;
}

template void replay(std::span<const Operation>, LabelMap, int32_t, int32_t*, Size);
template void replay(std::span<const Operation>, LabelMap, int32_t, int64_t*, Size);

}  // namespace ii
