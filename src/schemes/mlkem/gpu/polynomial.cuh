// What a warp does to one of ML-KEM's polynomials, in the NTT's layout: sample, multiply, compress
// and encode. Nothing here branches on a coefficient.
#pragma once

#include "primitives/bytes/gpu/packing.cuh"
#include "schemes/mlkem/gpu/ntt.cuh"

namespace tensorkem::cuda::ntt {

// 16-bit integers: at [2h + e] the two coefficients of a degree-one residue.
using Pairs = std::array<uint32_t, 4>;

// A warp's room for one polynomial on its way out.
struct alignas(16) Staging {
  uint2 runs[64];
  uint8_t bytes[mlkem::kEncodedBytes];
};

template <class Value>
TKEM_DEVICE Values values_of(const Value& value) {
  return {{{value(0, 0), value(0, 1), value(0, 2), value(0, 3)},
           {value(1, 0), value(1, 1), value(1, 2), value(1, 3)}}};
}

// ---- Reductions ----

// Takes a value of at most kLargestValue in size; gives one of its class in (-q, 2q).
TKEM_DEVICE int reduce(int x) {
  constexpr int kReciprocal = (int64_t{1} << 32) / kQ;
  return x - __mulhi(x, kReciprocal) * kQ;
}

// The part of x / q after the point, in units of 2^-32, less under two of them.
TKEM_DEVICE uint32_t fraction(int x) {
  constexpr uint64_t kReciprocal = ~uint64_t{0} / kQ;
  constexpr auto kLow = static_cast<int>(kReciprocal);
  constexpr auto kHigh = static_cast<uint32_t>((kReciprocal - kLow) >> 32);
  return x * kHigh + __mulhi(x, kLow);
}

// The residue in [0, q).
TKEM_DEVICE uint32_t canonical(int x) { return __umulhi(fraction(x) + 2, kQ); }

// Equation (4.7), in the top bits. The exact fraction is at least 2^-Bits / 2q from a tie.
template <int Bits>
TKEM_DEVICE uint32_t compress(int x) {
  static_assert((1U << (31 - Bits)) / kQ >= 2);
  return fraction(x) + (1U << (31 - Bits));
}

// ---- Reading ----

// The two fields of `Bits` bits, in the low bits of a word, that a lane has in row 4t + y of Bytes.
template <int Bits>
TKEM_DEVICE uint32_t load_pair(const uint8_t* bytes, int y) {
  constexpr int kRowBytes = 2 * Bits;
  const int pair = 32 * (lane_id() % 4) + lane_id() / 4;
  if constexpr (Bits == 4) return (bytes + opaque(pair))[kRowBytes * y];
  const int odd = y % (1 + Bits % 2);  // A stream must start on a word.
  return load_bits<2 * Bits>(bytes + kRowBytes * (y - odd), 8 * odd + pair)[0];
}

// A lane's random bits for Algorithm 8, so that they can be loaded well before their use.
template <int Eta>
struct NoiseBits {
  uint32_t pairs[4];

  NoiseBits() = default;
  TKEM_DEVICE explicit NoiseBits(const uint8_t* bytes) {
#pragma unroll
    for (int y = 0; y < 4; ++y) pairs[y] = load_pair<2 * Eta>(bytes, y);
  }
};

// Algorithm 8.
template <int Eta>
TKEM_DEVICE Bytes sample_binomial(const NoiseBits<Eta>& noise) {
  const uint32_t(&pair)[4] = noise.pairs;
  if constexpr (Eta == 2) {
    const uint32_t bits =
        join_halves(__byte_perm(pair[0], pair[1], 0x40), __byte_perm(pair[2], pair[3], 0x40));
    const uint32_t weights = bits - (bits >> 1 & 0x55555555);
    const uint32_t plus_two = weights + 0x22222222 - 5 * (weights >> 2 & 0x33333333);
    // Each nibble picks one of the bytes -2 to 2.
    const uint32_t early = pick_bytes(0x0100FFFE, 2, plus_two);
    const uint32_t late = pick_bytes(0x0100FFFE, 2, plus_two >> 16);
    return {{__byte_perm(early, late, 0x6420), __byte_perm(early, late, 0x7531)}};
  } else {
    static_assert(Eta == 3);
    const uint32_t even = join_halves(pair[0], pair[2]);
    const uint32_t odd = join_halves(pair[1], pair[3]);
    const auto of_parity = [&](int p) {
      const uint32_t bits = __byte_perm(even >> 6 * p, odd >> 6 * p, 0x6240);
      const uint32_t weights =
          (bits & 0x09090909) + (bits >> 1 & 0x09090909) + (bits >> 2 & 0x09090909);
      return (weights + 0x80808080 - 9 * (weights >> 3 & 0x03030303)) ^ 0x80808080;
    };
    return {{of_parity(0), of_parity(1)}};
  }
}

// Algorithm 6, without the reduction modulo q.
TKEM_DEVICE Pairs decode(const uint8_t* bytes) {
  // A run of four starts in the first or the second half of a word.
  const auto* words = reinterpret_cast<const uint32_t*>(bytes) + 3 * lane_id() / 2;
  const auto pair = [&](int h, int e) {
    const uint32_t both =
        pick_bytes(words[48 * h], words[48 * h + 1], 0x210 + 0x111 * (3 * e + 2 * (lane_id() % 2)));
    return pick_bits(0xFFFF, both, both << 4) & in_both_halves(0xFFF);
  };
  return {pair(0, 0), pair(0, 1), pair(1, 0), pair(1, 1)};
}

// Not zero if one of this lane's coefficients is q or more.
TKEM_DEVICE uint32_t unreduced(const Pairs& f) {
  uint32_t carries = 0;
#pragma unroll
  for (const uint32_t pair : f) carries |= pair + in_both_halves(0x1000 - kQ);
  return carries & in_both_halves(0x1000);
}

// Equation (4.8) of a word's low bits, in the high half of the result.
template <int Bits>
TKEM_DEVICE uint32_t decompressed(uint32_t bits) {
  return (bits & low_bits(Bits)) * (kQ << (16 - Bits)) + (1 << 15);
}

// Algorithm 6 and equation (4.8).
template <int Bits>
TKEM_DEVICE Values decompress(const uint8_t* bytes) {
  const uint32_t runs[2] = {load_bits<4 * Bits>(bytes, lane_id())[0],
                            load_bits<4 * Bits>(bytes + 16 * Bits, lane_id())[0]};
  return values_of([&](int p, int i) {
    return static_cast<int>(decompressed<Bits>(runs[i / 2] >> Bits * (2 * (i % 2) + p)) >> 16);
  });
}

// The same, as the forward transform takes it.
template <int Bits>
struct Decompressed {
  Bytes low;
  Bytes high;

