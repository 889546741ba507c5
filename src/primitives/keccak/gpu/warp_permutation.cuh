// Keccak-f[1600] with a state in each warp. It ends sooner than one thread's, for many times the
// work.
//
// A word is split into its even and its odd bits, so that a rotation takes each half to one half.
// The halves lie in cells, column by column with a spare sixth row, and lane i has cells 2i and
// 2i + 1.
#pragma once

#include "primitives/keccak/gpu/permutation.cuh"

namespace tensorkem::cuda {

// Where the lanes exchange their cells.
struct alignas(16) KeccakExchange {
  uint64_t words[kWarp];
};

namespace cells {

using Cell [[gnu::may_alias]] = uint32_t;

TKEM_INLINE constexpr int cell_of(int word, int half) {
  return 30 * half + 6 * (word % 5) + word / 5;
}

TKEM_INLINE constexpr int first_lane_of(int column, int half) {
  return cell_of(column % 5, half) / 2;
}

// What rho and pi do to a cell. The spare ones stay where they are.
struct Move {
  int to;
  int rotation;
};

static __device__ const auto kMoves = [] {
  std::array<Move, 2 * kWarp> moves{};
  for (int cell = 0; cell < 2 * kWarp; ++cell) moves[cell].to = cell;
  for (int word = 0; word < keccak::kWords; ++word) {
    for (int half = 0; half < 2; ++half) {
      const int from = keccak::pi_source(word);
      const int places = keccak::rho_offset(from) + half;
      moves[cell_of(from, half)] = {cell_of(word, places % 2), places / 2};
    }
  }
  return moves;
}();

static __constant__ const auto kSplitRoundConstants = [] {
  std::array<uint32_t[2], keccak::kRounds> halves{};
  for (int round = 0; round < keccak::kRounds; ++round) {
    for (int bit = 0; bit < 64; ++bit)
      halves[round][bit % 2] |= (keccak::kRoundConstants[round] >> bit & 1) << bit / 2;
  }
  return halves;
}();

// Swaps the bits in `mask` with those `distance` places above them.
TKEM_DEVICE uint32_t swap_bits(uint32_t bits, uint32_t mask, int distance) {
  return (bits & ~(mask | mask << distance)) | (bits & mask) << distance |
         (bits >> distance & mask);
}

// To the even bits in x and the odd ones in y.
TKEM_DEVICE uint2 split(uint64_t word) {
  const auto into_bytes = [](uint32_t bits) {
    return swap_bits(swap_bits(swap_bits(bits, 0x22222222, 1), 0x0C0C0C0C, 2), 0x00F000F0, 4);
  };
  const uint32_t low = into_bytes(low_word(word));
  const uint32_t high = into_bytes(high_word(word));
  return {__byte_perm(low, high, 0x6420), __byte_perm(low, high, 0x7531)};
}

TKEM_DEVICE uint64_t joined(uint32_t even, uint32_t odd) {
  const auto from_bytes = [](uint32_t bits) {
    return swap_bits(swap_bits(swap_bits(bits, 0x00F000F0, 4), 0x0C0C0C0C, 2), 0x22222222, 1);
  };
  return join_words(from_bytes(__byte_perm(even, odd, 0x5140)),
                    from_bytes(__byte_perm(even, odd, 0x7362)));
}

TKEM_DEVICE uint32_t rotated(uint32_t bits, int places) {
  return __funnelshift_l(bits, bits, places);
}

// The latency of the two exchanges in a round sets the time.
template <int Unroll>
TKEM_DEVICE void permute(KeccakExchange& exchange) {
  Cell* const cell = reinterpret_cast<Cell*>(exchange.words);
  const int half = lane_id() / 15 % 2;
  const int x = lane_id() / 3 % 5;
  const int pair = lane_id() % 3;
  const Move upper_move = kMoves[2 * lane_id()];
  const Move lower_move = kMoves[2 * lane_id() + 1];
  const auto mask = [](bool is_set) { return opaque(is_set ? ~0U : 0); };
  const uint32_t has_lower = mask(pair < 2);
  const uint32_t even_iota = mask(lane_id() == first_lane_of(0, 0));
  const uint32_t odd_iota = mask(lane_id() == first_lane_of(0, 1));
  const auto parity = [](uint32_t part, int first_lane) {
    return xor3(__shfl_sync(kAllLanes, part, first_lane),
                __shfl_sync(kAllLanes, part, first_lane + 1),
                __shfl_sync(kAllLanes, part, first_lane + 2));
  };
  const auto right = [&](int by) { return exchange.words[first_lane_of(x + by, half) + pair]; };

  uint32_t upper = low_word(right(0));
  uint32_t lower = high_word(right(0));
#pragma unroll Unroll
  for (int round = 0; round < keccak::kRounds; ++round) {
    const uint32_t iota =
        (kSplitRoundConstants[round][0] & even_iota) | (kSplitRoundConstants[round][1] & odd_iota);
    const uint32_t part = upper ^ (lower & has_lower);
    const uint32_t next = rotated(parity(part, first_lane_of(x + 1, 1 - half)), 1 - half);
    const uint32_t previous = parity(part, first_lane_of(x + 4, half));
    __syncwarp();
    cell[upper_move.to] = rotated(xor3(upper, previous, next), upper_move.rotation);
    cell[lower_move.to] = rotated(xor3(lower, previous, next), lower_move.rotation);
    __syncwarp();
    const uint64_t chi = right(0) ^ (~right(1) & right(2));
    upper = low_word(chi) ^ iota;
    lower = high_word(chi);
  }
  __syncwarp();
  exchange.words[lane_id()] = join_words(upper, lower);
}

}  // namespace cells

// Lane i gives and gets word i. All lanes call together.
template <int Unroll = 8>
TKEM_DEVICE uint64_t permute_across_warp(uint64_t word, KeccakExchange& exchange) {
  cells::Cell* const cell = reinterpret_cast<cells::Cell*>(exchange.words);
  const int own = min(lane_id(), keccak::kWords - 1);
  cells::Cell& even = cell[cells::cell_of(own, 0)];
  cells::Cell& odd = cell[cells::cell_of(own, 1)];
  const uint2 halves = cells::split(word);
  __syncwarp();
  if (lane_id() == own) {
    even = halves.x;
    odd = halves.y;
  }
  __syncwarp();
  cells::permute<Unroll>(exchange);
  __syncwarp();
  word = cells::joined(even, odd);
  __syncwarp();
  return word;
}

}  // namespace tensorkem::cuda
