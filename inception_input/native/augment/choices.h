// Samplers that choose among their children, or draw the first value of their one child.
#pragma once

#include "augment/step.h"

namespace ii {

// Every child in turn.
void draw_all(const Step& step, Random& random, Drawing& drawing);

// One child, each as likely as the others.
void draw_one(const Step& step, Random& random, Drawing& drawing);

// Every child in turn, with the probability that the value gives, and otherwise none.
void draw_maybe(const Step& step, Random& random, Drawing& drawing);

// Several different children. The values are how many, and then each child's weight.
void draw_some(const Step& step, Random& random, Drawing& drawing);

// The child gets a number between the two values.
void draw_uniform(const Step& step, Random& random, Drawing& drawing);

// The child gets a whole number from the first value up to, but without, the second.
void draw_whole(const Step& step, Random& random, Drawing& drawing);

// The child gets one of the values.
void draw_listed(const Step& step, Random& random, Drawing& drawing);

// The child gets a number as in timm's policies. The values are a mean, a deviation, the highest
// strength, a scale, whether to truncate, whether to draw a sign, an offset, and the lowest and
// highest result. A negative deviation stands for a strength that is uniform up to the mean.
void draw_strength(const Step& step, Random& random, Drawing& drawing);

// A call to the host. The values are the operation's first four arguments.
void draw_call(const Step& step, Random& random, Drawing& drawing);

}  // namespace ii
