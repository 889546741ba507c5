// Kyber (round 3) and its 90s variants. They have ML-KEM's lattice stages, but hash differently and
// check only the lengths of keys.
#include "backend/stages/mlkem.hpp"
#include "backend/stages/symmetric.hpp"
#include "schemes/families.hpp"
#include "schemes/round_three.hpp"

namespace tensorkem {
namespace mlkem {
namespace {

class Kyber : public RoundThreeKem {
 public:
  Kyber(const Description& description, const Parameters& p)
      : RoundThreeKem(description, {.public_vector = p.vector_bytes(),
                                    .secret_key = p.vector_bytes(),
                                    .ciphertext = p.ciphertext_bytes(),
                                    .keygen_coins = kSeedBytes,
                                    .matrix = p.matrix_bytes()}),
        p_(p) {}

  void pke_keygen(Tile& tile, Out pk, Out s_hat, In d) const final {
    const Out sigma = tile.scratch(kSeedBytes);
    const Out noise = tile.scratch(noise_bytes(p_.eta1) * 2 * p_.k);
    hash(tile, Role::kG, {d}, {pk.last(kSeedBytes), sigma});
    prf(tile, noise, sigma, {.first = 0, .count = 2 * p_.k});
    tile.run(DeriveKeys{p_.k, fresh_matrix(tile, pk), noise, pk.first(p_.vector_bytes()), s_hat});
  }

 protected:
  [[nodiscard]] int rank() const { return p_.k; }

 private:
  void hash(Tile& tile, Role role, const Parts<In>& input,
            const Parts<Out>& output) const override {
    const keccak::Sponge function = role == Role::kH   ? keccak::kSha3_256
                                    : role == Role::kG ? keccak::kSha3_512
                                                       : keccak::kShake256;
    tile.run(Hash{function, input, output});
  }

  virtual void prf(Tile& tile, Out noise, In seed, Nonces nonces) const {
    tile.run(Hash{keccak::kShake256, {seed}, {noise}, nonces});
  }

  void expand_matrix(Tile& tile, Out matrix, In rho) const override {
    tile.run(ExpandMatrix{p_.k, rho, matrix});
  }

  virtual Matrix fresh_matrix(Tile& /*tile*/, In pk) const { return {pk.last(kSeedBytes), {}}; }

  void encrypt(Tile& tile, const CiphertextSink& ct, In pk, In matrix, In m, In r) const final {
    const size_t y_bytes = noise_bytes(p_.eta1) * p_.k;
    const Out noise = tile.scratch(y_bytes + noise_bytes(kEta2) * (p_.k + 1));
    const int alike = p_.eta1 == kEta2 ? 2 * p_.k + 1 : p_.k;  // Polynomials with eta1's length.
    prf(tile, noise.first(noise_bytes(p_.eta1) * alike), r, {.first = 0, .count = alike});
    if (alike == p_.k) prf(tile, noise.from(y_bytes), r, {.first = p_.k, .count = p_.k + 1});
    const Matrix a_hat = matrix ? Matrix{pk.last(kSeedBytes), matrix} : fresh_matrix(tile, pk);
    tile.run(Encrypt{p_.k, a_hat, pk.first(p_.vector_bytes()), noise, m, ct, {}});
  }

  void decrypt(Tile& tile, Out m, In s_hat, In ct, Out /*status*/) const final {
    tile.run(Decrypt{p_.k, s_hat, ct, m});
  }

  Parameters p_;
};

// SHA-2 and AES in place of Keccak.
class Kyber90s : public Kyber {
 public:
  using Kyber::Kyber;

 private:
  void hash(Tile& tile, Role role, const Parts<In>& input,
            const Parts<Out>& output) const override {
    tile.run(Sha2{role == Role::kG ? 512 : 256, input, output});
  }

  void prf(Tile& tile, Out noise, In seed, Nonces nonces) const override {
    tile.run(AesStream{seed, noise, nonces});
  }

  void expand_matrix(Tile& tile, Out matrix, In rho) const override {
    tile.run(ExpandMatrixWithAes{{rank(), rho, matrix}});
  }

  Matrix fresh_matrix(Tile& tile, In pk) const override {
    return {pk.last(kSeedBytes), matrix_of(tile, pk)};
  }
};

template <class Variant>
void add(SchemeList& schemes, const char* name, int category, int k) {
  schemes.push_back(std::make_unique<Variant>(Description{name, Standing::kAlternative, category},
                                              parameters(k)));
}

}  // namespace
}  // namespace mlkem

void add_kyber(SchemeList& schemes) {
  using namespace mlkem;
  add<Kyber>(schemes, "Kyber512", 1, 2);
  add<Kyber>(schemes, "Kyber768", 3, 3);
  add<Kyber>(schemes, "Kyber1024", 5, 4);
  add<Kyber90s>(schemes, "Kyber512-90s", 1, 2);
  add<Kyber90s>(schemes, "Kyber768-90s", 3, 3);
  add<Kyber90s>(schemes, "Kyber1024-90s", 5, 4);
}

}  // namespace tensorkem
