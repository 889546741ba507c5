// LAC-v3a. Its designers' code leaves the rejection secret undefined; here it is SHA-256(z || ct)
// with z = SHA-256(s), both cut to the length of a message.
#include "backend/stages/lac.hpp"

#include "backend/stages/symmetric.hpp"
#include "schemes/families.hpp"

namespace tensorkem {
namespace lac {
namespace {

constexpr Sizes sizes_of(const Parameters& p) {
  const size_t n = p.n;
  return {.public_key = kSeedBytes + n,
          .secret_key = p.sparse_bytes() + kSeedBytes + n,
          .ciphertext = p.ciphertext_bytes(),
          .shared_secret = p.message_bytes(),
          .keygen_coins = kSeedBytes,
          .encaps_coins = p.message_bytes(),
          .pke_secret_key = p.sparse_bytes(),
          .pke_ciphertext = p.ciphertext_bytes(),
          .pke_message = p.message_bytes(),
          .pke_keygen_coins = kSeedBytes,
          .pke_encrypt_coins = kSeedBytes,
          .pke_message_coins = p.message_bytes(),
          .public_expansion = n,  // a
          .secret_expansion = n};
}

class Lac : public Scheme {
 public:
  Lac(const Description& description, size_t set)
      : Scheme(description, sizes_of(kSets[set])), set_(set), p_(kSets[set]) {}

  // sk = s || pk
  void keygen(Tile& tile, Out pk, Out sk, In coins) const override {
    pke_keygen(tile, pk, sk.first(p_.sparse_bytes()), coins);
    tile.run(Copy{{pk}, sk.last(pk.width)});
  }

  void encaps(Tile& tile, Out ct, Out shared_secret, const Key& pk, In m) const override {
    encrypt_hashed(tile, CiphertextSink::store(ct), pk, m);
    tile.run(Sha2{256, {m}, {shared_secret}});
  }

  void decaps(Tile& tile, Out shared_secret, const Key& sk, In ct) const override {
    const In s = sk.packed.first(p_.sparse_bytes());
    const Out m = tile.scratch(p_.message_bytes());
    const Out z = tile.scratch(p_.message_bytes());
    const Out accepted = tile.scratch(p_.message_bytes());
    const Out rejected = tile.scratch(p_.message_bytes());
    const Out differs = tile.scratch(1);
    if (!sk.checked) check_secret(tile, sk.packed);
    decrypt(tile, m, s, ct);
    encrypt_hashed(tile, CiphertextSink::compare(ct, differs),
                   {sk.packed.from(s.width), sk.expansion}, m);
    tile.run(Sha2{256, {m}, {accepted}});
    tile.run(Sha2{256, {s}, {z}});
    tile.run(Sha2{256, {z, ct}, {rejected}});
    tile.run(Select{differs, accepted, rejected, shared_secret});
  }

  // pk = seed || b
  void pke_keygen(Tile& tile, Out pk, Out s, In coins) const override {
    const In seeds = three_seeds(tile, coins);
    const Out draws = tile.scratch(size_t{2} * p_.draws);
    const Out e = tile.scratch(p_.sparse_bytes());
    tile.run(Copy{{seeds.first(kSeedBytes)}, pk.first(kSeedBytes)});
    sample(tile, s, seeds.slice(kSeedBytes, kSeedBytes), draws);
    sample(tile, e, seeds.last(kSeedBytes), draws);
    tile.run(DeriveKeys{set_, uniform_of(tile, {pk}), s, e, pk.from(kSeedBytes)});
  }

  void pke_encrypt(Tile& tile, Out ct, In pk, In m, In coins) const override {
    encrypt(tile, CiphertextSink::store(ct), {pk}, m, coins);
  }

  void pke_decrypt(Tile& tile, Out m, In s, In ct) const override {
    check_secret(tile, s);
    decrypt(tile, m, s, ct);
  }

  void check_secret(Tile& tile, In sk) const override {
    tile.run(CheckSecret{set_, sk.first(p_.sparse_bytes()), tile.status()});
  }

  void expand_public(Tile& tile, Out a, In pk) const override {
    tile.run(AesStream{pk.first(kSeedBytes), a});
    tile.run(FinishUniform{set_, pk.first(kSeedBytes), a});
  }

  void expand_secret(Tile& tile, Out a, In sk) const override {
    expand_public(tile, a, sk.from(p_.sparse_bytes()));
  }

 private:
  static In three_seeds(Tile& tile, In coins) {
    const Out seeds = tile.scratch(3 * kSeedBytes);
    tile.run(AesStream{coins, seeds});
    return seeds;
  }

  In uniform_of(Tile& tile, const Key& pk) const {
    if (pk.expansion) return pk.expansion;
    const Out a = tile.open_scratch(p_.n);
    expand_public(tile, a, pk.packed);
    return a;
  }

  void sample(Tile& tile, Out positions, In seed, Out draws) const {
    tile.run(AesStream{seed, draws});
    tile.run(SampleSparse{set_, draws, positions});
  }

  void encrypt(Tile& tile, const CiphertextSink& ct, const Key& pk, In m, In coins) const {
    const In seeds = three_seeds(tile, coins);
    const Out draws = tile.scratch(size_t{2} * p_.draws);
    const Out noise = tile.scratch(3 * p_.sparse_bytes());
    const Out codeword = tile.scratch(p_.code.bytes());
    for (size_t i = 0; i < 3; ++i) {
      sample(tile, noise.slice(i * p_.sparse_bytes(), p_.sparse_bytes()),
             seeds.slice(i * kSeedBytes, kSeedBytes), draws);
    }
    tile.run(Encode{set_, m, codeword});
    tile.run(Encrypt{set_, uniform_of(tile, pk), pk.packed.from(kSeedBytes), noise, codeword, ct});
  }

  // As the designers define them, the coins hash the public key's seed, and not b.
  void encrypt_hashed(Tile& tile, const CiphertextSink& ct, const Key& pk, In m) const {
    const Out coins = tile.scratch(kSeedBytes);
    tile.run(Sha2{256, {m, pk.packed.first(kSeedBytes)}, {coins}});
    encrypt(tile, ct, pk, m, coins);
  }

  void decrypt(Tile& tile, Out m, In s, In ct) const {
    const Out codeword = tile.scratch(p_.code.bytes());
    tile.run(Decrypt{set_, s, ct, codeword});
    tile.run(Decode{set_, codeword, m});
  }

  size_t set_;
  Parameters p_;
};

constexpr const char* kWithdrawn =
    "LAC left NIST's process after the second round, and no published known answers confirm this "
    "version of it";

// In the order of kSets.
constexpr std::array<Description, kSets.size()> kDescriptions{{
    {"LAC-128", Standing::kResearch, 1, kWithdrawn},
    {"LAC-192", Standing::kResearch, 3, kWithdrawn},
    {"LAC-256", Standing::kResearch, 5, kWithdrawn},
}};

}  // namespace
}  // namespace lac

void add_lac(SchemeList& schemes) {
  for (size_t set = 0; set < lac::kSets.size(); ++set) {
    schemes.push_back(std::make_unique<lac::Lac>(lac::kDescriptions[set], set));
  }
}

}  // namespace tensorkem
