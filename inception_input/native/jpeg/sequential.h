// The coefficients of a single-scan JPEG. Blocks before the window are passed over, or jumped.
#pragma once

#include "jpeg/seek_index.h"

namespace ii {

class SequentialCoefficients final : public Coefficients {
 public:
  SequentialCoefficients(const JpegHeader& header, Bytes seek_index)
      : header_(header), index_(seek_index, header) {}

  bool open(Window mcus) override {
    mcus_ = mcus;
    const bool skips = mcus.y || mcus.width < header_.mcu_columns();
    return scan_.open(header_, skips && !index_.has_points(),
                      index_.bit_after(first_of(mcus.height - 1) + mcus.width));
  }

  bool read(int number, const CoefficientRow& row) override {
    const int mcu = first_of(number);
    const ScanPoint point = index_.point_before(mcu);
    if (point.mcu > scan_.point().mcu && !scan_.jump(point)) return false;
    return scan_.skip_to(mcu) && scan_.decode(mcus_.width, row);
  }

 private:
  int first_of(int number) const { return (mcus_.y + number) * header_.mcu_columns() + mcus_.x; }

  const JpegHeader& header_;
  const SeekIndex index_;
  ScanDecoder& scan_ = ScanDecoder::local();
  Window mcus_;
};

}  // namespace ii
