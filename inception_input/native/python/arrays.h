// NumPy's arrays as the kernel's images.
#pragma once

#include "base/image.h"
#include "python/bindings.h"

namespace ii {

using Array = nb::ndarray<nb::c_contig, nb::device::cpu>;

// The first image of an array of (rows, height, width, channels), or with the channels first.
template <typename Images>
Output first_row(const Images& images, size_t rows, bool channels_first) {
  if (images.ndim() != 4 || images.shape(0) < rows)
    throw nb::value_error("the array must have a row for each image");
  const nb::dlpack::dtype half{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  DType dtype = DType::kFloat32;
  if (images.dtype() == half) {
    dtype = DType::kFloat16;
  } else if (images.dtype() == nb::dtype<uint8_t>()) {
    dtype = DType::kUint8;
  } else if (images.dtype() != nb::dtype<float>()) {
    throw nb::type_error("the array must be float32, float16 or uint8");
  }
  const auto side = [&](int n) { return static_cast<int>(images.shape(n)); };
  void* const data = const_cast<void*>(static_cast<const void*>(images.data()));
  if (channels_first) return {data, dtype, side(2), side(3), side(1), true};
  return {data, dtype, side(1), side(2), side(3), false};
}

}  // namespace ii
