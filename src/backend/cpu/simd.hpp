// The vectors of one instruction set, and the operations that C++ operators do not reach.
//
// Lanes are unsigned, so that they wrap; an operation that reads them as signed says so. A vector
// is a row of 16-byte blocks, and shuffles that stay inside blocks are the cheap ones everywhere.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/portable.hpp"

// Defining TKEM_PLAIN_VECTOR_BYTES gives vectors of that size without any intrinsic, which checks
// the logic of a width that the machine lacks.
#if defined(TKEM_PLAIN_VECTOR_BYTES)
#define TKEM_VECTOR_BYTES TKEM_PLAIN_VECTOR_BYTES
#elif defined(__AVX512VBMI2__)
#define TKEM_VECTOR_BYTES 64
#define TKEM_AVX512
#define TKEM_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define TKEM_VECTOR_BYTES 32
#define TKEM_AVX2
#define TKEM_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define TKEM_VECTOR_BYTES 16
#define TKEM_X86(name) _mm_##name
#else
#define TKEM_VECTOR_BYTES 16
#endif

#if defined(TKEM_AVX2) || defined(TKEM_AVX512)
// GCC 12 warns of the undefined values inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(TKEM_X86)
#include <emmintrin.h>
#elif defined(TKEM_NEON)
#include <arm_neon.h>
#endif

