// SHA-2 and AES, for the schemes that use them in place of Keccak.
// On a card their views start on 4-byte boundaries, and a key stream on a 16-byte one.
#pragma once

#include "backend/stages/hash.hpp"

namespace tensorkem {

// output[0] || output[1] || output[2] = the start of SHA-`bits`(input[0] || input[1] || input[2])
struct Sha2 {
  int bits;
  Parts<In> input;
  Parts<Out> output;

  void validate() const {
    for (size_t i = 0; i < input.size(); ++i) {
      expect((input[i].width | output[i].width) % 4 == 0, "SHA-2 parts of whole 32-bit words");
    }
    expect((bits == 256 || bits == 512) && input[0] && output[0] &&
               8 * total_width(output) <= static_cast<size_t>(bits),
           "room for the start of a SHA-2 digest");
  }
};

// The key stream of AES-256-CTR under a secret key. The first counter block is zero, but for its
// first byte, which is the nonce if there are any. It counts big-endian.
struct AesStream {
  In key;
  Out output;
  Nonces nonces{};

  void validate() const {
    expect(key.width == 32 && output, "an AES-256 key and room for its stream");
    expect(nonces.count == 0 || output.width % (size_t{16} * nonces.count) == 0,
           "whole blocks for each nonce");
  }
};

}  // namespace tensorkem
