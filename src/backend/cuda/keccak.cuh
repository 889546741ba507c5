// Keccak-f[1600] in two shapes: a state in each thread for throughput, or in each warp for latency.
#pragma once

#include "backend/cuda/launch.cuh"
#include "math/keccak.hpp"

namespace tensorkem::cuda {

static __constant__ const auto kRoundConstants = keccak::kRoundConstants;

TKEM_DEVICE uint32_t low_word(uint64_t value) { return static_cast<uint32_t>(value); }
TKEM_DEVICE uint32_t high_word(uint64_t value) { return static_cast<uint32_t>(value >> 32); }
TKEM_DEVICE uint64_t join_words(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// By 0 to 63 places.
TKEM_DEVICE uint64_t rotate_left(uint64_t value, int places) {
  const uint32_t low = places < 32 ? low_word(value) : high_word(value);
  const uint32_t high = places < 32 ? high_word(value) : low_word(value);
  return join_words(__funnelshift_l(high, low, places), __funnelshift_l(low, high, places));
}

TKEM_DEVICE uint64_t xor3(uint64_t a, uint64_t b, uint64_t c) {
  return join_words(xor3(low_word(a), low_word(b), low_word(c)),
                    xor3(high_word(a), high_word(b), high_word(c)));
}

using KeccakState = uint64_t[keccak::kWords];

// 180 instructions a round, all on the logic pipe.
TKEM_DEVICE void permute(KeccakState& a) {
#pragma unroll 2
  for (int round = 0; round < keccak::kRounds; ++round) {
    uint64_t parity[5];
    uint64_t turned[5];
#pragma unroll
    for (int x = 0; x < 5; ++x) {
      parity[x] = xor3(xor3(a[x], a[x + 5], a[x + 10]), a[x + 15], a[x + 20]);
      turned[x] = rotate_left(parity[x], 1);
    }
    KeccakState b;
    unrolled<keccak::kWords>([&](auto word) {
      constexpr int kFrom = keccak::pi_source(word);
      constexpr int kPlaces = keccak::rho_offset(kFrom);
      b[word] =
          rotate_left(xor3(a[kFrom], parity[(kFrom + 4) % 5], turned[(kFrom + 1) % 5]), kPlaces);
    });
#pragma unroll
    for (int i = 0; i < keccak::kWords; ++i) {
      const int row = i / 5 * 5;
      a[i] = b[i] ^ (~b[row + (i + 1) % 5] & b[row + (i + 2) % 5]);
    }
    a[0] ^= kRoundConstants[round];
  }
}

static __device__ const auto kRhoOffsets = [] {
  std::array<uint8_t, kWarp> offsets{};
  for (int word = 0; word < keccak::kWords; ++word) offsets[word] = keccak::rho_offset(word);
  return offsets;
}();

// A state spread over a warp. Column x is in the lanes from 6x on, so that neighbouring lanes read
// the same 16 bytes, which halves the cost of a load.
TKEM_INLINE constexpr int lane_of_word(int word) { return 6 * (word % 5) + word / 5; }

// This lane's word, or kWords for the seven lanes that hold none.
TKEM_DEVICE int word_of_lane() {
  return lane_id() < 30 && lane_id() % 6 < 5 ? lane_id() / 6 + lane_id() % 6 * 5 : keccak::kWords;
}

// Where the lanes exchange their words.
struct alignas(16) KeccakExchange {
  uint64_t words[kWarp];
};

// All lanes call together. It ends sooner than one thread's permutation, for many times the
// work. Shared memory serves a round in two exchanges, where shuffles need three.
TKEM_DEVICE uint64_t permute_across_warp(uint64_t word, KeccakExchange& exchange) {
  using Half [[gnu::may_alias]] = uint32_t;
  const int x = lane_id() / 6 % 5;
  const int row = lane_id() % 6 % 5 * 5;
  uint64_t* const own = exchange.words + lane_id();
  const auto parity = [&](int column) {
    const uint64_t* const words = exchange.words + lane_of_word(column);
    const ulonglong2 first = reinterpret_cast<const ulonglong2*>(words)[0];
    const ulonglong2 second = reinterpret_cast<const ulonglong2*>(words)[1];
    return xor3(xor3(uint64_t{first.x}, uint64_t{first.y}, uint64_t{second.x}), uint64_t{second.y},
                words[4]);
  };
  const auto right = [&](int by) {
    return exchange.words[lane_of_word(keccak::pi_source(row + (x + by) % 5))];
  };
  const int places = kRhoOffsets[word_of_lane()];
  const uint64_t first_lane = lane_id() == 0 ? ~uint64_t{0} : 0;
#pragma unroll 2
  for (int round = 0; round < keccak::kRounds; ++round) {
    const uint64_t iota = kRoundConstants[round] & first_lane;
    __syncwarp();
    *own = word;
    __syncwarp();
    const uint64_t mixed = xor3(word, parity((x + 4) % 5), rotate_left(parity((x + 1) % 5), 1));
    __syncwarp();
    Half* const halves = reinterpret_cast<Half*>(own);  // A rotation by 32 or more swaps them.
    halves[places / 32] = __funnelshift_l(high_word(mixed), low_word(mixed), places);
    halves[1 - places / 32] = __funnelshift_l(low_word(mixed), high_word(mixed), places);
    __syncwarp();
    word = right(0) ^ iota ^ (~right(1) & right(2));
  }
  __syncwarp();
  return word;
}

}  // namespace tensorkem::cuda
