// Every kind of step, by the name under which Python asks for it.
#pragma once

#include "augment/step.h"

namespace ii {

// Throws std::invalid_argument for an unknown name, or the wrong number of values.
Step make_step(std::string_view name, std::vector<double> values = {},
               std::vector<Step> children = {}, uint32_t stream = 0, int skipped_words = 0);

}  // namespace ii
