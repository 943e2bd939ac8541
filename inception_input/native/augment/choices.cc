#include "augment/choices.h"

#include <algorithm>
#include <numeric>

namespace ii {
namespace {

void draw_child_with(double amount, const Step& parent, Random& random, Drawing& drawing) {
  Step child = parent.children[0];
  child.values.at(0) = amount;
  child.draw(random, drawing);
}

}  // namespace

void draw_all(const Step& step, Random& random, Drawing& drawing) {
  for (const Step& child : step.children) child.draw(random, drawing);
}

void draw_one(const Step& step, Random& random, Drawing& drawing) {
  step.children[random.below(step.children.size())].draw(random, drawing);
}

void draw_maybe(const Step& step, Random& random, Drawing& drawing) {
  if (random.unit() < step.values[0]) draw_all(step, random, drawing);
}

void draw_some(const Step& step, Random& random, Drawing& drawing) {
  std::vector<double> weights(step.values.begin() + 1, step.values.end());
  for (int turn = 0; turn < step.values[0]; ++turn) {
    double left = random.unit() * std::accumulate(weights.begin(), weights.end(), 0.0);
    size_t chosen = 0;
    for (size_t n = 0; n < weights.size() && left >= 0; ++n) {
      if (weights[n] > 0) chosen = n;
      left -= weights[n];
    }
    weights.at(chosen) = 0;
    step.children.at(chosen).draw(random, drawing);
  }
}

void draw_uniform(const Step& step, Random& random, Drawing& drawing) {
  draw_child_with(random.uniform(step.values[0], step.values[1]), step, random, drawing);
}

void draw_whole(const Step& step, Random& random, Drawing& drawing) {
  const auto count = static_cast<uint32_t>(std::max(1.0, step.values[1] - step.values[0]));
  draw_child_with(step.values[0] + random.below(count), step, random, drawing);
}

void draw_listed(const Step& step, Random& random, Drawing& drawing) {
  draw_child_with(step.values[random.below(step.values.size())], step, random, drawing);
}

void draw_strength(const Step& step, Random& random, Drawing& drawing) {
  enum { kMean, kDeviation, kMost, kScale, kTruncate, kSigned, kOffset, kLowest, kHighest };
  const std::vector<double>& value = step.values;
  const double strength = value[kDeviation] < 0
                              ? value[kMean] * random.unit()
                              : value[kMean] + value[kDeviation] * random.normal();
  double amount = std::max(0.0, std::min(strength, value[kMost])) * value[kScale];
  if (value[kTruncate]) amount = std::trunc(amount);
  if (value[kSigned] && random.below(2)) amount = -amount;
  amount = std::max(value[kLowest], std::min(amount + value[kOffset], value[kHighest]));
  draw_child_with(amount, step, random, drawing);
}

void draw_call(const Step& step, Random& random, Drawing& drawing) {
  drawing.add({Op::kCall,
               {step.values[0], step.values[1], step.values[2], step.values[3], 1.0 * random.word(),
                1.0 * random.word()}});
}

}  // namespace ii
