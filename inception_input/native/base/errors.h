// What makes a record a bad one.
#pragma once

#include <stdexcept>

namespace ii {

// No decoder can help: the image is cut short, in no known format, or over a limit.
struct BadImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace ii
