// Between little- and big-endian words.
#pragma once

#include "core/portable.hpp"

namespace tensorkem {

TKEM_INLINE uint32_t reversed(uint32_t word) {
#ifdef __CUDA_ARCH__
  return __byte_perm(word, 0, 0x0123);
#else
  return __builtin_bswap32(word);
#endif
}

TKEM_INLINE uint64_t reversed(uint64_t word) {
  return uint64_t{reversed(static_cast<uint32_t>(word))} << 32 |
         reversed(static_cast<uint32_t>(word >> 32));
}

}  // namespace tensorkem
