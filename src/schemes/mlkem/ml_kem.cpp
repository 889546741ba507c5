// ML-KEM. The names and the algorithm numbers are those of FIPS 203.
#include "backend/stages/hash.hpp"
#include "backend/stages/mlkem.hpp"
#include "schemes/families.hpp"

namespace tensorkem {
namespace mlkem {
namespace {

// Section 4.1.
constexpr keccak::Sponge kH = keccak::kSha3_256;
constexpr keccak::Sponge kG = keccak::kSha3_512;
constexpr keccak::Sponge kJ = keccak::kShake256;
constexpr keccak::Sponge kPrf = keccak::kShake256;

constexpr Sizes sizes_of(const Parameters& p) {
  const size_t public_key = p.vector_bytes() + kSeedBytes;
  return {.public_key = public_key,
          .secret_key = p.vector_bytes() + public_key + 2 * kSeedBytes,
          .ciphertext = p.ciphertext_bytes(),
          .shared_secret = kSeedBytes,
          .keygen_coins = 2 * kSeedBytes,
          .encaps_coins = kSeedBytes,
          .pke_secret_key = p.vector_bytes(),
          .pke_ciphertext = p.ciphertext_bytes(),
          .pke_message = kSeedBytes,
          .pke_keygen_coins = kSeedBytes,
          .pke_encrypt_coins = kSeedBytes,
          .pke_message_coins = kSeedBytes,
          .public_expansion = p.matrix_bytes() + kSeedBytes,  // Â || H(ek)
          .secret_expansion = p.matrix_bytes()};
}

template <class View>
struct DecapsulationKey {
  View s_hat;
  View ek;
  View h;
  View z;

  DecapsulationKey(const Parameters& p, View dk)
      : s_hat(dk.first(p.vector_bytes())),
        ek(dk.slice(s_hat.width, p.vector_bytes() + kSeedBytes)),
        h(dk.last(2 * kSeedBytes).first(kSeedBytes)),
        z(dk.last(kSeedBytes)) {}
};

class MlKem : public Scheme {
 public:
  MlKem(const Description& description, int k)
      : Scheme(description, sizes_of(parameters(k))), p_(parameters(k)) {}

  // Algorithm 16.
  void keygen(Tile& tile, Out ek, Out dk, In coins) const override {
    const DecapsulationKey parts(p_, dk);
    pke_keygen(tile, ek, parts.s_hat, coins.first(kSeedBytes));
    tile.together([&] {
      tile.run(Hash{kH, {ek}, {parts.h}});
      tile.run(Copy{{ek}, parts.ek});
      tile.run(Copy{{coins.last(kSeedBytes)}, parts.z});
    });
  }

  // Algorithm 17, with the check of section 7.2.
  void encaps(Tile& tile, Out c, Out shared_secret, const Key& key, In m) const override {
    Key ek = key;
    if (!ek.expansion && tile.underfilled()) {
      const Out expansion = tile.open_scratch(sizes().public_expansion);
      expand_public(tile, expansion, ek.packed);
      ek.expansion = expansion;
    }
    const In h = ek.expansion ? ek.expansion.last(kSeedBytes) : hash_key(tile, ek.packed);
    const Out r = tile.scratch(kSeedBytes);
    tile.run(Hash{kG, {m, h}, {shared_secret, r}});
    encrypt(tile, CiphertextSink::store(c), ek, m, r);
  }

  // Algorithm 18, with the check of section 7.3.
  void decaps(Tile& tile, Out shared_secret, const Key& key, In c) const override {
    const DecapsulationKey dk(p_, key.packed);
    const Out m = tile.scratch(kSeedBytes);
    const Out r = tile.scratch(kSeedBytes);
    const Out accepted = tile.scratch(kSeedBytes);
    const Out rejected = tile.scratch(kSeedBytes);
    const Out differs = tile.scratch(1);
    In h;
    Key ek{dk.ek, key.expansion, true};
    tile.together([&] {
      pke_decrypt(tile, m, dk.s_hat, c);
      tile.run(Hash{kJ, {dk.z, c}, {rejected}});
      if (!key.checked) h = hash_key(tile, dk.ek);
      if (!ek.expansion) ek.expansion = matrix_for(tile, dk.ek.last(kSeedBytes)).entries;
    });
    tile.together([&] {
      if (h) tile.run(RequireEqual{h, dk.h, tile.status()});
      tile.run(Hash{kG, {m, dk.h}, {accepted, r}});
    });
    encrypt(tile, CiphertextSink::compare(c, differs), ek, m, r);
    tile.run(Select{differs, accepted, rejected, shared_secret});
  }

