// The number-theoretic transform of FIPS 203, section 4.3, whose algorithm numbers these are. Q is
// its 3329, or 7681. Lanes hold signed values, and R = 2^16 is the Montgomery factor.
#pragma once

#include "backend/cpu/simd.hpp"
#include "schemes/mlkem/parameters.hpp"

namespace tensorkem::cpu::TKEM_ISA::transform {

using mlkem::kN;

inline constexpr size_t kVectors = kN / kLanes;
inline constexpr int64_t kR = 1 << 16;

constexpr int power(int64_t base, int exponent, int64_t modulus) {
  int64_t result = 1;
  for (; exponent != 0; exponent /= 2, base = base * base % modulus) {
    if (exponent % 2 != 0) result = result * base % modulus;
  }
  return static_cast<int>(result);
}

template <int Q>
inline constexpr uint16_t kInverse = power(Q, kR / 2 - 1, kR);  // Modulo R.
template <int Q>
inline constexpr int kInverseOf128 = Q - (Q - 1) / 128;
// Lanes have room for 8 multiples of 3329, and for 4 of 7681.
template <int Q>
inline constexpr bool kIsLarge = Q > 4096;

// Both forms keep the standard's order.
struct Polynomial {
  U16 at[kVectors];
};
struct Transformed {
  U16 at[kVectors];
};

// From any value to [0, q].
template <int Q>
TKEM_INLINE U16 reduce(U16 a) {
  constexpr int kShift = kIsLarge<Q> ? 11 : 10;
  constexpr int kReciprocal = ((kR << kShift) + Q / 2) / Q;
  return a - shift_right_signed(multiply_high_signed(a, splat(kReciprocal)), kShift) * splat(Q);
}

// A constant factor for each lane.
template <int Q>
struct alignas(U16) Factors {
  std::array<uint16_t, kLanes> times_r;
  std::array<uint16_t, kLanes> over_q;  // times_r / q modulo R

  constexpr void set(size_t lane, int64_t factor) {
    const int64_t lifted = (factor * kR % Q + Q + Q / 2) % Q - Q / 2;
    times_r[lane] = static_cast<uint16_t>(lifted);
    over_q[lane] = static_cast<uint16_t>(lifted * kInverse<Q>);
  }
};

// The result is within (1 + |a| / R) (q + 1) / 2.
template <int Q>
TKEM_INLINE U16 multiply(U16 a, const Factors<Q>& factors) {
  return multiply_high_signed(a, load(&factors.times_r)) -
         multiply_high_signed(a * load(&factors.over_q), splat(Q));
}

// zeta^BitRev7(i), where zeta is the least primitive 256th root of unity.
template <int Q>
inline constexpr auto kZetas = [] {
  int zeta = 2;
  while (power(zeta, 128, Q) != Q - 1) ++zeta;
  std::array<int, 128> zetas{};
  for (int i = 0; i < 128; ++i) zetas[i] = power(zeta, mlkem::reverse_bits(i, 7), Q);
  return zetas;
}();

// The factor of the butterfly that joins coefficient j to j + length (algorithms 9 and 10).
template <int Q>
constexpr int twiddle(size_t j, size_t length, bool inverse) {
  const size_t groups = kN / 2 / length;
  const size_t group = j / (2 * length);
  return kZetas<Q>[inverse ? 2 * groups - 1 - group : groups + group];
}

// The layers of length kLanes and more join whole vectors. Entry `groups + group` serves a group.
template <int Q, bool Inverse>
inline constexpr auto kOuterFactors = [] {
  std::array<Factors<Q>, kVectors> table{};
  for (size_t i = 1; i < kVectors; ++i) {
    const size_t groups = std::bit_floor(i);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      table[i].set(lane, twiddle<Q>((i - groups) * kN / groups, kN / 2 / groups, Inverse));
    }
  }
  return table;
}();

