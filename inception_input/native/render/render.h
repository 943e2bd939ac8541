// From an encoded image to the arrays that the model gets.
#pragma once

#include "render/recipe.h"

namespace ii {

// What was done for one view.
struct Rendered {
  Operations operations;
  Window source;  // The part of the image that was used.
  Output result;  // Without data. Its type and channels are known only if a call made it.
};

// Draws every view, decodes the part of the image that they need, and fills an output for each.
// With no outputs, it only finds their sizes. Throws BadImage and Misfit.
std::vector<Rendered> render(const Recipe& recipe, ExampleKey key, const EncodedImage& image,
                             std::span<const Output> outputs, Host& host);

}  // namespace ii
