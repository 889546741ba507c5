// NTRU-HPS and NTRU-HRSS (round 3). Encryption is deterministic and nothing is encrypted again: the
// checks in decryption decide whether a ciphertext is rejected.
#include "backend/stages/ntru.hpp"

#include "backend/stages/hash.hpp"
#include "schemes/families.hpp"

namespace tensorkem {
namespace ntru {
namespace {

constexpr keccak::Sponge kH = keccak::kSha3_256;

constexpr Sizes sizes_of(const Parameters& p) {
  return {.public_key = p.packed_bytes(),
          .secret_key = p.secret_bytes() + kKeyBytes,
          .ciphertext = p.packed_bytes(),
          .shared_secret = kKeyBytes,
          .keygen_coins = p.pair_coin_bytes() + kKeyBytes,
          .encaps_coins = p.pair_coin_bytes(),
          .pke_secret_key = p.secret_bytes(),
          .pke_ciphertext = p.packed_bytes(),
          .pke_message = 2 * p.ternary_bytes(),
          .pke_keygen_coins = p.pair_coin_bytes(),
          .pke_encrypt_coins = 0,
          .pke_message_coins = p.pair_coin_bytes()};
}

class Ntru : public Scheme {
 public:
  Ntru(const Description& description, size_t set)
      : Scheme(description, sizes_of(kSets[set])), set_(set) {}

  void keygen(Tile& tile, Out pk, Out sk, In coins) const override {
    pke_keygen(tile, pk, sk.first(sizes().pke_secret_key), coins.first(sizes().pke_keygen_coins));
    tile.run(Copy{{coins.last(kKeyBytes)}, sk.last(kKeyBytes)});
  }

  void encaps(Tile& tile, Out ct, Out shared_secret, const Key& pk, In coins) const override {
    const In message = sample_pair(tile, coins);
    tile.run(Encrypt{set_, pk.packed, message, ct});
    tile.run(Hash{kH, {message}, {shared_secret}});
  }

  void decaps(Tile& tile, Out shared_secret, const Key& sk, In ct) const override {
    const Out message = tile.scratch(sizes().pke_message);
    const Out rejected = tile.scratch(1);
    const Out accepted_secret = tile.scratch(kKeyBytes);
    const Out rejection_key = tile.scratch(kKeyBytes);  // A copy, aligned for the hash.
    const Out rejection_secret = tile.scratch(kKeyBytes);
    tile.run(Decrypt{set_, sk.packed.first(sizes().pke_secret_key), ct, message, rejected, {}});
    tile.run(Hash{kH, {message}, {accepted_secret}});
    tile.run(Copy{{sk.packed.last(kKeyBytes)}, rejection_key});
    tile.run(Hash{kH, {rejection_key, ct}, {rejection_secret}});
    tile.run(Select{rejected, accepted_secret, rejection_secret, shared_secret});
  }

  void pke_keygen(Tile& tile, Out pk, Out sk, In coins) const override {
    tile.run(DeriveKeys{set_, sample_pair(tile, coins), pk, sk});
  }

  void pke_encrypt(Tile& tile, Out ct, In pk, In message, In /*coins*/) const override {
    tile.run(Encrypt{set_, pk, message, ct});
  }

  void pke_decrypt(Tile& tile, Out message, In sk, In ct) const override {
    tile.run(Decrypt{set_, sk, ct, message, {}, tile.status()});
  }

  void pke_message(Tile& tile, Out message, In coins) const override {
    tile.run(SamplePair{set_, coins, message});
  }

 private:
  In sample_pair(Tile& tile, In coins) const {
    const Out pair = tile.scratch(sizes().pke_message);
    tile.run(SamplePair{set_, coins, pair});
    return pair;
  }

  size_t set_;
};

// In the order of kSets. The categories are the designers' claims in their local cost model.
constexpr std::array<Description, kSets.size()> kDescriptions{{
    {"NTRU-HPS-2048-509", Standing::kAlternative, 1},
    {"NTRU-HPS-2048-677", Standing::kAlternative, 3},
    {"NTRU-HPS-4096-821", Standing::kAlternative, 5},
    {"NTRU-HRSS-701", Standing::kAlternative, 3},
}};

}  // namespace
}  // namespace ntru

void add_ntru(SchemeList& schemes) {
  for (size_t set = 0; set < ntru::kSets.size(); ++set) {
    schemes.push_back(std::make_unique<ntru::Ntru>(ntru::kDescriptions[set], set));
  }
}

}  // namespace tensorkem
