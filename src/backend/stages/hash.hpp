// Stages made of Keccak sponges. On a card their views start on 8-byte boundaries.
#pragma once

#include <array>

#include "backend/stages/bytes.hpp"
#include "math/keccak.hpp"

namespace tensorkem {

// With a count, an item has that many sponges. Sponge j appends the byte `first + j` to the input,
// and fills the j-th of `count` equal slices of the only output.
struct Nonces {
  int first = 0;
  int count = 0;
};

// output[0] || output[1] || output[2] = function(input[0] || input[1] || input[2])
// All parts but the last are whole 8-byte words; Copy joins any others first.
struct Hash {
  keccak::Sponge function;
  Parts<In> input;
  Parts<Out> output;
  Nonces nonces{};

  [[nodiscard]] size_t permutations() const {
    const size_t sponges = nonces.count == 0 ? 1 : nonces.count;
    const size_t rate = size_t{8} * function.rate_words;
    return sponges * (total_width(input) / rate + divide_up(total_width(output) / sponges, rate));
  }

  void validate() const {
    const auto whole_words = [](const auto& parts) {
      return parts[0] && (!parts[1] || parts[0].width % 8 == 0) &&
             (!parts[2] || (parts[1] && parts[1].width % 8 == 0));
    };
    expect(whole_words(input) && whole_words(output), "hash parts of whole words");
    expect(nonces.count <= 1 || (!output[1] && output[0].width % (size_t{8} * nonces.count) == 0),
           "one output of whole words for each nonce");
    expect(nonces.count == 0 || total_width(input) % 8 == 0, "whole words before a nonce");
  }
};

// A 16-byte label and a call's 32-byte seed. The item at place i in the call owns the stream
// SHAKE256(label || seed || i), with i as 8 little-endian bytes.
using CoinSeed = std::array<uint64_t, 6>;

struct DrawCoins {
  const CoinSeed* seed;
  Out coins;

  void validate() const { expect(coins.width != 0, "room for coins"); }
};

// Replaces the results of failed items, so that a caller who ignores the status comes to no harm.
struct SpoilFailures {
  const CoinSeed* seed;
  In status;
  Out randomised;  // Gets the item's stream. Either view may be absent.
  Out zeroed;

  void validate() const { expect(status.width == 1, "a status byte"); }
};

}  // namespace tensorkem