// The shorter layers work on two neighbouring vectors, zipped so that partners face each other.
// A zip rotates the bits of a coefficient's place, and so brings up the next shorter layer: first
// among blocks, then among the pairs of a block. One more zip of each kind restores the order.
inline constexpr size_t kBlockLayers = std::countr_zero(kBlocks);
inline constexpr size_t kInnerLayers = kBlockLayers + 2;

TKEM_INLINE void zip_blocks(U16& a, U16& b) {
  if constexpr (kBlocks > 1) {
    U64 wide[2] = {as<U64>(a), as<U64>(b)};
    zip<2, kLanes / 4>(wide[0], wide[1]);
    a = as<U16>(wide[0]);
    b = as<U16>(wide[1]);
  }
}

TKEM_INLINE void zip_pairs(U16& a, U16& b) {
  U32 wide[2] = {as<U32>(a), as<U32>(b)};
  zip<1, 4>(wide[0], wide[1]);
  a = as<U16>(wide[0]);
  b = as<U16>(wide[1]);
}

// The inverse of `zip` for runs of Unit lanes of type Vector.
template <class Vector, size_t Unit, size_t Span>
TKEM_INLINE void unzip(U16& a, U16& b) {
  constexpr size_t kCount = sizeof(Vector) / sizeof(Vector{}[0]);
  constexpr auto kSource = [](size_t lane) {
    const size_t place = lane % Span / Unit * 2 * Unit + lane % Unit;
    return place / Span * kCount + lane / Span * Span + place % Span;
  };
  using Source = decltype(kSource);
  const Vector first = shuffle(as<Vector>(a), as<Vector>(b), kSource);
  b = as<U16>(shuffle(as<Vector>(a), as<Vector>(b), [](size_t i) { return Source{}(i) + Unit; }));
  a = as<U16>(first);
}

TKEM_INLINE void unzip_blocks(U16& a, U16& b) {
  if constexpr (kBlocks > 1) unzip<U64, 2, kLanes / 4>(a, b);
}

// Floats, because x86 has the two-source shuffle for them alone.
TKEM_INLINE void unzip_pairs(U16& a, U16& b) {
  using F32 = float __attribute__((vector_size(kVectorBytes)));
  unzip<F32, 1, 4>(a, b);
}

// Found by sending the coefficients' places through the same zips.
template <int Q, bool Inverse>
inline constexpr auto kInnerFactors = [] {
  std::array<std::array<Factors<Q>, kVectors / 2>, kInnerLayers> table{};
  std::array<size_t, 2 * kLanes> places{};
  for (size_t i = 0; i < places.size(); ++i) places[i] = i;
  for (size_t layer = 0; layer < kInnerLayers; ++layer) {
    const auto before = places;
    const bool blocks = layer < kBlockLayers;
    for (size_t i = 0; i < places.size(); ++i) {
      places[i] =
          before[zip_source(i % kLanes, i / kLanes, blocks ? 8 : 2, blocks ? kLanes : 8, kLanes)];
    }
    for (size_t i = 0; i < kN / 2; ++i) {
      const size_t j = i / kLanes * 2 * kLanes + places[i % kLanes];
      table[layer][i / kLanes].set(i % kLanes, twiddle<Q>(j, kLanes / 2 >> layer, Inverse));
    }
  }
  return table;
}();

template <int Q>
TKEM_INLINE void butterfly(U16& a, U16& b, const Factors<Q>& zeta, size_t length) {
  if (kIsLarge<Q> && length == 16) a = reduce<Q>(a);
  const U16 product = multiply(b, zeta);
  b = a - product;
  a += product;
}

// Sums double in each layer, so they are reduced in every third, or every second.
template <int Q>
TKEM_INLINE void inverse_butterfly(U16& a, U16& b, const Factors<Q>& zeta, size_t length) {
  const U16 sum = a + b;
  b = multiply(b - a, zeta);
  const bool full = length == 64 || (kIsLarge<Q> ? length == 4 || length == 16 : length == 8);
  a = full ? reduce<Q>(sum) : sum;
}

