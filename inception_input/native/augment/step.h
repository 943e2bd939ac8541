// A step of a recipe, and the drawing that turns steps into operations.
//
// A step is an operation with fixed arguments, or a sampler: a function that makes random choices
// and adds operations. Python builds the steps, in transforms/.
#pragma once

#include <span>
#include <string>

#include "augment/operation.h"
#include "augment/random.h"

namespace ii {

// The operations drawn so far for one image.
struct Drawing {
  ExampleKey key;
  std::span<const Box> boxes;
  Size size;  // After those operations.
  // The size of a call's result is known only once the call has been made. So drawing stops at the
  // first call beyond these, and is later repeated with one size more.
  std::span<const Size> results_of_calls;
  bool awaits_call = false;
  Operations operations{};

  // Throws Misfit if the operation does not fit the image.
  void add(const Operation& operation);
  void crop(Window window);
};

// The size that an operation other than a call gives. Throws Misfit.
Size size_after(const Operation& operation, Size size);

// Such as "500x375", with the width first.
std::string describe(Size size);

struct Step;
using Sampler = void (*)(const Step& step, Random& random, Drawing& drawing);

struct Step {
  void draw(Random& random, Drawing& drawing) const {
    if (!drawing.awaits_call) sampler(*this, random, drawing);
  }

  Sampler sampler = nullptr;
  Op op{};
  std::vector<double> values;
  std::vector<Step> children;
  // Where an outermost step's random numbers start. Its children share its numbers.
  uint32_t stream = 0;
  int skipped_words = 0;
};

// Draws the steps onto an empty drawing. The result is a pure function of the arguments.
Drawing draw_steps(std::span<const Step> steps, Drawing drawing);

}  // namespace ii
