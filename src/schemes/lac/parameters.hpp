// The parameters of LAC-v3a, in the ring Z_251[x] / (x^n + 1), and its steps that are serial.
#pragma once

#include <array>
#include <utility>

#include "core/declassify.hpp"
#include "primitives/sha2/sha2.hpp"
#include "schemes/lac/bch.hpp"

namespace tensorkem::lac {

inline constexpr int kQ = 251;
inline constexpr size_t kSeedBytes = 32;

struct Parameters {
  int n;
  int weight;  // The non-zero coefficients of a sparse polynomial.
  int draws;   // The 16-bit words that its sampler takes.
  bch::Code code;

  // A sparse polynomial is its positions as uint16_t: those of its +1s, then as many of its -1s.
  [[nodiscard]] TKEM_INLINE constexpr size_t sparse_bytes() const { return size_t{2} * weight; }
  [[nodiscard]] TKEM_INLINE constexpr size_t message_bytes() const { return code.data_bytes; }
  // The coefficients of c2, which carries each bit of the codeword twice.
  [[nodiscard]] TKEM_INLINE constexpr int c2_length() const { return 16 * code.bytes(); }
  [[nodiscard]] TKEM_INLINE constexpr size_t ciphertext_bytes() const {
    return n + c2_length() / 2;
  }
};

// Stages name a set by its place here.
inline constexpr std::array kSets{
    Parameters{512, 256, 590, bch::make_code<0x11D>(8, 16, 8)},
    Parameters{1024, 256, 495, bch::make_code<0x211>(8, 32, 9)},
    Parameters{1024, 384, 815, bch::make_code<0x211>(20, 32, 23)},
};

// Replaces each of the n public bytes that is not below q by the next one that is, from a chain of
// SHA-256 hashes of the seed, each cut to the length of a message.
TKEM_INLINE void replace_large_bytes(const Parameters& p, uint8_t* a, const uint8_t* seed,
                                     const uint64_t* sha2_constants) {
  declassify(seed, kSeedBytes);  // It is part of the public key, and `a` follows from it.
  declassify(a, p.n);
  uint32_t link[8] = {};
  for (size_t i = 0; i < kSeedBytes; ++i) link[i / 4] = link[i / 4] << 8 | seed[i];
  const auto hash_link = [&](size_t bytes) {
    uint32_t block[16] = {};
    for (size_t w = 0; w < bytes / 4; ++w) block[w] = link[w];
    block[bytes / 4] = 0x80000000U;
    block[15] = 8 * bytes;
    sha2::Sha256::start(link);
    sha2::Sha256::compress(link, block, sha2_constants);
  };
  hash_link(kSeedBytes);  // Before it is needed, so that a warp's threads make it together.
  size_t used = 0;
  for (int i = 0; i < p.n; ++i) {
    for (; a[i] >= kQ; ++used) {
      if (used == p.message_bytes()) hash_link(std::exchange(used, 0));
      a[i] = static_cast<uint8_t>(link[used / 4] >> (24 - used % 4 * 8));
    }
  }
}

}  // namespace tensorkem::lac