// Eight vectors stay in registers through all the layers among them.
inline constexpr size_t kHeld = 8;

// Four butterflies leave the multipliers waiting on each other's results. So where eight vectors
// are a whole polynomial, two or three of `count` polynomials go through the layers together.
constexpr size_t ways_for(size_t count) {
  return kVectors > kHeld || count == 1 ? 1 : count == 3 ? 3 : 2;
}

// Algorithm 9 of Count polynomials, from within 2^12 to within 19,000, or 27,100 for the larger q.
template <int Q, size_t Count = 1>
[[gnu::noinline]] void ntt(Transformed* f_hat, const Polynomial* f) {
  constexpr size_t kWays = ways_for(Count);
  constexpr size_t kAtOnce = kWays * kHeld;
  const U16* from = f->at;
  TKEM_UNROLL
  for (size_t step = kVectors / 2; step >= kHeld; step /= 2, from = f_hat->at) {
    TKEM_UNROLL
    for (size_t pair = 0; pair < kVectors / 2; ++pair) {
      const size_t i = 2 * pair - pair % step;
      U16 a = from[i];
      U16 b = from[i + step];
      butterfly(a, b, kOuterFactors<Q, false>[(kVectors + i) / (2 * step)], kLanes * step);
      f_hat->at[i] = a;
      f_hat->at[i + step] = b;
    }
  }
  for (size_t first = 0; first < kVectors; first += kHeld) {
    U16 v[kAtOnce];
    TKEM_UNROLL
    for (size_t i = 0; i < kAtOnce; ++i)
      v[i] = i < kHeld ? from[first + i] : f[i / kHeld].at[i % kHeld];
    TKEM_UNROLL
    for (int level = 2; level >= 0; --level) {
      TKEM_UNROLL
      for (size_t i = 0; i < kAtOnce; ++i) {
        if ((i >> level & 1) != 0) continue;
        butterfly(v[i], v[i + (1 << level)],
                  kOuterFactors<Q, false>[(kVectors + first + i % kHeld) >> (level + 1)],
                  kLanes << level);
      }
    }
    TKEM_UNROLL
    for (size_t layer = 0; layer < kInnerLayers; ++layer) {
      TKEM_UNROLL
      for (size_t i = 0; i < kAtOnce; i += 2) {
        layer < kBlockLayers ? zip_blocks(v[i], v[i + 1]) : zip_pairs(v[i], v[i + 1]);
        butterfly(v[i], v[i + 1], kInnerFactors<Q, false>[layer][(first + i % kHeld) / 2],
                  kLanes / 2 >> layer);
      }
    }
    TKEM_UNROLL
    for (size_t i = 0; i < kAtOnce; i += 2) {
      zip_pairs(v[i], v[i + 1]);
      zip_blocks(v[i], v[i + 1]);
      f_hat[i / kHeld].at[first + i % kHeld] = v[i];
      f_hat[i / kHeld].at[first + i % kHeld + 1] = v[i + 1];
    }
  }
  if constexpr (Count > kWays) ntt<Q, Count - kWays>(f_hat + kWays, f + kWays);
}

