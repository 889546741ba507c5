// The stages of NTRU. One warp does all the work of an item.
#include <bit>
#include <climits>

#include "schemes/ntru/gpu/polynomial.cuh"
#include "schemes/ntru/gpu/sort.cuh"
#include "schemes/ntru/stages.hpp"

namespace tensorkem {
namespace cuda::cyclic {

template <size_t Set>
struct SamplePairKernel {
  using R = Ring<Set>;
  static constexpr int kThreads = tuning::kPlain.threads;
  static constexpr int kDigits = R::kN - 1;
  static constexpr int kPerLane = std::bit_ceil(unsigned{kDigits}) / kWarp;
  ntru::SamplePair stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = warp_in_grid();
    if (item >= count) return;
    prefetch_row(stage.coins, item);
    const uint8_t* const coins = stage.coins[item];
    uint8_t* const pair = stage.pair[item];
    R::pack_ternary(pair, [&](int i) { return coins[i]; });
    if constexpr (R::kHrss) {
      R::pack_ternary(pair + R::kTernaryBytes, [&](int i) { return coins[kDigits + i]; });
    } else {
      shuffle(pair + R::kTernaryBytes, coins + kDigits);
    }
  }

  // The padding sorts last, since no digit is 3.
  TKEM_DEVICE static void shuffle(uint8_t* packed, const uint8_t* coins) {
    struct alignas(16) Digits {
      uint8_t at[kWarp * kPerLane];
    };
    __shared__ Digits all_digits[kThreads / kWarp];
    Digits& digits = all_digits[warp_in_block()];
    const Fields<ntru::kShuffleBits, kDigits> fields(coins);
    int keys[kPerLane];
#pragma unroll
    for (int r = 0; r < kPerLane; ++r) {
      const int i = kWarp * r + lane_id();
      const uint32_t digit = i < R::kWeight / 2 ? 1 : i < R::kWeight ? 2 : 0;
      keys[r] = i < kDigits ? static_cast<int>(fields[i] << 2 | digit) : INT_MAX;
    }
    sort_across_warp(keys);
#pragma unroll
    for (int r = 0; r < kPerLane; r += 4) {
      reinterpret_cast<uint32_t*>(digits.at)[(kPerLane * lane_id() + r) / 4] =
          join_halves(__byte_perm(keys[r], keys[r + 1], 0x40),
                      __byte_perm(keys[r + 2], keys[r + 3], 0x40)) &
          0x03030303;
    }
    __syncwarp();
    R::pack_ternary(packed, [&](int i) { return digits.at[i]; });
    wipe_shared(digits);
  }
};

template <size_t Set>
struct EncryptKernel {
  using R = Ring<Set>;
  static constexpr int kThreads = tuning::kFourBlocks.threads;
  static constexpr int kBlocks = tuning::kFourBlocks.blocks;
  ntru::Encrypt stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    with_item<Set, 2, kThreads>(count, [&](uint32_t item, auto& room, auto& operands) {
      int16_t* const c = room[0];
      int16_t* const small = room[1];
      prefetch_row(stage.h, item);
      R::unpack_ternary(small, stage.message[item]);
      R::unpack_sum_zero(c, stage.h[item]);
      R::multiply_small(c, c, small, operands);
      R::unpack_ternary(small, stage.message[item] + R::kTernaryBytes);
      R::lift(small);
      R::set(c, [&](int i) { return c[i] + small[i]; });
      R::pack(stage.ciphertext[item], c);
    });
  }
};