namespace tensorkem::cpu::TKEM_ISA {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kVectorBytes = TKEM_VECTOR_BYTES;
inline constexpr size_t kBlockBytes = 16;
inline constexpr size_t kBlocks = kVectorBytes / kBlockBytes;
inline constexpr size_t kLanes = kVectorBytes / 2;  // Of 16 bits, the size of a coefficient.

using U8 = uint8_t __attribute__((vector_size(kVectorBytes)));
using U16 = uint16_t __attribute__((vector_size(kVectorBytes)));
using I16 = int16_t __attribute__((vector_size(kVectorBytes)));
using U32 = uint32_t __attribute__((vector_size(kVectorBytes)));
using I32 = int32_t __attribute__((vector_size(kVectorBytes)));
using U64 = uint64_t __attribute__((vector_size(kVectorBytes)));
using Native = long long __attribute__((vector_size(kVectorBytes)));  // What x86 intrinsics take.

// The same bits as another type.
template <class To, class From>
TKEM_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

// Loads and stores take any alignment.
template <class Value = U16>
TKEM_INLINE Value load(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Value>
TKEM_INLINE void store(void* to, Value value) {
  std::memcpy(to, &value, sizeof value);
}

TKEM_INLINE U16 splat(int value) { return U16{} + static_cast<uint16_t>(value); }

// Makes the compiler hold a vector in a register here, not reload it or rearrange the sums around
// it.
template <class Vector>
TKEM_INLINE Vector in_register(Vector vector) {
#ifdef TKEM_X86
  asm("" : "+v"(vector));
#endif
  return vector;
}

// The vector whose lane i is `lane(i)`, which is worked out at compile time.
template <class Vector, class Lane>
TKEM_INLINE Vector generate(Lane /*lane*/) {
  using Element = std::remove_cvref_t<decltype(Vector{}[0])>;
  alignas(Vector) static constexpr auto kValues = [] {
    std::array<Element, sizeof(Vector) / sizeof(Element)> values{};
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Element>(Lane{}(i));
    return values;
  }();
  return load<Vector>(&kValues);
}

// ---- Arithmetic ----

TKEM_INLINE U16 shift_right_signed(U16 a, int bits) { return as<U16>(as<I16>(a) >> bits); }

// All ones where a > b as signed numbers.
TKEM_INLINE U16 greater_signed(U16 a, U16 b) { return as<U16>(as<I16>(a) > as<I16>(b)); }

// The lower and the upper 16 bits of each 32-bit lane, with their signs.
TKEM_INLINE I32 even_signed(U16 a) { return as<I32>(as<U32>(a) << 16) >> 16; }
TKEM_INLINE I32 odd_signed(U16 a) { return as<I32>(a) >> 16; }

// Even lanes from `even`, odd lanes from `odd`.
TKEM_INLINE U16 alternate(U16 even, U16 odd) {
#ifdef TKEM_AVX2
  return as<U16>(_mm256_blend_epi16(as<Native>(even), as<Native>(odd), 0xAA));
#else
  return as<U16>((as<U32>(even) & 0xFFFFU) | (as<U32>(odd) & 0xFFFF0000U));
#endif
}

// The lower or the upper halves of two vectors of 32-bit values, interleaved.
TKEM_INLINE U16 lower_halves(U32 even, U32 odd) {
  return alternate(as<U16>(even), as<U16>(odd << 16));
}
TKEM_INLINE U16 upper_halves(U32 even, U32 odd) {
  return alternate(as<U16>(even >> 16), as<U16>(odd));
}

// floor(a * b / 2^16)
TKEM_INLINE U16 multiply_high(U16 a, U16 b) {
#ifdef TKEM_X86
  return as<U16>(TKEM_X86(mulhi_epu16)(as<Native>(a), as<Native>(b)));
#elif defined(TKEM_NEON)
  return vuzp2q_u16(as<U16>(vmull_u16(vget_low_u16(a), vget_low_u16(b))),
                    as<U16>(vmull_high_u16(a, b)));
#else
  return upper_halves((as<U32>(a) & 0xFFFFU) * (as<U32>(b) & 0xFFFFU),
                      (as<U32>(a) >> 16) * (as<U32>(b) >> 16));
#endif
}

TKEM_INLINE U16 multiply_high_signed(U16 a, U16 b) {
#ifdef TKEM_X86
  return as<U16>(TKEM_X86(mulhi_epi16)(as<Native>(a), as<Native>(b)));
#elif defined(TKEM_NEON)
  return vuzp2q_u16(as<U16>(vmull_s16(vget_low_s16(as<I16>(a)), vget_low_s16(as<I16>(b)))),
                    as<U16>(vmull_high_s16(as<I16>(a), as<I16>(b))));
#else
  return upper_halves(as<U32>(even_signed(a) * even_signed(b)),
                      as<U32>(odd_signed(a) * odd_signed(b)));
#endif
}

// sum[i] + a[2i] * b[2i] + a[2i + 1] * b[2i + 1], with a and b signed.
TKEM_INLINE U32 add_pair_products(U32 sum, U16 a, U16 b) {
#ifdef TKEM_AVX512
  return as<U32>(_mm512_dpwssd_epi32(as<Native>(sum), as<Native>(a), as<Native>(b)));
#elif defined(TKEM_X86)
  return sum + as<U32>(TKEM_X86(madd_epi16)(as<Native>(a), as<Native>(b)));
#elif defined(TKEM_NEON)
  return sum + as<U32>(vpaddq_s32(vmull_s16(vget_low_s16(as<I16>(a)), vget_low_s16(as<I16>(b))),
                                  vmull_high_s16(as<I16>(a), as<I16>(b))));
#else
  return sum + as<U32>(even_signed(a) * even_signed(b)) + as<U32>(odd_signed(a) * odd_signed(b));
#endif
}

// From [0, 2q) to [0, q), for q up to 2^15.
TKEM_INLINE U16 subtract_if_reached(U16 a, int q) {
  const U16 less = a - splat(q);
#if defined(TKEM_AVX2) || defined(TKEM_AVX512)
  return as<U16>(TKEM_X86(min_epu16)(as<Native>(a), as<Native>(less)));
#else
  return less + (shift_right_signed(less, 15) & splat(q));
#endif
}

// Leaves the smaller of each two lanes in `a`, and the larger in `b`.
TKEM_INLINE void order_signed(I32& a, I32& b) {
  const I32 smaller = a < b ? a : b;
  b = a < b ? b : a;
  a = smaller;
}

// The sum of the lanes.
TKEM_INLINE uint16_t fold_sum(U16 vector) {
  uint16_t sum = 0;
  for (const uint16_t lane : as<std::array<uint16_t, kLanes>>(vector)) sum += lane;
  return sum;
}

// Zero if all of the vector is. It does not branch.
template <class Vector>
TKEM_INLINE uint32_t fold_or(Vector vector) {
  uint64_t bits = 0;
  for (size_t i = 0; i < kVectorBytes / 8; ++i) bits |= as<U64>(vector)[i];
  return static_cast<uint32_t>(bits | bits >> 32);
}

// ---- Shuffles ----

// Lane i of the result is lane `source(i)` of a || b.
template <class Vector, class Source>
TKEM_INLINE Vector shuffle(Vector a, Vector b, Source /*source*/) {
  return [&]<size_t... I>(std::index_sequence<I...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(a, b, Source{}(I)...);
  }
  (std::make_index_sequence<sizeof(Vector) / sizeof(a[0])>{});
}

// Where `zip` finds lane `lane` of its result `half`, in a || b. All are counts of lanes.
constexpr size_t zip_source(size_t lane, size_t half, size_t unit, size_t span, size_t lanes) {
  const size_t place = (lane % span + half * span) / unit;
  return place % 2 * lanes + lane / span * span + place / 2 * unit + lane % unit;
}

// Interleaves runs of Unit lanes within each Span: a takes the first halves and b the second.
template <size_t Unit, size_t Span, class Vector>
TKEM_INLINE void zip(Vector& a, Vector& b) {
  constexpr size_t kCount = sizeof(Vector) / sizeof(a[0]);
  const Vector first = shuffle(a, b, [](size_t i) { return zip_source(i, 0, Unit, Span, kCount); });
  b = shuffle(a, b, [](size_t i) { return zip_source(i, 1, Unit, Span, kCount); });
  a = first;
}

// Whether `shuffle_blocks` is one instruction, or stands for one. It is slow otherwise.
inline constexpr bool kShufflesBytes =
#ifdef TKEM_NEON
    true;
#else
    kBlocks > 1;
#endif
inline constexpr uint8_t kZeroByte = 0x80;

// Byte i of each block becomes its byte `from[i]`, or 0 for kZeroByte. `from` must be public.
TKEM_INLINE U8 shuffle_blocks(U8 bytes, U8 from) {
#if defined(TKEM_AVX2) || defined(TKEM_AVX512)
  return as<U8>(TKEM_X86(shuffle_epi8)(as<Native>(bytes), as<Native>(from)));
#elif defined(TKEM_NEON)
  return vqtbl1q_u8(bytes, from);
#else
  U8 result{};
  for (size_t i = 0; i < kVectorBytes; ++i) {
    if (from[i] != kZeroByte) result[i] = bytes[i / kBlockBytes * kBlockBytes + from[i]];
  }
  return result;
#endif
}

TKEM_INLINE U16 swap_neighbours(U16 a) { return as<U16>(as<U32>(a) << 16 | as<U32>(a) >> 16); }

// ---- Parts of vectors ----

// The first `bytes` bytes of a vector, or all if that is more; the rest are zero.
TKEM_INLINE U8 load_first(const uint8_t* from, size_t bytes) {
#ifdef TKEM_AVX512
  return as<U8>(_mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, std::min(bytes, kVectorBytes)), from));
#else
  if (bytes >= kVectorBytes) return load<U8>(from);
  U8 vector{};
  std::memcpy(&vector, from, bytes);
  return vector;
#endif
}