// Algorithm 10 without its division by 128, from within q to within 2q.
template <int Q, size_t Count = 1>
[[gnu::noinline]] void inverse_ntt(Polynomial* f, const Transformed* f_hat) {
  constexpr size_t kWays = ways_for(Count);
  constexpr size_t kAtOnce = kWays * kHeld;
  for (size_t first = 0; first < kVectors; first += kHeld) {
    U16 v[kAtOnce];
    TKEM_UNROLL
    for (size_t i = 0; i < kAtOnce; i += 2) {
      v[i] = f_hat[i / kHeld].at[first + i % kHeld];
      v[i + 1] = f_hat[i / kHeld].at[first + i % kHeld + 1];
      unzip_blocks(v[i], v[i + 1]);
      unzip_pairs(v[i], v[i + 1]);
    }
    TKEM_UNROLL
    for (size_t done = 0; done < kInnerLayers; ++done) {
      const size_t layer = kInnerLayers - 1 - done;
      TKEM_UNROLL
      for (size_t i = 0; i < kAtOnce; i += 2) {
        inverse_butterfly(v[i], v[i + 1], kInnerFactors<Q, true>[layer][(first + i % kHeld) / 2],
                          2 << done);
        layer < kBlockLayers ? unzip_blocks(v[i], v[i + 1]) : unzip_pairs(v[i], v[i + 1]);
      }
    }
    TKEM_UNROLL
    for (int level = 0; level <= 2; ++level) {
      TKEM_UNROLL
      for (size_t i = 0; i < kAtOnce; ++i) {
        if ((i >> level & 1) != 0) continue;
        inverse_butterfly(v[i], v[i + (1 << level)],
                          kOuterFactors<Q, true>[(kVectors + first + i % kHeld) >> (level + 1)],
                          kLanes << level);
      }
    }
    TKEM_UNROLL
    for (size_t i = 0; i < kAtOnce; ++i) f[i / kHeld].at[first + i % kHeld] = v[i];
  }
  TKEM_UNROLL
  for (size_t step = kHeld; step < kVectors; step *= 2) {
    TKEM_UNROLL
    for (size_t pair = 0; pair < kVectors / 2; ++pair) {
      const size_t i = 2 * pair - pair % step;
      inverse_butterfly(f->at[i], f->at[i + step],
                        kOuterFactors<Q, true>[(kVectors + i) / (2 * step)], kLanes * step);
    }
  }
  if constexpr (Count > kWays) inverse_ntt<Q, Count - kWays>(f + kWays, f_hat + kWays);
}

// One side of algorithm 12, laid out so that each coefficient of a product is one pair product:
// (a0, a1) times (b0, gamma b1) is the even one, and times (b1, b0) the odd one.
struct Multiplier {
  U16 even[kVectors];
  U16 odd[kVectors];
};

// Makes the multiplier of Scale * b, within 0.71q, from any result of `ntt`.
template <int Q, int Scale>
[[gnu::noinline]] void prepare(Multiplier& multiplier, const Transformed& b) {
  static constexpr auto kFactors = [] {
    std::array<Factors<Q>, kVectors + 1> table{};  // The last has no gammas.
    for (size_t i = 0; i < kN + kLanes; ++i) {
      const int gamma = i % 2 == 0 || i >= kN ? 1 : kZetas<Q>[64 + i / 4] * (i % 4 == 1 ? 1 : -1);
      table[i / kLanes].set(i % kLanes, int64_t{gamma} * Scale * kR % Q);
    }
    return table;
  }();
  for (size_t i = 0; i < kVectors; ++i) {
    multiplier.even[i] = multiply(b.at[i], kFactors[i]);
    multiplier.odd[i] = multiply(swap_neighbours(b.at[i]), kFactors[kVectors]);
  }
}

// The sum of up to four a[j] * b[j]. Each a[j] points to 256 coefficients. If they are below 2^12,
// the sum is within q; if they are results of `ntt`, it still fits a lane.
template <int Q, size_t K>
[[gnu::noinline]] void dot(Transformed& sum, const std::array<const void*, K>& a,
                           const Multiplier (&b)[K]) {
  for (size_t i = 0; i < kVectors; ++i) {
    U32 even{};
    U32 odd{};
    TKEM_UNROLL
    for (size_t j = 0; j < K; ++j) {
      const U16 pairs = load(static_cast<const uint8_t*>(a[j]) + i * kVectorBytes);
      even = add_pair_products(even, pairs, b[j].even[i]);
      odd = add_pair_products(odd, pairs, b[j].odd[i]);
    }
    // Montgomery's reduction, which cancels the R in the multiplier.
    sum.at[i] = upper_halves(even, odd) -
                multiply_high_signed(lower_halves(even, odd) * kInverse<Q>, splat(Q));
  }
}

}  // namespace tensorkem::cpu::TKEM_ISA::transform
