// The passes that change which steps a recording has.
#pragma once

#include "plan/recorder.hpp"

namespace tensorkem {

// Takes out the steps whose inputs are the same for all items, such as the expansion of a key that
// serves a whole batch. They need run only once, and their scratch becomes shared.
Steps hoist_shared_steps(Recording& recording);

// Lets a step absorb the one that makes its input, if no other step needs that. The input then
// never reaches memory.
void absorb_producers(Recording& recording);

// Moves each step that can carry others as early as it may go, and gives it those that can join it.
void share_lanes(Steps& steps);

}  // namespace tensorkem
