#include "schemes/saber/search.hpp"
#include "search/gpu/filter.cuh"

namespace tensorkem {
namespace cuda {

using saber::FilterSeeds;
using saber::kCoefficientsTested;

// A coefficient of a Saber key is linear in the bits of the secret's stream. These are the weights.
struct WeighKernel {
  static constexpr int kThreads = tuning::kStreaming.threads;
  FilterSeeds stage;
  saber::Parameters p;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t bits = FilterSeeds::bits(p);
    const uint32_t item = thread_in_grid() / (kCoefficientsTested * bits);
    const uint32_t place = thread_in_grid() % (kCoefficientsTested * bits);
    if (item >= count) return;
    const auto bit = static_cast<int>(place % bits);
    const int i = bit / p.mu;
    const uint16_t weight = i < p.rank * p.n ? saber::weight_of(p, stage.matrix[item],
                                                                static_cast<int>(place / bits), i)
                                             : 0;
    reinterpret_cast<uint16_t*>(stage.weights[item])[place] =
        bit % p.mu < p.mu / 2 ? weight : -weight;
  }
};

// Each coefficient hashes the seeds again. Only one warp in 32 gets as far as the second.
struct GivesCoefficients {
  static constexpr int kRate = keccak::kShake128.rate_words;
  saber::Parameters p;
  In weights;
  int blocks;

  TKEM_DEVICE bool operator()(uint32_t item, const search::Seed& seed, uint64_t clue) const {
    const auto* by = reinterpret_cast<const uint32_t*>(weights[item]) + lane_id();
    bool passes = true;
#pragma unroll 1
    for (int k = 0; k < kCoefficientsTested && __ballot_sync(kAllLanes, passes) != 0; ++k) {
      SlicedStates states;
      states.add_own(seed);
      states.add_to_all(static_cast<int>(seed.size()), keccak::kShake128.suffix);
      states.add_to_all(kRate - 1, keccak::kLastPaddingBit);
      uint32_t sums[kWarp] = {};
#pragma unroll 1
      for (int block = 0; block < blocks; ++block, by += kWarp * kRate) {
        states.permute();
#pragma unroll
        for (int w = 0; w < kRate; ++w) add_weighted(sums, __ldg(by + kWarp * w), states.slices(w));
      }
      passes &= saber::rounds_to(p, own_total(sums), clue, k);
    }
    return passes;
  }

  // Adds the weights of a lane's two bits to the sum of each state. A bit is left where it stands
  // in its byte, so sum i is shifted by i mod 8.
  TKEM_DEVICE static void add_weighted(uint32_t (&sums)[kWarp], uint32_t weights, uint2 slices) {
#pragma unroll
    for (int i = 0; i < kWarp; i += 16) {
      const uint32_t bytes = __byte_perm(slices.x, slices.y, i == 0 ? 0x5140 : 0x7362);
#pragma unroll
      for (int bit = 0; bit < 8; ++bit) {
        const uint32_t picked = bytes & 0x01010101U << bit;
        sums[i + bit] = __dp2a_lo(weights, picked, sums[i + bit]);
        sums[i + 8 + bit] = __dp2a_hi(weights, picked, sums[i + 8 + bit]);
      }
    }
  }

  // Over all lanes, for the lane's own state. Each step hands half of the sums to another lane.
  TKEM_DEVICE static uint32_t own_total(uint32_t (&sums)[kWarp]) {
    uint32_t own[kWarp];
#pragma unroll
    for (int lane = 0; lane < kWarp; ++lane) own[lane] = sums[bit_of_lane(lane)];
    unrolled<5>([&](auto step) {
      constexpr int kHalf = 16 >> step;
      const bool upper = (lane_id() & kHalf) != 0;
      uint32_t given[kHalf];
      uint32_t taken[kHalf];
#pragma unroll
      for (int i = 0; i < kHalf; ++i) given[i] = upper ? own[i] : own[kHalf + i];
      swap_lanes(taken, given, kHalf);
#pragma unroll
      for (int i = 0; i < kHalf; ++i) own[i] = taken[i] + (upper ? own[kHalf + i] : own[i]);
    });
    return own[0] >> bit_of_lane(lane_id()) % 8;
  }
};

}  // namespace cuda

using namespace cuda;

template <>
void execute<Target::kCuda>(const saber::FilterSeeds& stage, const Batch& batch) {
  const saber::Parameters& p = saber::kSets[stage.set];
  launch(WeighKernel{stage, p, count_of(batch)}, batch.count * FilterSeeds::weight_bytes(p) / 2,
         batch);
  filter_seeds(stage.seeds, GivesCoefficients{p, stage.weights, FilterSeeds::blocks(p)}, batch);
}

}  // namespace tensorkem
