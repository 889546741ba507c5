// NTRU's polynomials, as rows of 16-bit values in a warp's shared memory. All lanes call each
// function together, and it ends with their writes visible to each other. No branch or address
// depends on a coefficient.
#pragma once

#include "core/sets.hpp"
#include "primitives/products/gpu/fixed.cuh"
#include "schemes/ntru/parameters.hpp"

namespace tensorkem::cuda::cyclic {

// Takes a value from -2^14 to 2^15; gives 0, 1 or 2.
TKEM_DEVICE int modulo_3(int value) {
  const auto positive = static_cast<uint32_t>(value + 3 * 5462);
  return static_cast<int>(positive - 3 * (positive * 43691 >> 17));
}

TKEM_DEVICE int centred_3(int value) { return modulo_3(value + 1) - 1; }

// Takes a value from -2^14 to 2^15; gives 0 to 5.
TKEM_DEVICE int modulo_6(int value) {
  const auto positive = static_cast<uint32_t>(value + 6 * 2731);
  return static_cast<int>(positive - 6 * (positive * 43691 >> 18));
}

// The number from 0 to 5 that equals one small value modulo 2, and the other modulo 3.
TKEM_DEVICE int from_residues(int of_2, int of_3) { return modulo_6(3 * of_2 + 4 * of_3); }

// A stream of `Count` fields that starts anywhere. Nothing past its end is read.
template <int Bits, int Count>
class Fields {
 public:
  TKEM_DEVICE explicit Fields(const uint8_t* stream)
      : offset_(reinterpret_cast<uintptr_t>(stream) % 4), start_(stream - offset_) {
    const uint32_t end = offset_ + kBytes;
#pragma unroll
    for (uint32_t i = 0; i < 3; ++i) {
      if (i < end % 4) last_word_ |= uint32_t{start_[end / 4 * 4 + i]} << 8 * i;
    }
  }

  TKEM_DEVICE uint32_t operator[](int i) const {
    const uint32_t bit = 8 * offset_ + Bits * i;
    return __funnelshift_r(word(bit / 32), word(bit / 32 + 1), bit) & low_bits(Bits);
  }

 private:
  static constexpr uint32_t kBytes = divide_up(size_t{Bits} * Count, 8);

  [[nodiscard]] TKEM_DEVICE uint32_t word(uint32_t i) const {
    return i < (offset_ + kBytes) / 4 ? reinterpret_cast<const uint32_t*>(start_)[i] : last_word_;
  }

  uint32_t offset_;
  const uint8_t* start_;
  uint32_t last_word_ = 0;  // The bytes after the whole words.
};

// Calls `body(i)` for each i below Count.
template <int Count, class Body>
TKEM_DEVICE void for_each(const Body& body) {
#pragma unroll 8
  for (int first = 0; first < Count; first += kWarp) {
    if (first + lane_id() < Count) body(first + lane_id());
  }
  __syncwarp();
}

template <int Count, class Term>
TKEM_DEVICE int sum_of(const Term& term) {
  int sum = 0;
  for_each<Count>([&](int i) { sum += term(i); });
  return sum_across_warp(sum);
}

template <size_t Set>
class Ring {
 public:
  static constexpr int kN = ntru::kSets[Set].n;
  static constexpr int kLogQ = ntru::kSets[Set].log_q;
  static constexpr int kQ = 1 << kLogQ;
  static constexpr bool kHrss = ntru::kSets[Set].hrss;
  static constexpr int kWeight = ntru::kSets[Set].weight();
  static constexpr auto kTernaryBytes = static_cast<int>(ntru::kSets[Set].ternary_bytes());
  static constexpr auto kPackedBytes = static_cast<int>(ntru::kSets[Set].packed_bytes());

  using Polynomial = int16_t[round_up(kN, kWarp)];

 private:
  static constexpr int kTiles = hankel::tiles_for(kN);
  static constexpr int kSteps = hankel::steps_for(kN);

 public:
  struct alignas(16) Operands {
    uint8_t limbs[2][kTiles * hankel::kTile + kSteps * hankel::kStep];
    uint8_t vector[hankel::vector_row_bytes(kSteps)];
  };

  TKEM_DEVICE static int centred_q(int value) { return ((value + kQ / 2) & (kQ - 1)) - kQ / 2; }

