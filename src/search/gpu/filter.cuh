// The kernel that filters seeds: a lane for each.
#pragma once

#include "primitives/keccak/gpu/sliced.cuh"
#include "search/seeds.hpp"

namespace tensorkem::cuda {

// All lanes of a warp call `Test` together, each with the item, its own seed and the item's clue.
template <class Test>
struct SeedFilterKernel {
  static constexpr int kThreads = tuning::kSeedFilter.threads;
  static constexpr int kBlocks = tuning::kSeedFilter.blocks;
  search::Seeds seeds;
  Test passes;
  uint32_t blocks_each;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = blockIdx.x / blocks_each;
    const uint64_t own = seeds.first + blockIdx.x % blocks_each * kThreads + threadIdx.x;
    const uint64_t rank = min(own, seeds.end - 1);
    using Rank = unsigned long long;
    auto* const lowest = reinterpret_cast<Rank*>(seeds.lowest[item]);
    const bool wanted =
        own == rank && (seeds.to_the_end || rank < *static_cast<volatile Rank*>(lowest));
    if (__ballot_sync(kAllLanes, wanted) == 0) return;
    const auto& base = *reinterpret_cast<const search::Seed*>(seeds.bases[item]);
    const uint64_t clue = *reinterpret_cast<const uint64_t*>(seeds.clues[item]);
    if (passes(item, search::Candidate(seeds.ranking, base, rank).seed(), clue)) {
      atomicMin(lowest, Rank{rank});
    }
  }
};

template <class Test>
void filter_seeds(const search::Seeds& seeds, const Test& test, const Batch& batch) {
  const size_t each = round_up(seeds.end - seeds.first, SeedFilterKernel<Test>::kThreads);
  const auto blocks = static_cast<uint32_t>(each / SeedFilterKernel<Test>::kThreads);
  launch(SeedFilterKernel<Test>{seeds, test, blocks}, each * batch.count, batch);
}

}  // namespace tensorkem::cuda
