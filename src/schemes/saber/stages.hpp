// The lattice stages of Saber and Scabbard. The matrix and the secret come as SHAKE128's bytes:
// A[i][j] is polynomial i * rank + j, at eq bits a coefficient, and the secret has mu bits for
// each. Everything is packed least significant bit first. Products follow `batch.method`.
#pragma once

#include "core/sets.hpp"
#include "primitives/bytes/stages.hpp"
#include "schemes/saber/parameters.hpp"

namespace tensorkem::saber {

// b = (Aᵀ s + h1) >> (eq - ep)
struct DeriveKeys {
  size_t set;
  In matrix;
  In noise;
  Out b;
  Out s;
  bool wipes_spent = false;

  auto views() { return std::tie(matrix, noise, b, s); }
  [[nodiscard]] const In& spent() const { return noise; }

  void validate() const {
    const Parameters& p = set_at(kSets, set);
    expect(matrix.width == p.matrix_bytes() && noise.width == p.vector_bytes(p.mu) &&
               b.width == p.vector_bytes(p.ep) && s.width == p.vector_bytes(p.es),
           "the sizes of Saber's keys");
  }
};

// u = (A r + h1) >> (eq - ep), then c = (bᵀ r + h1 - (message << (ep - eb))) >> (ep - et)
struct Encrypt {
  size_t set;
  In matrix;
  In b;
  In noise;
  In message;
  CiphertextSink ciphertext;
  bool wipes_spent = false;

  auto views() { return std::tie(matrix, b, noise, message, ciphertext); }
  [[nodiscard]] const In& spent() const { return noise; }

  void validate() const {
    const Parameters& p = set_at(kSets, set);
    ciphertext.validate(p.ciphertext_bytes());
    expect(matrix.width == p.matrix_bytes() && b.width == p.vector_bytes(p.ep) &&
               noise.width == p.vector_bytes(p.mu) && message.width == kSeedBytes,
           "the sizes of Saber's encryption");
  }
};

// Fails the keys with a coefficient outside [-128, 127], which only 13 stored bits can hold.
struct CheckSecret {
  size_t set;
  In s;
  Out status;

  auto views() { return std::tie(s, status); }

  void validate() const {
    const Parameters& p = set_at(kSets, set);
    expect(s.width == p.vector_bytes(p.es) && status.width == 1, "the size of Saber's secret");
  }
};

// message = (uᵀ s + h2 - (c << (ep - et))) >> (ep - eb)
struct Decrypt {
  size_t set;
  In s;
  In ciphertext;
  Out message;
  Out status;  // If present, the check of CheckSecret is made on the way.

  auto views() { return std::tie(s, ciphertext, message, status); }

  void validate() const {
    const Parameters& p = set_at(kSets, set);
    expect(s.width == p.vector_bytes(p.es) && ciphertext.width == p.ciphertext_bytes() &&
               message.width == kSeedBytes,
           "the sizes of Saber's decryption");
  }
};

}  // namespace tensorkem::saber
