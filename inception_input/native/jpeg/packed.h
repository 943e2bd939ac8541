// A JPEG's coefficients in a form that any window can enter, and that needs no Huffman decoding.
//
// The rows of blocks are in the order of the MCUs, and within those of the components. First comes
// each row's offset, in 32 bits. A row has a Run for every eight blocks, and then the runs' data.
// The JPEG's own header gives the sizes and the quantisation steps.
#pragma once

#include "jpeg/coefficients.h"

namespace ii {

// The result lasts until the thread's next call. It is empty if the source is irregular anywhere.
Bytes pack_coefficients(const JpegHeader& header, Coefficients& source);

// Wrong bytes give wrong coefficients or false, but no overrun.
class PackedCoefficients final : public Coefficients {
 public:
  PackedCoefficients(const JpegHeader& header, Bytes packed) : header_(header), packed_(packed) {}

  bool open(Window mcus) override;
  bool read(int number, const CoefficientRow& row) override;

 private:
  bool unpack_row(size_t at, int component, const CoefficientRow& row, int16_t* blocks) const;

  const JpegHeader& header_;
  const Bytes packed_;
  Window mcus_;
};

}  // namespace ii
