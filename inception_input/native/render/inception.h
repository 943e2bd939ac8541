// Runs Inception's resize, flip and colour operations as one pass, in floats.
#pragma once

#include <span>

#include "augment/operation.h"

namespace ii {

// How many of the first operations make one pass. A pass begins with an operation of Inception's,
// and goes on over flips and Inception's colours, of which at most one is a contrast.
size_t inception_pass_length(std::span<const Operation> operations);

// Runs one pass. It does not matter whether `input` is of the size that was drawn for.
void render_inception(Pixels input, std::span<const Operation> pass, Output output);

// The same, rounded to bytes for further operations.
void render_inception(Pixels input, std::span<const Operation> pass, Canvas out);

}  // namespace ii
