// The permutation Keccak-f[1600] (FIPS 202, section 3).
#include "primitives/keccak/cpu/sponges.hpp"

namespace tensorkem::cpu::TKEM_ISA {
namespace {

using keccak::kWords;

template <int Bits, class Word>
TKEM_INLINE Word rotate_left(Word word) {
  if constexpr (Bits == 0) {
    return word;
#ifdef TKEM_AVX512
  } else if constexpr (sizeof(Word) > 8) {
    return as<U64>(_mm512_maskz_rol_epi64(0xFF, as<Native>(word), Bits));
#elif defined(TKEM_AVX2)
  } else if constexpr (sizeof(Word) > 8 && Bits % 8 == 0) {
    return as<U64>(shuffle_blocks(
        as<U8>(word), generate<U8>([](size_t i) { return (i & 8) + (i - Bits / 8) % 8; })));
#elif defined(TKEM_NEON)
  } else if constexpr (sizeof(Word) > 8) {
    return vsriq_n_u64(word << Bits, word, 64 - Bits);
#endif
  } else {
    return word << Bits | word >> (64 - Bits);
  }
}

// AVX-512 has one instruction for any function of three words, named by its truth table.
template <class Word>
TKEM_INLINE Word parity(Word a, Word b, Word c) {
#ifdef TKEM_AVX512
  if constexpr (sizeof(Word) > 8) {
    return as<U64>(_mm512_ternarylogic_epi64(as<Native>(a), as<Native>(b), as<Native>(c), 0x96));
  }
#endif
  return a ^ b ^ c;
}

template <class Word>
TKEM_INLINE Word chi(Word a, Word b, Word c) {
#ifdef TKEM_AVX512
  if constexpr (sizeof(Word) > 8) {
    return as<U64>(_mm512_ternarylogic_epi64(as<Native>(a), as<Native>(b), as<Native>(c), 0xD2));
  }
#endif
  return a ^ (~b & c);
}

// Calls `body` with each of 0 to 4 as a constant.
template <class Body>
TKEM_INLINE void for_five(Body body) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, I>{}), ...);
  }
  (std::make_integer_sequence<int, 5>{});
}

// With 16 registers the state lives in memory. Left alone, compilers move it to registers and
// spill it again, at a far higher cost.
template <class Word>
constexpr bool kFitsRegisters =
#if defined(__aarch64__)
    true;
#else
    sizeof(Word) == 64;
#endif

template <class Word>
TKEM_INLINE void round(Word* out, const Word* in, uint64_t constant) {
  Word column[5];
  Word turned[5];
  for_five([&](auto x) __attribute__((always_inline)) {
    column[x] = parity(parity(in[x], in[x + 5], in[x + 10]), in[x + 15], in[x + 20]);
    turned[x] = rotate_left<1>(column[x]);
  });
  for_five([&](auto y) __attribute__((always_inline)) {
    if constexpr (!kFitsRegisters<Word>) asm("" ::: "memory");
    Word row[5];
    for_five([&](auto x) __attribute__((always_inline)) {
      constexpr int kFrom = keccak::pi_source(decltype(x)::value + 5 * decltype(y)::value);
      row[x] = rotate_left<keccak::rho_offset(kFrom)>(
          parity(column[(kFrom + 4) % 5], turned[(kFrom + 1) % 5], in[kFrom]));
    });
    for_five([&](auto x) __attribute__((always_inline)) {
      const Word word = chi(row[x], row[(x + 1) % 5], row[(x + 2) % 5]);
      out[x + 5 * y] = x + y == 0 ? word ^ constant : word;
    });
  });
}

template <class Word>
TKEM_INLINE void all_rounds(Word* state) {
  Word held[kWords];
  Word other[kWords];
  // The barriers in a round reach only memory whose address is known outside. Scalar words gain
  // 5% by that, and vectors lose as much.
  if constexpr (!kFitsRegisters<Word> && sizeof(Word) == 8) asm("" ::"r"(other) : "memory");
  Word* const words = kFitsRegisters<Word> ? held : state;
  TKEM_UNROLL
  for (int i = 0; i < kWords; ++i) words[i] = state[i];
  for (int i = 0; i < keccak::kRounds; i += 2) {
    round(other, words, keccak::kRoundConstants[i]);
    round(words, other, keccak::kRoundConstants[i + 1]);
  }
  TKEM_UNROLL
  for (int i = 0; i < kWords; ++i) state[i] = words[i];
}

}  // namespace

void permute(uint64_t* state) { all_rounds(state); }
void permute(U64* state) { all_rounds(state); }

}  // namespace tensorkem::cpu::TKEM_ISA
