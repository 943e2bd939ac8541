// Runs Inception's resize, flip and colour operations as one pass, in floats.
#pragma once

#include <span>

#include "augment/operation.h"

namespace ii {

// `operations` are an Inception resize to the output's size, then flips and Inception's colours.
void render_inception(Pixels input, std::span<const Operation> operations, Output output);

}  // namespace ii
