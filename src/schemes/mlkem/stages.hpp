// The lattice stages of ML-KEM and Kyber. Noise comes as the PRF's bytes, one polynomial after
// another. Encoded coefficients of q or more are reduced.
#pragma once

#include "primitives/keccak/stages.hpp"
#include "schemes/mlkem/parameters.hpp"
#include "search/seeds.hpp"

namespace tensorkem::mlkem {

inline void validate_rank(int k) { expect(k >= 2 && k <= 4, "a rank of 2, 3 or 4"); }

struct FusedKernel;
struct ExpandMatrixAndHash;

// The matrix Â, given in one of two ways.
struct Matrix {
  In entries;  // Â[i][j] at polynomial i * k + j, as uint16_t in [0, q) in the standard's order.
  In rho;      // Once ExpandMatrix is absorbed: Â is sampled as it is used, and never stored.

  auto views() { return std::tie(entries, rho); }

  // An entry nearly always takes three blocks.
  [[nodiscard]] size_t permutations(int k) const { return entries ? 0 : size_t{3} * k * k; }

  void validate(int k) const {
    validate_rank(k);
    expect(entries ? entries.width == parameters(k).matrix_bytes() : rho.width == kSeedBytes,
           "a matrix or its seed");
  }
};

// Â[i, j] ← SampleNTT(ρ ‖ j ‖ i), for all i and j.
struct ExpandMatrix {
  int k;
  In rho;
  Out entries;

  using FusedIn = FusedKernel;
  using HasShallowStack = void;
  using Carrier = ExpandMatrixAndHash;
  auto views() { return std::tie(rho, entries); }

  [[nodiscard]] size_t permutations() const { return Matrix{}.permutations(k); }

  void validate() const {
    Matrix{.rho = rho}.validate(k);
    Matrix{entries}.validate(k);
  }
};

// The same, with hashes in the lanes that a lone item leaves free on the CPU.
struct ExpandMatrixAndHash {
  static constexpr int kMostNonces = 8;
  ExpandMatrix matrix;
  std::array<Hash, 2> hashes{};

  using Passenger = Hash;
  using HasShallowStack = void;
  auto views() { return std::tie(matrix, hashes); }

  bool carry(const Hash& hash) {
    const bool in_words = total_width(hash.input) % 8 == 0 && hash.output[0].width % 8 == 0;
    if (hashes[1].input[0] || hash.output[1] || !in_words || hash.nonces.count > kMostNonces) {
      return false;
    }
    hashes[hashes[0].input[0] ? 1 : 0] = hash;
    return true;
  }

  [[nodiscard]] size_t permutations() const {
    size_t total = matrix.permutations();
    for (const Hash& hash : hashes) total += hash.input[0] ? hash.permutations() : 0;
    return total;
  }

  void validate() const { matrix.validate(); }
};

// The modulus check of section 7.2, alone.
struct CheckModulus {
  In t_hat;
  Out status;

  auto views() { return std::tie(t_hat, status); }

  void validate() const {
    expect(t_hat && t_hat.width % kEncodedBytes == 0 && status.width == 1, "whole polynomials");
  }
};

// K-PKE.KeyGen, from the noise on: t̂ = Â ŝ + ê.
struct DeriveKeys {
  int k;
  Matrix matrix;
  In noise;  // s, e
  Out t_hat;
  Out s_hat;
  Out t_hat_copy;  // May be absent.
  bool wipes_spent = false;

  using FusedIn = FusedKernel;
  using HasShallowStack = void;
  using Absorbs = ExpandMatrix;
  void absorb(const ExpandMatrix& producer) { matrix = {.rho = producer.rho}; }
  auto views() { return std::tie(matrix, noise, t_hat, s_hat, t_hat_copy); }
  [[nodiscard]] const In& spent() const { return noise; }

  [[nodiscard]] size_t permutations() const { return matrix.permutations(k); }

  void validate() const {
    matrix.validate(k);
    const Parameters p = parameters(k);
    expect(noise.width == noise_bytes(p.eta1) * 2 * k && t_hat.width == p.vector_bytes() &&
               s_hat.width == p.vector_bytes() && (!t_hat_copy || t_hat_copy.width == t_hat.width),
           "the sizes of ML-KEM's keys");
  }
};

// K-PKE.Encrypt, from the noise on: u = Âᵀ y + e1 and v = t̂ᵀ y + e2 + message, compressed.
struct Encrypt {
  int k;
  Matrix matrix;
  In t_hat;
  In noise;  // y, e1, e2
  In message;
  CiphertextSink ciphertext;
  Out status;  // If present, the modulus check is made on the way.
  bool wipes_spent = false;

  using FusedIn = FusedKernel;
  using HasShallowStack = void;
  using Absorbs = ExpandMatrix;
  void absorb(const ExpandMatrix& producer) { matrix = {.rho = producer.rho}; }
  auto views() { return std::tie(matrix, t_hat, noise, message, ciphertext, status); }
  [[nodiscard]] const In& spent() const { return noise; }

  [[nodiscard]] size_t permutations() const { return matrix.permutations(k); }

  void validate() const {
    matrix.validate(k);
    const Parameters p = parameters(k);
    ciphertext.validate(p.ciphertext_bytes());
    expect(t_hat.width == p.vector_bytes() && message.width == kSeedBytes &&
               noise.width == noise_bytes(p.eta1) * k + noise_bytes(kEta2) * (k + 1),
           "the sizes of ML-KEM's encryption");
  }
};

// K-PKE.Decrypt.
struct Decrypt {
  int k;
  In s_hat;
  In ciphertext;
  Out message;

  using FusedIn = FusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(s_hat, ciphertext, message); }

  void validate() const {
    validate_rank(k);
    const Parameters p = parameters(k);
    expect(s_hat.width == p.vector_bytes() && ciphertext.width == p.ciphertext_bytes() &&
               message.width == kSeedBytes,
           "the sizes of ML-KEM's decryption");
  }
};

// For a seed search. The clue is the start of rho, which is the start of G(seed || k).
struct FilterSeeds {
  int k;
  search::Seeds seeds;

  void validate() const { seeds.validate(); }
};

// Calls `body(std::integral_constant<int, k>)`.
template <class Body>
void with_rank(int k, Body&& body) {
  if (k == 2) return body(std::integral_constant<int, 2>{});
  if (k == 3) return body(std::integral_constant<int, 3>{});
  return body(std::integral_constant<int, 4>{});
}

}  // namespace tensorkem::mlkem
