// A step of a recipe, and the drawing that turns steps into operations.
//
// A step is an operation with fixed arguments, or a sampler: a function that makes random choices
// and adds operations. Python builds the steps, in transforms/.
#pragma once

#include <span>

#include "augment/operation.h"
#include "augment/random.h"

namespace ii {

// The operations drawn so far for one image.
struct Drawing {
  ExampleKey key;
  std::span<const Box> boxes;
  Size size;  // After those operations.
  Operations operations;

  // Throws std::invalid_argument if the operation does not fit the image.
  void add(const Operation& operation);
  void crop(Window window);
};

struct Step;
using Sampler = void (*)(const Step& step, Random& random, Drawing& drawing);

struct Step {
  void draw(Random& random, Drawing& drawing) const { sampler(*this, random, drawing); }

  Sampler sampler = nullptr;
  Op op{};
  std::vector<double> values;
  std::vector<Step> children;
  // Where an outermost step's random numbers start. Its children share its numbers.
  uint32_t stream;
  int skipped_words;
};

// A pure function of its arguments.
Operations draw_operations(std::span<const Step> steps, ExampleKey key, Size size,
                           std::span<const Box> boxes);

}  // namespace ii
