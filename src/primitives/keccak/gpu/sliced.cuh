// Keccak-f[1600] for a warp's 32 states at once, one in each bit of a register. Lane z holds bits
// 2z and 2z + 1 of every word, so a rotation is a shuffle and leaves the logic pipe to the logic.
// All lanes of a warp call everything here together.
#pragma once

#include "primitives/keccak/gpu/permutation.cuh"

namespace tensorkem::cuda {

// Each lane has a state of its own, which is in this bit.
TKEM_INLINE constexpr int bit_of_lane(int lane) { return (lane << 1 | lane >> 4) % kWarp; }

// The bits whose places do not have `distance` in them, which is a power of two.
TKEM_INLINE constexpr uint32_t lower_runs(int distance) { return ~0U / ((1U << distance) + 1); }

// One step of a transposition: the upper runs of `a` change places with the lower runs of `b`.
template <int Distance>
TKEM_DEVICE void swap_runs(uint32_t& a, uint32_t& b) {
  const uint32_t before = a;
  if constexpr (Distance >= 8) {
    a = __byte_perm(before, b, Distance == 8 ? 0x6240 : 0x5410);
    b = __byte_perm(before, b, Distance == 8 ? 0x7351 : 0x7632);
  } else {
    a = pick_bits(lower_runs(Distance), before, b << Distance);
    b = pick_bits(lower_runs(Distance), before >> Distance, b);
  }
}

// The same between lanes. All five steps make a transposition, which is its own inverse.
template <int Steps = 5, int Count>
TKEM_DEVICE void transpose_across_warp(uint32_t (&values)[Count]) {
  unrolled<Steps>([&](auto step) {
    constexpr int kPartner = 1 << step;
    constexpr int kDistance = bit_of_lane(kPartner);
    const bool upper = (lane_id() & kPartner) != 0;
    uint32_t theirs[Count];
    swap_lanes(theirs, values, kPartner);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if constexpr (kDistance == 8) {
        values[i] = __byte_perm(values[i], theirs[i], upper ? 0x3715 : 0x6240);
      } else if constexpr (kDistance == 16) {
        values[i] = __byte_perm(values[i], theirs[i], upper ? 0x3276 : 0x5410);
      } else {
        values[i] =
            pick_bits(upper ? ~lower_runs(kDistance) : lower_runs(kDistance), values[i],
                      __funnelshift_l(theirs[i], theirs[i], upper ? -kDistance : kDistance));
      }
    }
  });
}

// Bit r of half h says whether round r's constant has bit 2z + h.
static __device__ const auto kSlicedRoundConstants = [] {
  std::array<uint2, kWarp> all{};
  for (int z = 0; z < kWarp; ++z) {
    for (int round = 0; round < keccak::kRounds; ++round) {
      all[z].x |= (keccak::kRoundConstants[round] >> 2 * z & 1) << round;
      all[z].y |= (keccak::kRoundConstants[round] >> (2 * z + 1) & 1) << round;
    }
  }
  return all;
}();

class SlicedStates {
 public:
  // A lane's two bits of a word, for all the states.
  [[nodiscard]] TKEM_DEVICE uint2 slices(int word) const {
    return {bits_[2 * word], bits_[2 * word + 1]};
  }
  TKEM_DEVICE void add_slices(int word, uint2 slices) {
    bits_[2 * word] ^= slices.x;
    bits_[2 * word + 1] ^= slices.y;
  }

  // XORs one value into a word of every state.
  TKEM_DEVICE void add_to_all(int word, uint64_t value) {
    const auto own = static_cast<uint32_t>(value >> 2 * lane_id());
    add_slices(word, {0 - (own & 1), 0 - (own >> 1 & 1)});
  }

  // XORs words into the start of the lane's own state.
  template <size_t Count>
  TKEM_DEVICE void add_own(const std::array<uint64_t, Count>& words) {
    uint32_t halves[2 * Count];
#pragma unroll
    for (size_t w = 0; w < Count; ++w) {
      halves[2 * w] = low_word(words[w]);
      halves[2 * w + 1] = high_word(words[w]);
      swap_runs<1>(halves[2 * w], halves[2 * w + 1]);
    }
    transpose_across_warp(halves);
#pragma unroll
    for (size_t i = 0; i < 2 * Count; ++i) bits_[i] ^= halves[i];
  }

  // Some words of the lane's own state.
  template <size_t Count>
  [[nodiscard]] TKEM_DEVICE std::array<uint2, Count> own(int first) const {
    return transposed<5, Count>(first);
  }

  // For half the work, lane 4g + t gets byte g of each word. Byte y of half h is then that of the
  // state in bit 8y + 2t + h.
  template <size_t Count>
  [[nodiscard]] TKEM_DEVICE std::array<uint2, Count> bytes() const {
    return transposed<2, Count>(0);
  }

  // 122 logic instructions and 52 shuffles a round.
  TKEM_DEVICE void permute() {
    const uint2 iota = kSlicedRoundConstants[lane_id()];
#pragma unroll 4
    for (int round = 0; round < keccak::kRounds; ++round) {
      uint32_t parity[2][5];
#pragma unroll
      for (int i = 0; i < 10; ++i) {
        parity[i % 2][i / 2] =
            xor3(xor3(bits_[i], bits_[i + 10], bits_[i + 20]), bits_[i + 30], bits_[i + 40]);
      }
      uint32_t below[5];
      rotate_lanes(below, parity[1], {1, 1, 1, 1, 1});

      uint32_t mixed[kHalves];
      int lanes[kHalves];
      unrolled<kHalves>([&](auto to) {
        constexpr int kFrom = keccak::pi_source(to / 2);
        constexpr int kPlaces = keccak::rho_offset(kFrom);
        constexpr int kHalf = (to + kPlaces) % 2;
        mixed[to] = xor3(bits_[2 * kFrom + kHalf], parity[kHalf][(kFrom + 4) % 5],
                         (kHalf == 0 ? below : parity[0])[(kFrom + 1) % 5]);
        lanes[to] = (kPlaces + kHalf) / 2;
      });
      uint32_t b[kHalves];
      rotate_lanes(b, mixed, lanes);
#pragma unroll
      for (int i = 0; i < kHalves; ++i) {
        const int row = i / 10 * 10;
        bits_[i] = b[i] ^ (~b[row + (i + 2) % 10] & b[row + (i + 4) % 10]);
      }
      if ((iota.x >> round & 1) != 0) bits_[0] = ~bits_[0];
      if ((iota.y >> round & 1) != 0) bits_[1] = ~bits_[1];
    }
  }

 private:
  static constexpr int kHalves = 2 * keccak::kWords;

  template <int Steps, size_t Count>
  [[nodiscard]] TKEM_DEVICE std::array<uint2, Count> transposed(int first) const {
    uint32_t halves[2 * Count];
#pragma unroll
    for (size_t i = 0; i < 2 * Count; ++i) halves[i] = bits_[2 * first + i];
    transpose_across_warp<Steps>(halves);
    std::array<uint2, Count> words;
#pragma unroll
    for (size_t w = 0; w < Count; ++w) {
      words[w] = {halves[2 * w], halves[2 * w + 1]};
      swap_runs<1>(words[w].x, words[w].y);
    }
    return words;
  }

  uint32_t bits_[kHalves] = {};
};

}  // namespace tensorkem::cuda