  // Algorithm 13.
  void pke_keygen(Tile& tile, Out ek, Out s_hat, In d) const override {
    const Out rho = ek.last(kSeedBytes);
    const Out sigma = tile.scratch(kSeedBytes);
    const Out noise = tile.scratch(noise_bytes(p_.eta1) * 2 * p_.k);
    tile.run(Hash{kG, {d}, {rho, sigma}, {.first = p_.k, .count = 1}});
    Matrix matrix;
    tile.together([&] {
      matrix = matrix_for(tile, rho);
      tile.run(Hash{kPrf, {sigma}, {noise}, {.first = 0, .count = 2 * p_.k}});
    });
    tile.run(DeriveKeys{p_.k, matrix, noise, ek.first(p_.vector_bytes()), s_hat});
  }

  void pke_encrypt(Tile& tile, Out c, In ek, In m, In r) const override {
    encrypt(tile, CiphertextSink::store(c), {.packed = ek, .checked = true}, m, r);
  }

  void pke_decrypt(Tile& tile, Out m, In s_hat, In c) const override {
    tile.run(Decrypt{p_.k, s_hat, c, m});
  }

  void check_public(Tile& tile, In ek) const override {
    tile.run(CheckModulus{ek.first(p_.vector_bytes()), tile.status()});
  }

  void check_secret(Tile& tile, In packed) const override {
    const DecapsulationKey dk(p_, packed);
    tile.run(RequireEqual{hash_key(tile, dk.ek), dk.h, tile.status()});
  }

  void expand_public(Tile& tile, Out expansion, In ek) const override {
    tile.together([&] {
      tile.run(Hash{kH, {ek}, {expansion.last(kSeedBytes)}});
      tile.run(ExpandMatrix{p_.k, ek.last(kSeedBytes), expansion.first(p_.matrix_bytes())});
    });
  }

  void expand_secret(Tile& tile, Out expansion, In packed) const override {
    tile.run(ExpandMatrix{p_.k, DecapsulationKey(p_, packed).ek.last(kSeedBytes), expansion});
  }

 private:
  static In hash_key(Tile& tile, In ek) {
    const Out h = tile.open_scratch(kSeedBytes);
    tile.run(Hash{kH, {ek}, {h}});
    return h;
  }

  // The matrix is best sampled as it is used, unless the card has room to do it beside other work.
  Matrix matrix_for(Tile& tile, In rho) const {
    if (!tile.underfilled()) return {rho, {}};
    const Out entries = tile.open_scratch(p_.matrix_bytes());
    tile.run(ExpandMatrix{p_.k, rho, entries});
    return {rho, entries};
  }

  // Algorithm 14.
  void encrypt(Tile& tile, const CiphertextSink& c, const Key& ek, In m, In r) const {
    const size_t y_bytes = noise_bytes(p_.eta1) * p_.k;
    const Out noise = tile.scratch(y_bytes + noise_bytes(kEta2) * (p_.k + 1));
    if (p_.eta1 == kEta2) {
      tile.run(Hash{kPrf, {r}, {noise}, {.first = 0, .count = 2 * p_.k + 1}});
    } else {
      tile.together([&] {
        tile.run(Hash{kPrf, {r}, {noise.first(y_bytes)}, {.first = 0, .count = p_.k}});
        tile.run(Hash{kPrf, {r}, {noise.from(y_bytes)}, {.first = p_.k, .count = p_.k + 1}});
      });
    }
    const Matrix matrix{ek.packed.last(kSeedBytes),
                        ek.expansion ? ek.expansion.first(p_.matrix_bytes()) : In{}};
    tile.run(Encrypt{p_.k, matrix, ek.packed.first(p_.vector_bytes()), noise, m, c,
                     ek.checked ? Out{} : tile.status()});
  }

  Parameters p_;
};

}  // namespace
}  // namespace mlkem

void add_ml_kem(SchemeList& schemes) {
  const auto add = [&](const char* name, int category, int k) {
    schemes.push_back(
        std::make_unique<mlkem::MlKem>(Description{name, Standing::kStandard, category}, k));
  };
  add("ML-KEM-512", 1, 2);
  add("ML-KEM-768", 3, 3);
  add("ML-KEM-1024", 5, 4);
}

}  // namespace tensorkem
