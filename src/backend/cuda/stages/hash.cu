// The stages made of sponges.
#include "backend/cuda/stages/hash.cuh"

#include "backend/cuda/fusion.hpp"

namespace tensorkem {
namespace cuda {

template <template <int> class Sponge, int Rate>
struct HashKernel {
  static constexpr int kThreads = 64;
  HashTask task;
  uint32_t sponges;

  TKEM_DEVICE void operator()() const {
    const uint32_t own = Sponge<Rate>::number();
    const uint32_t id = min(own, sponges - 1);
    task.run<Sponge, Rate>(id / task.per_item, static_cast<int>(id % task.per_item), own == id);
  }
};

template <int Rate>
void launch_hash(const Hash& stage, const Batch& batch) {
  const HashTask task = HashTask::of(stage);
  const uint32_t sponges = count_of(batch) * task.per_item;
  if (wants_warp_sponges(sponges, batch)) {
    launch(HashKernel<WarpSponge, Rate>{task, sponges}, size_t{kWarp} * sponges, batch);
  } else {
    launch(HashKernel<ThreadSponge, Rate>{task, sponges}, sponges, batch);
  }
}

template <template <int> class Sponge>
struct DrawCoinsKernel {
  static constexpr int kThreads = 64;
  CoinSeed seed;
  Out coins;
  uint64_t first;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    using Shake256 = Sponge<kShake256Rate>;
    const uint32_t item = Shake256::number();
    if (item < count) draw<Shake256>(seed, first + item, coins[item], coins.width);
  }
};

// A warp looks at 32 items, and works through those that failed.
struct SpoilKernel {
  static constexpr int kThreads = 128;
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
  if (fuse(stage, batch)) return;
  switch (stage.function.rate_words) {
    case keccak::kSha3_512.rate_words: return launch_hash<9>(stage, batch);
    case keccak::kShake256.rate_words: return launch_hash<17>(stage, batch);
    case keccak::kShake128.rate_words: return launch_hash<21>(stage, batch);
    default: expect(false, "the rate of a SHA-3 function");
  }
}

template <>
void execute<Target::kCuda>(const DrawCoins& stage, const Batch& batch) {
  if (fuse(stage, batch)) return;
  if (wants_warp_sponges(batch.count, batch)) {
    launch(DrawCoinsKernel<WarpSponge>{*stage.seed, stage.coins, batch.first, count_of(batch)},
           kWarp * batch.count, batch);
  } else {
    launch(DrawCoinsKernel<ThreadSponge>{*stage.seed, stage.coins, batch.first, count_of(batch)},
           batch.count, batch);
  }
}

template <>
void execute<Target::kCuda>(const SpoilFailures& stage, const Batch& batch) {
  if (fuse(stage, batch)) return;
  launch(SpoilKernel{*stage.seed, stage, batch.first, count_of(batch)}, batch.count, batch);
}

}  // namespace tensorkem
