// ML-KEM's NTT on INT8 tensor cores, for one warp, in registers.
//
// Write a polynomial as a 16x16 matrix, with coefficient 16a + 2b + p in row a. The first four
// levels of Algorithm 9 multiply that by a constant matrix from the left. After a twist of each
// entry, the last three are one 8-point transform over b, the same for every row and parity p.
//
// Nothing is reduced on the way. A 32-bit value is already four bytes of an operand, so it enters
// the next product as it is, against w, 2^8 w, 2^16 w and 2^24 w modulo q. Each of those weights is
// 64 high + low, and the two multiplications that join a result's limbs also make the twist.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "backend/cuda/launch.cuh"
#include "schemes/mlkem/parameters.hpp"

namespace tensorkem::cuda::ntt {

using mlkem::centred;
using mlkem::kQ;
using mlkem::reverse_bits;
using mlkem::zeta_power;

// Lane 4g + t holds coefficient 128h + 4(4g + t) + 2e + p: two runs of four.
struct Values {
  int at[2][4];  // [p][2h + e]
};

// A byte of each coefficient, as the forward transform takes them. Lane 4g + t holds column b = g
// of the rows from 4t on.
struct Bytes {
  uint32_t at[2];  // [p]
};

// ---- The bounds ----

inline constexpr int kLimb = 64;
inline constexpr int kLargestWeight = kQ / 2;

// Of a sum of weighted bytes; and of its limbs, joined by twisting factors.
constexpr int64_t largest_sum(int bytes) { return int64_t{bytes} * 255 * kLargestWeight; }
constexpr int64_t largest_twisted(int bytes) {
  return largest_sum(bytes) * (kLimb / 2 + (kLargestWeight + kLimb / 2) / kLimb);
}

// Keeps a twisted value above zero, so that its bytes are unsigned.
inline constexpr int kTwistBias = kQ << 18;
static_assert(largest_twisted(32) <= kTwistBias && largest_twisted(32) + kTwistBias <= INT32_MAX);

// No transform gives more than this in size, with an addend of up to 2q.
inline constexpr int kLargestValue = 1 << 25;
static_assert(largest_sum(64) + int64_t{2} * kQ <= kLargestValue);

// ---- The constants ----

// Row r of the transform holds the residue modulo x^16 - zeta^(8 * row_exponent(r)).
constexpr int row_exponent(int r) { return 2 * reverse_bits(r, 4) + 1; }

// The low or the high limbs of `weight(0)` to `weight(3)`, as signed bytes.
template <class Weight>
constexpr uint32_t limbs(int high, const Weight& weight) {
  uint32_t word = 0;
  for (int y = 0; y < 4; ++y) {
    const int shifted = centred(weight(y)) + kLimb / 2;
    const int limb = high != 0 ? shifted >> 6 : (shifted & (kLimb - 1)) - kLimb / 2;
    word |= uint32_t{static_cast<uint8_t>(limb)} << 8 * y;
  }
  return word;
}

// What multiplies a 32-bit value by zeta^exponent.
constexpr uint32_t limbs_for_word(int high, int exponent) {
  const int64_t weight = zeta_power(exponent);
  return limbs(high, [&](int y) { return weight * (1 << 8 * y); });
}

using Twist = std::array<int, 2>;  // For the low limb and the high one.

constexpr Twist twist_by(int64_t factor) { return {centred(factor), centred(kLimb * factor)}; }

// One lane's part of the constants of each direction.
struct alignas(16) Forward {
  uint32_t first[2][4];  // By limb. The last two of each weigh an input's high byte.
  Twist twists[4];
  uint32_t second[2][2];  // By limb.
  int gamma[4];           // Of Algorithm 11, for the pair of coefficients at [2h + e].

  static constexpr Forward of_lane(int g, int t) {
    Forward c{};
    for (int i = 0; i < 4; ++i) {
      for (int high = 0; high < 2; ++high) {
        c.first[high][i] = limbs(high, [&](int y) {
          return zeta_power(8 * row_exponent(g + 8 * (i % 2)) * (4 * t + y)) * (i < 2 ? 1 : 256);
        });
      }
      const int row = g + 8 * (i / 2);
      const int column = 2 * t + i % 2;
      c.twists[i] = twist_by(zeta_power(row_exponent(row) * column));
      c.second[i / 2][i % 2] = limbs_for_word(i / 2, 32 * reverse_bits(g, 3) * column);
      c.gamma[i] = zeta_power(2 * reverse_bits(8 * row + column, 7) + 1);
    }
    return c;
  }
};

struct alignas(16) Inverse {
  uint32_t first[4];  // Rows 0 to 7 have the low limbs, and the others the high ones.
  Twist twists[4];
  uint32_t second[2][2][4];  // By limb, and by half of the transform's rows.