TKEM_INLINE void store_first(uint8_t* to, U8 vector, size_t bytes) {
#ifdef TKEM_AVX512
  _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, std::min(bytes, kVectorBytes)), as<Native>(vector));
#else
  if (bytes >= kVectorBytes) return store(to, vector);
  std::memcpy(to, &vector, bytes);
#endif
}

// A byte for each 32-bit lane.
TKEM_INLINE U32 widen_bytes(const uint8_t* from) {
#ifdef TKEM_AVX512
  return as<U32>(_mm512_maskz_cvtepu8_epi32(0xFFFF, load<__m128i>(from)));
#elif defined(TKEM_AVX2)
  return as<U32>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
#else
  U32 lanes{};
  for (size_t i = 0; i < kVectorBytes / 4; ++i) lanes[i] = from[i];
  return lanes;
#endif
}

// Whether `load_blocks` and `store_blocks` touch only their own bytes.
inline constexpr bool kBlocksAreExact =
#ifdef TKEM_AVX512
    true;
#else
    false;
#endif

// Block b starts at from[b * Stride]. A whole vector's bytes may be read.
template <size_t Stride>
TKEM_INLINE U8 load_blocks(const uint8_t* from) {
#ifdef TKEM_AVX2
  return as<U8>(_mm256_set_m128i(load<__m128i>(from + Stride), load<__m128i>(from)));
#else
  const U8 run = load_first(from, kBlocksAreExact ? kBlocks * Stride : kVectorBytes);
  return shuffle(run, run, [](size_t i) { return i / kBlockBytes * Stride + i % kBlockBytes; });
#endif
}

