// The stages that sift seeds. An item is one search. Which seeds pass, and when, is not hidden.
#pragma once

#include "core/rows.hpp"
#include "core/sets.hpp"
#include "math/keccak.hpp"
#include "math/search.hpp"

namespace tensorkem::search {

// What is sifted: the same ranks around each item's base.
struct Seeds {
  Ranking ranking;
  uint64_t first;
  uint64_t end;
  bool to_the_end;  // If not, an item may stop at a seed that passes.
  In bases;
  In clues;    // Eight bytes of the public key.
  Out lowest;  // A uint64_t, kNoRank at first. Gets the lowest rank that passes.

  void validate() const {
    expect(first < end && bases.width == kSeedBytes && clues.width == 8 && lowest.width == 8,
           "ranks to sift, and a base and a clue for each search");
  }
};

// The clue is the start of rho, which is the start of G(seed || k).
struct SiftMlKem {
  int k;
  Seeds seeds;

  void validate() const { seeds.validate(); }
};

// The clue is the start of the public key.
struct SiftSaber {
  static constexpr size_t kSets = 3;  // The first of saber::kSets, which are Saber itself.
  size_t set;
  Seeds seeds;
  In matrix;
  Out room;  // Public scratch on a card, of `room_bytes`.

  static constexpr int kBlockBytes = 8 * keccak::kShake128.rate_words;

  // The blocks of SHAKE128 that make a secret, and a 16-bit weight for each of their bits.
  TKEM_INLINE static constexpr int blocks(const saber::Parameters& p) {
    return static_cast<int>(divide_up(p.vector_bytes(p.mu), kBlockBytes));
  }
  TKEM_INLINE static constexpr int bits(const saber::Parameters& p) {
    return blocks(p) * kBlockBytes * 8;
  }
  static constexpr size_t room_bytes(const saber::Parameters& p) {
    return sizeof(uint16_t) * kCoefficientsTested * bits(p);
  }

  void validate() const {
    const saber::Parameters& p = set_at(saber::kSets, set);
    seeds.validate();
    expect(
        set < kSets && matrix.width == p.matrix_bytes() && (!room || room.width == room_bytes(p)),
        "the sizes of a search for a Saber key");
  }
};

}  // namespace tensorkem::search