template <size_t Set>
struct DecryptKernel {
  using R = Ring<Set>;
  static constexpr int kThreads = tuning::kFourBlocks.threads;
  static constexpr int kBlocks = tuning::kFourBlocks.blocks;
  static constexpr int kN = R::kN;
  ntru::Decrypt stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    with_item<Set, 3, kThreads>(count, [&](uint32_t item, auto& room, auto& operands) {
      prefetch_row(stage.secret, item);
      prefetch_row(stage.ciphertext, item);
      const uint32_t faults = decrypt(stage.message[item], stage.secret[item],
                                      stage.ciphertext[item], room[0], room[1], room[2], operands);
      if (stage.status) return fail_if(faults, stage.status, item, TKEM_ITEM_INVALID_CIPHERTEXT);
      const uint32_t rejected = nonzero_mask(or_across_warp(faults));
      if (lane_id() == 0) *stage.rejected[item] = static_cast<uint8_t>(rejected);
    });
  }

  // Returns bits that are set, in some lane, if a check fails.
  TKEM_DEVICE static uint32_t decrypt(uint8_t* message, const uint8_t* secret,
                                      const uint8_t* ciphertext, int16_t* c, int16_t* m,
                                      int16_t* key, typename R::Operands& operands) {
    constexpr int kUsedBits = (kN - 1) * R::kLogQ - 8 * (R::kPackedBytes - 1);
    uint32_t faults = ciphertext[R::kPackedBytes - 1] >> kUsedBits;

    R::unpack_sum_zero(c, ciphertext);
    R::unpack_ternary(key, secret);
    R::multiply_small(m, c, key, operands);
    R::set(m, [&](int i) { return modulo_3(R::centred_q(m[i])); });
    R::unpack_ternary(key, secret + R::kTernaryBytes);
    R::multiply_digits(m, m, key, operands);
    R::modulo_phi(m, [](int value) { return centred_3(value); });
    R::pack_ternary(message + R::kTernaryBytes, [&](int i) { return m[i]; });
    if constexpr (!R::kHrss) {  // The weight is counted above the sum, which must be 0.
      faults |= sum_of<kN>([&](int i) { return (m[i] & 1) * 4096 + m[i]; }) ^ R::kWeight * 4096;
    }

    R::lift(m);
    R::set(c, [&](int i) { return c[i] - m[i]; });
    R::unpack(key, secret + 2 * R::kTernaryBytes);
    int16_t* const r = m;
    R::multiply(r, c, key, operands);
    R::modulo_phi(r, [&](int value) {
      const int centred = R::centred_q(value);
      faults |= ((centred + 1) | (1 - centred)) & INT_MIN;
      return centred;
    });
    R::pack_ternary(message, [&](int i) { return r[i]; });
    return faults;
  }
};

template <size_t Set>
struct DeriveKeysKernel {
  using R = Ring<Set>;
  using Operands = typename R::Operands;
  static constexpr int kThreads = tuning::kNarrow.threads;
  static constexpr int kN = R::kN;
  static constexpr uint32_t kHalf = ntru::inverse_modulo(2, kN);
  static constexpr uint32_t kThird = ntru::inverse_modulo(3, kN);
  ntru::DeriveKeys stage;
  uint32_t count;

  // An exponent p^k, by default p, for p = 2 and 3 at once. Modulo p, raising to it only moves
  // coefficients: number i comes from number i * step, where the step is 1 / p^k modulo n.
  struct Power {
    uint32_t step_2 = kHalf;
    uint32_t step_3 = kThird;

    TKEM_DEVICE Power operator*(Power other) const {
      return {step_2 * other.step_2 % kN, step_3 * other.step_3 % kN};
    }
    [[nodiscard]] TKEM_DEVICE int coefficient(const int16_t* base, int i) const {
      return from_residues(base[i * step_2 % kN], base[i * step_3 % kN]);
    }
  };

  TKEM_DEVICE void operator()() const {
    with_item<Set, 6, kThreads>(count, [&](uint32_t item, auto& room, auto& operands) {
      derive(item, room[0], room[1], room[2], room[3], room[4], room[5], operands);
    });
  }

