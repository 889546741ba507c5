// Runs a job on cards when some of its rows, or its outcome, must cross the bus.
#pragma once

#include <span>

#include "backend/cuda/card.hpp"
#include "runtime/job.hpp"

namespace tensorkem {

// Returns the number of items that failed, when all work has ended.
//
// Several threads each carry one chunk at a time through copy in, kernels and copy out, on a stream
// of their own. So the bus works both ways while the kernels run, ordinary memory is staged in
// parallel, and a faster card takes more chunks.
size_t run_through_cards(const Job& job, std::span<const cuda::Card* const> cards,
                         unsigned thread_limit);

}  // namespace tensorkem
