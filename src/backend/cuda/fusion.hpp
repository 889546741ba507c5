// Small batches: several stages in one launch.
//
// With too few items to fill the card, launches cost more than the work. So the commonest stages
// are held back, and then run as the steps of one kernel. This state belongs to the calling thread.
#pragma once

#include "backend/target.hpp"

namespace tensorkem::cuda {

// Holds a stage back if the batch is underfilled and the stage can be a step, and says whether.
template <class Stage>
bool fuse(const Stage& stage, const Batch& batch);

// Queues the stages that were held back, and says whether there were any. Every launch does this
// first, and a tile's owner last.
bool launch_fused();

// Drops them, after a failure.
void forget_fused() noexcept;

}  // namespace tensorkem::cuda
