// Arithmetic in ML-KEM's ring (FIPS 203, sections 4.2.1 and 4.3).
#pragma once

#include "primitives/bytes/cpu/packing.hpp"
#include "schemes/mlkem/cpu/transform.hpp"

namespace tensorkem::cpu::TKEM_ISA::mlkem_ring {

using namespace transform;
using mlkem::kQ;

static_assert(kZetas<kQ>[64] == mlkem::kZeta);

// SampleNTT: appends the candidates below q. The stream has room for a vector after its `bytes`.
// Stopping at a full entry would cost more in mispredicted branches than it saves.
TKEM_INLINE size_t accept(uint16_t* entry, size_t filled, uint8_t* stream, size_t bytes) {
  if (bytes % kPackedBytes<12> != 0) store(stream + bytes, ~U8{});  // Always rejected.
  // A group is read before any of it is kept, since a load may have to wait for a store's address.
  constexpr size_t kGroup = 7;
  for (size_t at = 0; at < bytes; at += kGroup * kPackedBytes<12>) {
    const size_t count = std::min(divide_up(bytes - at, kPackedBytes<12>), kGroup);
    U16 group[kGroup] = {};
    TKEM_UNROLL
    for (size_t i = 0; i < kGroup; ++i) {
      if (i < count) group[i] = read_fields<12>(stream + at + i * kPackedBytes<12>);
    }
    TKEM_UNROLL
    for (size_t i = 0; i < kGroup; ++i) {
      if (i < count)
        filled = std::min<size_t>(filled + keep_below(entry + filled, group[i], kQ), mlkem::kN);
    }
  }
  return filled;
}

// Algorithm 8. Calls `take(i, coefficients)` for each vector i.
template <int Eta, class Take>
TKEM_INLINE void sample_each(const uint8_t* bytes, Take take) {
  constexpr size_t kBytes = mlkem::noise_bytes(Eta);
  if constexpr (Eta == 2) {
    uint8_t plus_two[kBytes];  // In each nibble.
    for (size_t at = 0; at < kBytes; at += kVectorBytes) {
      const U32 bits = load<U32>(bytes + at);
      const U32 weights = bits - (bits >> 1 & 0x55555555);
      store(plus_two + at, (weights & 0x33333333) + 0x22222222 - (weights >> 2 & 0x33333333));
    }
    TKEM_UNROLL
    for (size_t i = 0; i < kVectors; ++i) {
      const U32 pairs = widen_bytes(plus_two + i * kLanes / 2);
      take(i, (as<U16>(pairs | pairs << 12) & 15) - 2);
    }
  } else {
    unpack_each<2 * Eta>(bytes, kBytes, [&](size_t i, U16 bits) { take(i, binomial(bits, Eta)); });
  }
}

// Equation 4.7, of any signed value, in the low D bits. Adding q to x adds 2^D to the result, so x
// needs no reduction.
template <int D>
TKEM_INLINE U16 compress(U16 x) {
  constexpr int kScale = ((1 << (16 + D)) + kQ / 2) / kQ;
  // The estimate is from 1.25 too small to 0.25 too large, so the remainder settles the rounding.
  U16 estimate = multiply_high_signed(x, splat(kScale));
  if constexpr (kScale > INT16_MAX) estimate += x;  // The factor was read as kScale - 2^16.
  return estimate - greater_signed((x << D) - estimate * splat(kQ), splat(kQ / 2));
}

// Equation 4.8, from [0, 2^D) to [0, q).
template <int D>
TKEM_INLINE U16 decompress(U16 y) {
  return (multiply_high(y << (16 - D), splat(2 * kQ)) + 1) >> 1;
}

}  // namespace tensorkem::cpu::TKEM_ISA::mlkem_ring