  static constexpr Inverse of_lane(int g, int t) {
    constexpr int64_t kOneOver128 = 3303;
    Inverse c{};
    for (int i = 0; i < 4; ++i) {
      const int k = 2 * t + i / 2;
      c.first[i] = limbs_for_word(i % 2, -32 * reverse_bits(k, 3) * g);
      c.twists[i] =
          twist_by(kOneOver128 * zeta_power(-row_exponent(8 * (i / 2) + 2 * t + i % 2) * g));
      for (int j = 0; j < 4; ++j) {
        c.second[j / 2][j % 2][i] =
            limbs_for_word(j / 2, -8 * row_exponent(8 * (j % 2) + k) * (g + 8 * (i % 2)));
      }
    }
    return c;
  }
};

// The constants of all lanes, interleaved so that a warp reads adjacent pieces.
template <class Direction>
class ConstantTable {
  static constexpr int kPieces = sizeof(Direction) / sizeof(uint4);
  using Pieces = std::array<uint4, kPieces>;

 public:
  constexpr ConstantTable() {
    for (int lane = 0; lane < kWarp; ++lane) {
      const auto own = std::bit_cast<Pieces>(Direction::of_lane(lane / 4, lane % 4));
      for (int i = 0; i < kPieces; ++i) pieces_[i][lane] = own[i];
    }
  }

  // Reads them anew on each call, so that they need no registers between their uses.
  [[nodiscard]] TKEM_DEVICE Direction load() const {
    const int lane = lane_id_anew();
    Pieces own;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) own[i] = __ldg(&pieces_[i][lane]);
    Direction constants;
    memcpy(&constants, &own, sizeof own);
    return constants;
  }

 private:
  uint4 pieces_[kPieces][kWarp] = {};
};

static __device__ const ConstantTable<Forward> kForward;
static __device__ const ConstantTable<Inverse> kInverse;

// ---- The transforms ----

TKEM_DEVICE uint32_t twisted(int low, int high, const Twist& twist) {
  return low * twist[0] + (high * twist[1] + kTwistBias);
}

// Algorithm 9. `first(sums, limb, p)` makes the first product.
template <class First>
TKEM_DEVICE Values forward_after(const First& first, const Forward& c) {
  Values result;
#pragma unroll
  for (int p = 0; p < 2; ++p) {
    int y[2][4] = {};
    int z[2][4] = {};
    first(y[0], 0, p);
    first(y[1], 1, p);
    const auto x = [&](int i) { return twisted(y[0][i], y[1][i], c.twists[i]); };
    const uint32_t rows[4] = {x(0), x(2), x(1), x(3)};
    mma_16x8x32<uint8_t, int8_t>(z[0], rows, c.second[0]);
    mma_16x8x32<uint8_t, int8_t>(z[1], rows, c.second[1]);
#pragma unroll
    for (int i = 0; i < 4; ++i) result.at[p][i] = z[1][i] * kLimb + z[0][i];
  }
  return result;
}

// Of coefficients that are signed bytes,
TKEM_DEVICE Values forward(const Bytes& small, const Forward& c) {
  const auto first = [&](int(&sums)[4], int limb, int p) {
    mma_16x8x16(sums, {c.first[limb][0], c.first[limb][1]}, small.at[p]);
  };
  return forward_after(first, c);
}

// or two unsigned ones.
TKEM_DEVICE Values forward(const Bytes& low, const Bytes& high, const Forward& c) {
  const auto first = [&](int(&sums)[4], int limb, int p) {
    mma_16x8x32<int8_t, uint8_t>(sums, c.first[limb], {low.at[p], high.at[p]});
  };
  return forward_after(first, c);
}

// `addend` plus Algorithm 10, of values that are not negative.
TKEM_DEVICE Values inverse(const Values& f, Values addend) {
  const Inverse c = kInverse.load();
#pragma unroll
  for (int p = 0; p < 2; ++p) {
    int high[4] = {};
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      // Taken as B, a lane's values are transposed, and the second product undoes that.
      int w[4] = {};
      mma_16x8x32<int8_t, uint8_t>(
          w, c.first,
          {static_cast<uint32_t>(f.at[p][2 * h]), static_cast<uint32_t>(f.at[p][2 * h + 1])});
      const uint32_t x[2] = {twisted(w[0], w[2], c.twists[2 * h]),
                             twisted(w[1], w[3], c.twists[2 * h + 1])};
      mma_16x8x32<int8_t, uint8_t>(addend.at[p], c.second[0][h], x);
      mma_16x8x32<int8_t, uint8_t>(high, c.second[1][h], x);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) addend.at[p][i] += high[i] * kLimb;
  }
  return addend;
}

// `addend` plus signed bytes. A product with the identity moves them to the right lanes.
TKEM_DEVICE Values plus(Values addend, const Bytes& small) {
  const auto identity = [](int h) {
    const int row = lane_id() / 4 + 8 * h;
    return row / 4 == lane_id() % 4 ? 1U << 8 * (row % 4) : 0;
  };
#pragma unroll
  for (int p = 0; p < 2; ++p) mma_16x8x16(addend.at[p], {identity(0), identity(1)}, small.at[p]);
  return addend;
}

}  // namespace tensorkem::cuda::ntt
