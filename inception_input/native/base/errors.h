// Why an image gives no result.
#pragma once

#include <stdexcept>

namespace ii {

// No decoder can help: the image is cut short, in no known format, or over a limit.
struct BadImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The image is sound, but a step cannot work on it. That is a fault in the settings.
struct Misfit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace ii
