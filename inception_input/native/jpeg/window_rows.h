// The coefficients under a window, one row of MCUs at a time.
#pragma once

#include "jpeg/rows.h"
#include "jpeg/seek_index.h"

namespace ii {

class WindowRows {
 public:
  // `rows` and `columns` start on MCUs.
  WindowRows(const JpegHeader& header, ScanDecoder& scan, SeekIndex index, Range rows,
             Range columns)
      : header_(header),
        scan_(scan),
        index_(index),
        first_mcu_(rows.start / header.mcu_height * header.mcu_columns() +
                   columns.start / header.mcu_width),
        mcus_across_(ceil_div(columns.size(), header.mcu_width)) {
    thread_local Scratch<int16_t> scratch;
    for (int n = 0; n < header.num_components; ++n) {
      row.stride[n] = size_t{64} * kBlockGroup * ceil_div(blocks_across(n), kBlockGroup);
      values_ += row.stride[n] * header.components[n].down;
    }
    int16_t* next = scratch.reserve(values_);
    for (int n = 0; n < header.num_components; ++n) {
      row.blocks[n] = next;
      next += row.stride[n] * header.components[n].down;
    }
  }

  int blocks_across(int component) const {
    return mcus_across_ * header_.components[component].across;
  }

  void clear() { std::fill_n(row.blocks[0], values_, 0); }

  // `row` must hold zeros, and the numbers must rise. Returns false at anything irregular.
  bool decode(int number) {
    const int mcu = first_mcu_ + number * header_.mcu_columns();
    const ScanPoint point = index_.point_before(mcu);
    if (point.mcu > scan_.point().mcu && !scan_.jump(point)) return false;
    return scan_.skip_to(mcu) && scan_.decode(mcus_across_, row);
  }

  CoefficientRow row;

 private:
  const JpegHeader& header_;
  ScanDecoder& scan_;
  const SeekIndex index_;
  const int first_mcu_, mcus_across_;
  size_t values_ = 0;
};

}  // namespace ii