  TKEM_DEVICE void derive(uint32_t item, int16_t* f, int16_t* g, int16_t* fg, int16_t* v,
                          int16_t* t, int16_t* u, Operands& operands) const {
    uint8_t* const secret = stage.secret[item];
    R::unpack_ternary(f, stage.pair[item]);
    R::unpack_ternary(t, stage.pair[item] + R::kTernaryBytes);
    if constexpr (R::kHrss) {
      correlate_positively(f);
      correlate_positively(t);
    }
    R::set(g, [&](int i) { return 3 * (R::kHrss ? t[i == 0 ? kN - 1 : i - 1] - t[i] : t[i]); });

    // v = 1 / (f g) modulo 2, and 1 / f modulo 3.
    R::multiply_small(fg, f, g, operands);
    R::set(t, [&](int i) { return from_residues(fg[i] & 1, f[i]); });
    invert(v, t, u, operands);
    R::pack_ternary(secret, [&](int i) { return f[i]; });
    R::pack_ternary(secret + R::kTernaryBytes, [&](int i) { return v[i]; });

    // v = 1 / (f g) modulo q. Newton's steps double the right bits, so three need only bytes.
    R::set(v, [&](int i) { return v[i] & 1; });
#pragma unroll 1
    for (int step = 0; step < 3; ++step) {
      R::multiply_digits(t, fg, v, operands);
      R::multiply_digits(t, t, v, operands);
      R::set(v, [&](int i) { return static_cast<int8_t>(2 * v[i] - t[i]); });
    }
    R::multiply_small(t, fg, v, operands);
    R::multiply_small(t, t, v, operands);
    R::set(v, [&](int i) { return 2 * v[i] - t[i]; });

    R::multiply_small(t, v, g, operands);
    R::multiply_small(t, t, g, operands);
    R::pack(stage.h[item], t);
    R::multiply_small(t, v, f, operands);
    R::multiply_small(t, t, f, operands);
    R::modulo_phi(t, [](int value) { return value; });
    R::pack(secret + 2 * R::kTernaryBytes, t);
  }

  // Negates the even coefficients if neighbours correlate negatively.
  TKEM_DEVICE static void correlate_positively(int16_t* a) {
    const int sign =
        static_cast<int>(opaque(sum_of<kN - 1>([&](int i) { return a[i] * a[i + 1]; }) >> 31)) | 1;
    R::set(a, [&](int i) { return i % 2 == 0 ? sign * a[i] : a[i]; });
  }

  // b = 1 / a modulo (6, Phi), for a from 0 to 5: one chain of products gives the inverses modulo 2
  // and 3. It is Itoh and Tsujii's, and the same for every a. `moved` is room to work in.
  TKEM_DEVICE static void invert(int16_t* b, const int16_t* a, int16_t* moved, Operands& operands) {
    static_assert(kN * 5 * 5 <= INT16_MAX);
    const auto times_power = [&](const int16_t* factor, Power power) {  // b = factor * b^power
      R::set(moved, [&](int i) { return power.coefficient(b, i); });
      R::multiply_digits(b, factor, moved, operands);
      R::set(b, [&](int i) { return modulo_6(b[i]); });
    };
    R::set(b, [&](int i) { return a[i]; });
    Power power;  // p^k, while b is a^(1 + p + ... + p^(k - 1)).
#pragma unroll 1
    for (int bit = static_cast<int>(std::bit_width(unsigned{kN - 2})) - 2; bit >= 0; --bit) {
      times_power(b, power);
      power = power * power;
      if (((kN - 2) >> bit & 1) == 0) continue;
      times_power(a, Power{});
      power = power * Power{};
    }
    times_power(a, Power{});  // Now `moved` is the inverse times b, a constant: 1, -1 or 0.
    const int norm = b[0] - b[kN - 1];
    __syncwarp();
    R::set(b, [&](int i) { return modulo_6((moved[i] - moved[kN - 1]) * norm); });
  }
};

}  // namespace cuda::cyclic

using namespace cuda::cyclic;

template <>
void execute<Target::kCuda>(const ntru::SamplePair& stage, const Batch& batch) {
  launch_for_set<SamplePairKernel>(stage, batch);
}

template <>
void execute<Target::kCuda>(const ntru::DeriveKeys& stage, const Batch& batch) {
  launch_for_set<DeriveKeysKernel>(stage, batch);
}

template <>
void execute<Target::kCuda>(const ntru::Encrypt& stage, const Batch& batch) {
  launch_for_set<EncryptKernel>(stage, batch);
}

template <>
void execute<Target::kCuda>(const ntru::Decrypt& stage, const Batch& batch) {
  launch_for_set<DecryptKernel>(stage, batch);
}

}  // namespace tensorkem