  // a[i] = value(i), which may read other coefficients only of other polynomials.
  template <class Value>
  TKEM_DEVICE static void set(int16_t* a, const Value& value) {
    for_each<kN>([&](int i) { a[i] = static_cast<int16_t>(value(i)); });
  }

  // a[i] = finish(coefficient i of a modulo Phi)
  template <class Finish>
  TKEM_DEVICE static void modulo_phi(int16_t* a, const Finish& finish) {
    const int last = a[kN - 1];
    __syncwarp();
    set(a, [&](int i) { return finish(a[i] - last); });
  }

  // ---- Encoding. The last coefficient is not stored, and is read as 0. ----

  // Gives digits 0, 1 and 2 through `digit_to_value`.
  template <class Map>
  TKEM_DEVICE static void unpack_ternary(int16_t* a, const uint8_t* bytes,
                                         const Map& digit_to_value) {
    for_each<kTernaryBytes + 1>([&](int j) {
      uint32_t rest = j < kTernaryBytes ? bytes[j] : 0;
#pragma unroll
      for (int i = 5 * j; i < 5 * j + 5; ++i) {
        const uint32_t third = rest * 171 >> 9;  // Exact for a byte.
        if (i < kN)
          a[i] = static_cast<int16_t>(
              i < kN - 1 ? digit_to_value(static_cast<int>(rest - 3 * third)) : 0);
        rest = third;
      }
    });
  }

  TKEM_DEVICE static void unpack_ternary(int16_t* a, const uint8_t* bytes) {
    unpack_ternary(a, bytes, [](int digit) { return digit - 3 * (digit >> 1); });
  }

  // Packs `value(i)` modulo 3.
  template <class Value>
  TKEM_DEVICE static void pack_ternary(uint8_t* bytes, const Value& value) {
    for_each<kTernaryBytes>([&](int j) {
      int byte = 0;
#pragma unroll
      for (int k = 4; k >= 0; --k)
        byte = 3 * byte + (5 * j + k < kN - 1 ? modulo_3(value(5 * j + k)) : 0);
      bytes[j] = static_cast<uint8_t>(byte);
    });
  }

  TKEM_DEVICE static void unpack(int16_t* a, const uint8_t* bytes) {
    const Fields<kLogQ, kN - 1> fields(bytes);
    set(a, [&](int i) { return i < kN - 1 ? fields[i] : 0; });
  }

  TKEM_DEVICE static void unpack_sum_zero(int16_t* a, const uint8_t* bytes) {
    const Fields<kLogQ, kN - 1> fields(bytes);
    const int sum = sum_of<kN - 1>([&](int i) { return a[i] = static_cast<int16_t>(fields[i]); });
    if (lane_id() == 0) a[kN - 1] = static_cast<int16_t>(-sum);
    __syncwarp();
  }

  TKEM_DEVICE static void pack(uint8_t* bytes, const int16_t* a) {
    for_each<kPackedBytes>([&](int j) {
      const uint32_t i = 8U * j / kLogQ;
      const uint32_t two = (a[i] & (kQ - 1)) | (i + 1 < kN - 1 ? a[i + 1] & (kQ - 1) : 0) << kLogQ;
      bytes[j] = static_cast<uint8_t>(two >> 8U * j % kLogQ);
    });
  }

  // ---- Products modulo x^n - 1 and 2^16, on tensor cores ----

  // a is from 0 to 255 and b fits a signed byte, or else only the product's low byte is right.
  // The product may replace either.
  TKEM_DEVICE static void multiply_digits(int16_t* product, const int16_t* a, const int16_t* b,
                                          Operands& operands) {
    limb_product<1>(product, a, b, operands, 0);
  }

  // b fits a signed byte. The product may replace either.
  TKEM_DEVICE static void multiply_small(int16_t* product, const int16_t* a, const int16_t* b,
                                         Operands& operands) {
    limb_product<2>(product, a, b, operands, 0);
  }

  // b is not negative. The product is neither of the factors.
  TKEM_DEVICE static void multiply(int16_t* product, const int16_t* a, const int16_t* b,
                                   Operands& operands) {
    limb_product<2>(product, a, b, operands, 0);
    limb_product<1>(product, a, b, operands, 1);
  }