// The first Stride bytes of each block, end to end. A whole vector's bytes may be written.
template <size_t Stride>
TKEM_INLINE void store_blocks(uint8_t* to, U8 blocks) {
#ifdef TKEM_AVX2
  store(to, _mm256_castsi256_si128(as<Native>(blocks)));
  store(to + Stride, _mm256_extracti128_si256(as<Native>(blocks), 1));
#else
  const U8 run = shuffle(blocks, blocks, [](size_t i) {
    return i < kBlocks * Stride ? i / Stride * kBlockBytes + i % Stride : i;
  });
  store_first(to, run, kBlocksAreExact ? kBlocks * Stride : kVectorBytes);
#endif
}

// For each choice among eight lanes, the byte shuffle that brings the chosen ones to the front.
alignas(kBlockBytes) inline constexpr auto kCompactions = [] {
  std::array<std::array<uint8_t, kBlockBytes>, 256> shuffles{};
  for (size_t choice = 0; choice < shuffles.size(); ++choice) {
    for (size_t byte = 0, kept = 0; byte < kBlockBytes; ++byte) {
      if ((choice >> (byte / 2) & 1) != 0) shuffles[choice][kept++] = static_cast<uint8_t>(byte);
    }
  }
  return shuffles;
}();

// Writes the lanes that are below `bound` one after another, and counts them. A whole vector's
// bytes may be written. The lanes must be public, and below 2^15.
TKEM_INLINE size_t keep_below(uint16_t* to, U16 values, int bound) {
#ifdef TKEM_AVX512
  const __mmask32 choice = _mm512_cmplt_epu16_mask(as<Native>(values), as<Native>(splat(bound)));
  store(to, _mm512_maskz_compress_epi16(choice, as<Native>(values)));
  return __builtin_popcount(choice);
#elif defined(TKEM_AVX2)
  const Native below = as<Native>(greater_signed(splat(bound), values));
  const unsigned choice = _mm256_movemask_epi8(_mm256_packs_epi16(below, Native{}));
  const Native order = _mm256_set_m128i(load<__m128i>(&kCompactions[choice >> 16]),
                                        load<__m128i>(&kCompactions[choice & 0xFF]));
  const Native kept = _mm256_shuffle_epi8(as<Native>(values), order);
  store(to, _mm256_castsi256_si128(kept));
  store(to + __builtin_popcount(choice & 0xFF), _mm256_extracti128_si256(kept, 1));
  return __builtin_popcount(choice);
#elif defined(TKEM_NEON)
  const U16 below = greater_signed(splat(bound), values);
  const unsigned choice = vaddvq_u16(below & U16{1, 2, 4, 8, 16, 32, 64, 128});
  store(to, shuffle_blocks(as<U8>(values), load<U8>(&kCompactions[choice])));
  return vaddvq_u16(below >> 15);
#else
  size_t kept = 0;
  for (size_t i = 0; i < kLanes; ++i) {
    to[kept] = values[i];
    kept += values[i] < bound ? 1 : 0;
  }
  return kept;
#endif
}

}  // namespace tensorkem::cpu::TKEM_ISA
