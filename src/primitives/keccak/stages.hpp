// Stages made of Keccak sponges. On a GPU their views start on 8-byte boundaries.
#pragma once

#include <array>

#include "backend/target.hpp"
#include "primitives/bytes/stages.hpp"
#include "primitives/keccak/parameters.hpp"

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

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(input, output); }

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

// "tensorkem " and a word of six letters, which keeps one use of a call's seed from another.
class Purpose {
 public:
  consteval Purpose(const char (&word)[7]) {  // NOLINT(google-explicit-constructor)
    for (int i = 0; i < 16; ++i) {
      words_[i / 8] |= uint64_t{static_cast<uint8_t>(i < 10 ? "tensorkem "[i] : word[i - 10])}
                       << 8 * (i % 8);
    }
  }

  // The item at place i in the call owns the stream SHAKE256(purpose || seed || i), with i as 8
  // little-endian bytes. These are its first six words.
  [[nodiscard]] TKEM_INLINE std::array<uint64_t, 6> with(const CallSeed& seed) const {
    return {words_[0], words_[1], seed[0], seed[1], seed[2], seed[3]};
  }

 private:
  uint64_t words_[2] = {};
};
using CoinSeed = std::array<uint64_t, 6>;

struct DrawCoins {
  Purpose purpose;
  Out coins;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  using DrawsCoins = void;
  auto views() { return std::tie(coins); }

  void validate() const { expect(coins.width != 0, "room for coins"); }
};

// Replaces the results of failed items, so that a caller who ignores the status comes to no harm.
// A GPU takes the item's stream. The CPU asks the system, so a call without coins needs no seed.
struct SpoilFailures {
  Purpose purpose;
  In status;
  Out randomised;  // Either view may be absent.
  Out zeroed;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  using DrawsRandomness = void;
  auto views() { return std::tie(status, randomised, zeroed); }

  void validate() const { expect(status.width == 1, "a status byte"); }
};

}  // namespace tensorkem
