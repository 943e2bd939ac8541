// The coefficients of a progressive JPEG under a window.
//
// Each scan is decoded only down to the window's last row. Of a block outside the window, a later
// scan needs to know just which coefficients are not zero, so only that map is kept.
#pragma once

#include "jpeg/coefficients.h"

namespace ii {

class ProgressiveCoefficients final : public Coefficients {
 public:
  explicit ProgressiveCoefficients(const JpegHeader& header) : header_(header) {}

  bool open(Window mcus) override;
  bool read(int number, const CoefficientRow& row) override;

  // One component. Places are counted in blocks.
  struct Plane {
    Window window;
    int16_t* blocks;  // Those of the window.
    Size walked;      // What a scan of this component alone has, down to the window's end.
    uint64_t* maps;   // For those blocks: a bit for each step of the zigzag.
  };

 private:
  const JpegHeader& header_;
  std::array<Plane, 3> planes_{};
};

}  // namespace ii
