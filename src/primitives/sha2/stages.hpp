// The stage of SHA-2. On a GPU its views are whole 32-bit words, on 4-byte boundaries.
#pragma once

#include "primitives/bytes/stages.hpp"

namespace tensorkem {

// output[0] || output[1] || output[2] = the start of SHA-`bits`(input[0] || input[1] || input[2])
struct Sha2 {
  int bits;
  Parts<In> input;
  Parts<Out> output;

  auto views() { return std::tie(input, output); }

  void validate() const {
    expect((bits == 256 || bits == 512) && input[0] && output[0] &&
               8 * total_width(output) <= static_cast<size_t>(bits),
           "room for the start of a SHA-2 digest");
  }
};

}  // namespace tensorkem