  // The short polynomial that equals a ternary m modulo (3, Phi), and in HRSS is a multiple of
  // x - 1. There it is (x - 1) t, where t is the running sum of -(m less a multiple of Phi).
  TKEM_DEVICE static void lift(int16_t* m) {
    if constexpr (kHrss) {
      constexpr int kRun = (kN + kWarp - 1) / kWarp;  // A lane's adjacent coefficients.
      const int first = kRun * lane_id();
      const int end = min(first + kRun, kN);
      int own = 0;
      for (int i = first; i < end; ++i) own += m[i];
      int through = own;
#pragma unroll
      for (int step = 1; step < kWarp; step *= 2) {
        const int earlier = __shfl_sync(kAllLanes, through, lane_id() - step);
        through += lane_id() >= step ? earlier : 0;
      }
      const int of_phi = modulo_3(__shfl_sync(kAllLanes, through, kWarp - 1) * (kN % 3));
      int t = first * of_phi - (through - own);
      for (int i = first; i < end; ++i) {
        const int before = centred_3(t);
        t += of_phi - m[i];
        m[i] = static_cast<int16_t>(before - centred_3(t));
      }
      __syncwarp();
    }
  }

 private:
  // The low or the high signed byte of each coefficient, between zeros. A lane moves four at once.
  TKEM_DEVICE static void set_vector(Operands& operands, const int16_t* b, int limb) {
    for_each<sizeof operands.vector / 4>([&](int x) {
      const int i = x - hankel::kMargin / 4;
      const uint2 four = i >= 0 && i <= kN / 4 ? reinterpret_cast<const uint2*>(b)[i] : uint2{};
      const uint32_t carry = in_both_halves(128 * limb);
      const uint32_t bytes = __byte_perm(four.x + carry, four.y + carry, 0x6420 + 0x1111 * limb);
      reinterpret_cast<uint32_t*>(operands.vector)[x] =
          i == kN / 4 ? bytes & low_bits(8 * (kN % 4)) : bytes;
    });
  }

  // Multiplies `Limbs` limbs of a by b's low signed byte, and sets the product; or by its high
  // byte, and adds to it. The Hankel row is a, reversed, twice; it gives the product reversed.
  template <int Limbs>
  static TKEM_DEVICE_CALL void limb_product(int16_t* product, const int16_t* a, const int16_t* b,
                                            Operands& operands, int b_limb) {
    assume_shared(product, a, b, &operands);
    set_vector(operands, b, b_limb);
    for_each<kN>([&](int i) {
      const int value = a[i];
#pragma unroll
      for (int limb = 0; limb < Limbs; ++limb) {
        operands.limbs[limb][kN - 1 - i] = operands.limbs[limb][2 * kN - 1 - i] =
            static_cast<uint8_t>(value >> 8 * limb);
      }
    });
    int sums[Limbs][kTiles][4] = {};
    hankel::accumulate<kSteps>(
        sums, [&](int limb) { return operands.limbs[limb]; }, operands.vector);
#pragma unroll
    for (int j = 0; j < 4 * kTiles; ++j) {
      const int i = kN - 1 - hankel::output_at(j / 4, j % 2) - j / 2 % 2;
      uint32_t sum = sums[0][j / 4][j % 4];
      if constexpr (Limbs == 2) sum += 256U * sums[1][j / 4][j % 4];
      if (j / 4 < kTiles - 1 || i >= 0) {
        product[i] = static_cast<int16_t>(Limbs == 1 && b_limb == 1 ? product[i] + 256 * sum : sum);
      }
    }
    __syncwarp();
  }
};

// Calls `body(item, polynomials, operands)` for this warp's item, with room for some polynomials.
template <size_t Set, int Polynomials, int Threads, class Body>
TKEM_DEVICE void with_item(uint32_t count, const Body& body) {
  struct Workspace {
    typename Ring<Set>::Operands operands;
    typename Ring<Set>::Polynomial polynomials[Polynomials];
  };
  __shared__ Workspace workspaces[Threads / kWarp];
  Workspace& workspace = workspaces[warp_in_block()];
  const uint32_t item = warp_in_grid();
  if (item >= count) return;
  body(item, workspace.polynomials, workspace.operands);
  wipe_shared(workspace);
}

// Launches a warp for each item, with the kernel of the stage's set.
template <template <size_t> class Kernel, class Stage>
void launch_for_set(const Stage& stage, const Batch& batch) {
  with_set<ntru::kSets.size()>(stage.set, [&](auto set) {
    launch(Kernel<set>{stage, count_of(batch)}, kWarp * batch.count, batch);
  });
}

}  // namespace tensorkem::cuda::cyclic
