// The stages made of sponges.
#include "primitives/keccak/gpu/sliced_hash.cuh"

namespace tensorkem {
namespace cuda {

template <int Rate>
struct HashKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  HashTask task;
  uint32_t sponges;

  TKEM_DEVICE void operator()() const {
    const uint32_t own = thread_in_grid();
    const uint32_t id = min(own, sponges - 1);
    task.run_in_thread<Rate>(id / task.per_item, static_cast<int>(id % task.per_item), own == id);
  }
};

template <int Rate, bool FromSeed>
struct SlicedHashKernel {
  static constexpr int kThreads = (FromSeed ? tuning::kSeededSponge : tuning::kFourBlocks).threads;
  static constexpr int kBlocks = (FromSeed ? tuning::kSeededSponge : tuning::kFourBlocks).blocks;
  HashTask task;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ UnitRing<Rate> rings[kThreads / kWarp];
    UnitRing<Rate>& ring = rings[warp_in_block()];
    const uint32_t first = kWarp * warp_in_grid();
    if (first >= count) return;
    // The last warp moves back over its neighbour's items, so that it has 32.
    SlicedHash<Rate> hash(task, min(first, count - kWarp), ring);
    FromSeed ? hash.run_from_seed() : hash.run();
    wipe_shared(ring);
  }
};

template <int Rate>
void launch_hash(const HashTask& task, uint32_t sponges, const Batch& batch) {
  // SHA3-512's inputs are short, so it has no sliced kernel.
  if constexpr (Rate != keccak::kSha3_512.rate_words) {
    if (const uint32_t count = count_of(batch); task.is_worth_slicing(batch)) {
      return task.has_seed() ? launch(SlicedHashKernel<Rate, true>{task, count}, count, batch)
                             : launch(SlicedHashKernel<Rate, false>{task, count}, count, batch);
    }
  }
  launch(HashKernel<Rate>{task, sponges}, sponges, batch);
}

struct WarpHashKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  HashTask task;
  uint32_t sponges;

  TKEM_DEVICE void operator()() const {
    const uint32_t id = warp_in_grid();
    if (id < sponges) task.run_in_warp(id / task.per_item, static_cast<int>(id % task.per_item));
  }
};

template <bool InWarps>
struct DrawCoinsKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  CoinSeed seed;
  Out coins;
  uint64_t first;
  uint32_t count;
  uint32_t items_each;  // Adjacent rows that are filled from the first one's stream.

  TKEM_DEVICE void operator()() const {
    const uint32_t item = (InWarps ? warp_in_grid() : thread_in_grid()) * items_each;
    if (item >= count) return;
    const size_t bytes = coins.width * min(items_each, count - item);
    if constexpr (InWarps) {
      draw(WarpSponge(kShake256Rate), seed, first + item, coins[item], bytes);
    } else {
      draw(ThreadSponge<kShake256Rate>(), seed, first + item, coins[item], bytes);
    }
  }
};

// A warp looks at 32 items, and works through those that failed.
struct SpoilKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  CoinSeed seed;
  SpoilFailures stage;
  uint64_t first;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t own = thread_in_grid();
    const bool failed = own < count && has_failed(stage, own);
    for (uint32_t left = __ballot_sync(kAllLanes, failed); left != 0; left &= left - 1) {
      spoil(stage, seed, first, own - lane_id() + __ffs(static_cast<int>(left)) - 1);
    }
  }
};

}  // namespace cuda

using namespace cuda;

template <>
void execute<Target::kCuda>(const Hash& stage, const Batch& batch) {
  const HashTask task = HashTask::of(stage);
  const uint32_t sponges = count_of(batch) * task.per_item;
  if (wants_warp_sponges(sponges, batch)) {
    return launch(WarpHashKernel{task, sponges}, size_t{kWarp} * sponges, batch);
  }
  switch (stage.function.rate_words) {
    case keccak::kSha3_512.rate_words: return launch_hash<9>(task, sponges, batch);
    case keccak::kShake256.rate_words: return launch_hash<17>(task, sponges, batch);
    case keccak::kShake128.rate_words: return launch_hash<21>(task, sponges, batch);
    default: expect(false, "the rate of a SHA-3 function");
  }
}

template <>
void execute<Target::kCuda>(const DrawCoins& stage, const Batch& batch) {
  const Out& coins = stage.coins;
  const CoinSeed seed = stage.purpose.with(*batch.seed);
  if (wants_warp_sponges(batch.count, batch)) {
    return launch(DrawCoinsKernel<true>{seed, coins, batch.first, count_of(batch), 1},
                  kWarp * batch.count, batch);
  }
  const bool adjacent = coins.stride == coins.width && coins.index == nullptr;
  const auto each = static_cast<uint32_t>(
      std::max<size_t>(adjacent ? size_t{8} * kShake256Rate / coins.width : 1, 1));
  launch(DrawCoinsKernel<false>{seed, coins, batch.first, count_of(batch), each},
         divide_up(batch.count, each), batch);
}

template <>
void execute<Target::kCuda>(const SpoilFailures& stage, const Batch& batch) {
  launch(SpoilKernel{stage.purpose.with(*batch.seed), stage, batch.first, count_of(batch)},
         batch.count, batch);
}

}  // namespace tensorkem