  Decompressed() = default;
  TKEM_DEVICE explicit Decompressed(const uint8_t* bytes) {
    const uint32_t pairs[4] = {load_pair<Bits>(bytes, 0), load_pair<Bits>(bytes, 1),
                               load_pair<Bits>(bytes, 2), load_pair<Bits>(bytes, 3)};
#pragma unroll
    for (int p = 0; p < 2; ++p) {
      const auto value = [&](int y) { return decompressed<Bits>(pairs[y] >> Bits * p); };
      const uint32_t early = __byte_perm(value(0), value(1), 0x7362);
      const uint32_t late = __byte_perm(value(2), value(3), 0x7362);
      low.at[p] = join_halves(early, late);
      high.at[p] = __byte_perm(early, late, 0x7632);
    }
  }
};

// ---- Products ----

// A polynomial in the NTT domain, ready for Algorithm 12: for each residue y0 + y1 X, the factors
// (y0, gamma y1) of the product's first coefficient and (y1, y0) of its second, split into bytes.
struct Multiplier {
  static_assert(2 * kQ <= INT16_MAX && 2 * kQ * kLargestWeight <= kLargestValue);
  uint32_t at[2][4];

  Multiplier() = default;
  TKEM_DEVICE Multiplier(const Values& y, const Forward& c) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int y0 = reduce(y.at[0][i]);
      const int y1 = reduce(y.at[1][i]);
      at[0][i] = __byte_perm(y0, reduce(y1 * c.gamma[i]), 0x5140);
      at[1][i] = __byte_perm(y1, y0, 0x5140);
    }
  }
};

// A sum of up to four products in the NTT domain. It starts at a multiple of q that keeps it above
// zero.
class Sum {
 public:
  TKEM_DEVICE void add_product(const Pairs& a, const Multiplier& y) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      low_[j] = dot_low_bytes(a[j % 4], y.at[j / 4][j % 4], low_[j]);
      high_[j] = dot_high_bytes(a[j % 4], y.at[j / 4][j % 4], high_[j]);
    }
  }

  [[nodiscard]] TKEM_DEVICE Values values() const {
    return values_of([&](int p, int i) { return high_[4 * p + i] * 256 + low_[4 * p + i]; });
  }

 private:
  static constexpr int kStart = 8 * 4095 * 2 * kQ;
  static_assert(int64_t{2} * kStart + kLargestValue <= INT32_MAX);
  int low_[8] = {kStart, kStart, kStart, kStart, kStart, kStart, kStart, kStart};
  int high_[8] = {};
};

// ---- Writing ----

// Algorithm 5, where `pair(i)` has the two fields at [2h + e] and no other bits.
template <int Bits, class Pair>
TKEM_DEVICE void encode_pairs(Writer& writer, Staging& staging, const Pair& pair) {
  staging.runs[lane_id()] = {pair(0), pair(1)};
  staging.runs[kWarp + lane_id()] = {pair(2), pair(3)};
  __syncwarp();
  const uint4 four = reinterpret_cast<const uint4*>(staging.runs)[lane_id()];
  store_pairs<Bits>(staging.bytes, lane_id(), {four.x, four.y, four.z, four.w});
  writer.append<32 * Bits>(staging.bytes);
}

TKEM_DEVICE void encode(Writer& writer, Staging& staging, const Values& f) {
  encode_pairs<12>(writer, staging,
                   [&](int i) { return canonical(f.at[0][i]) + (canonical(f.at[1][i]) << 12); });
}

template <int Bits>
TKEM_DEVICE void encode_compressed(Writer& writer, Staging& staging, const Values& f) {
  encode_pairs<Bits>(writer, staging, [&](int i) {
    const uint32_t second = compress<Bits>(f.at[1][i]) >> (32 - Bits);
    return __funnelshift_l(compress<Bits>(f.at[0][i]), second, Bits);
  });
}

}  // namespace tensorkem::cuda::ntt
