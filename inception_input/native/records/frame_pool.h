// The memory of records.
//
// malloc keeps an arena for each reader thread, and each would grow to the largest share of the
// shuffle queue that its thread ever held, so that memory crept up for hours. Here all threads
// share one set of free blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ii {

struct ReturnFrame {
  size_t capacity;
  void operator()(uint8_t* data) const;
};

using Frame = std::unique_ptr<uint8_t[], ReturnFrame>;

Frame allocate_frame(size_t size);

}  // namespace ii
