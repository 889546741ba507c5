// ML-KEM, in the order of FIPS 203 and with its names. Numbers in the margin are the lines of its
// algorithms. Every view has a row for each item of a batch, and is empty if it is not given.
//
// A Hash lists its function, its inputs and its outputs. With {.first, .count} it runs `count`
// times, each with one more input byte, which counts up from `first`.
#include "schemes/mlkem/ml_kem.hpp"

#include "primitives/keccak/stages.hpp"
#include "schemes/mlkem/stages.hpp"
#include "search/seed_filter.hpp"

namespace tensorkem {
namespace mlkem {
namespace {

// Section 4.1.
constexpr keccak::Sponge kPrf = keccak::kShake256;
constexpr keccak::Sponge kH = keccak::kSha3_256;
constexpr keccak::Sponge kJ = keccak::kShake256;
constexpr keccak::Sponge kG = keccak::kSha3_512;

// Section 5, K-PKE. Its lattice stages take the PRF's bytes, and do SamplePolyCBD themselves.
class Pke {
 public:
  explicit Pke(const Parameters& p) : p_(p) {}

  // Algorithm 13, K-PKE.KeyGen. Â is left in `a_hat`, and t̂ in `t_hat`, if those are given.
  void keygen(Recorder& plan, Out ek, Out dk, In d, Out a_hat = {}, Out t_hat = {}) const {
    const Out rho = ek.last(kSeedBytes);
    const Out sigma = plan.scratch(kSeedBytes);
    const Out noise = plan.scratch(noise_bytes(p_.eta1) * 2 * p_.k);
    // 1      (ρ, σ) ← G(d ‖ k)
    plan.add("G(d || k)", Hash{kG, {d}, {rho, sigma}, {.first = p_.k, .count = 1}});
    // 3-7    Â[i, j] ← SampleNTT(ρ ‖ j ‖ i)
    a_hat = matrix(plan, rho, a_hat);
    // 8-15   s[i] and e[i] come from PRF_η1(σ, N), for N from 0 to 2k - 1
    plan.add("PRF(sigma, N)", Hash{kPrf, {sigma}, {noise}, {.first = 0, .count = 2 * p_.k}});
    // 16-18  ŝ ← NTT(s);  ê ← NTT(e);  t̂ ← Â ∘ ŝ + ê
    // 19-20  ek ← ByteEncode_12(t̂) ‖ ρ, where line 1 has put ρ;  dk ← ByteEncode_12(ŝ)
    plan.add("K-PKE.KeyGen",
             DeriveKeys{p_.k, {a_hat}, noise, ek.first(p_.vector_bytes()), dk, t_hat});
  }

  // Algorithm 14, K-PKE.Encrypt. A prepared key brings its Â. With a `status`, decoding t̂ also
  // makes the modulus check of section 7.2.
  void encrypt(Recorder& plan, const CiphertextSink& c, In ek, In a_hat, In m, In r,
               Out status) const {
    // 3-8    Â[i, j] ← SampleNTT(ρ ‖ j ‖ i)
    if (!a_hat) a_hat = matrix(plan, ek.last(kSeedBytes));
    // 9-17   y[i] comes from PRF_η1(r, N), and then e1[i] and e2 from PRF_η2(r, N)
    const size_t y_bytes = noise_bytes(p_.eta1) * p_.k;
    const Out noise = plan.scratch(y_bytes + noise_bytes(kEta2) * (p_.k + 1));
    if (p_.eta1 == kEta2) {
      plan.add("PRF(r, N)", Hash{kPrf, {r}, {noise}, {.first = 0, .count = 2 * p_.k + 1}});
    } else {
      plan.add("PRF_eta1(r, N)",
               Hash{kPrf, {r}, {noise.first(y_bytes)}, {.first = 0, .count = p_.k}});
      plan.add("PRF_eta2(r, N)",
               Hash{kPrf, {r}, {noise.from(y_bytes)}, {.first = p_.k, .count = p_.k + 1}});
    }
    // 2      t̂ ← ByteDecode_12(ek[0 : 384k])
    // 18-19  ŷ ← NTT(y);  u ← NTT⁻¹(Âᵀ ∘ ŷ) + e1
    // 20-21  μ ← Decompress_1(ByteDecode_1(m));  v ← NTT⁻¹(t̂ᵀ ∘ ŷ) + e2 + μ
    // 22-24  c ← ByteEncode_du(Compress_du(u)) ‖ ByteEncode_dv(Compress_dv(v))
    plan.add("K-PKE.Encrypt",
             Encrypt{p_.k, {a_hat}, ek.first(p_.vector_bytes()), noise, m, c, status});
  }

  // Algorithm 15, K-PKE.Decrypt.
  void decrypt(Recorder& plan, Out m, In dk, In c) const {
    // 1-5    u′ and v′ are decoded from c and decompressed;  ŝ ← ByteDecode_12(dk)
    // 6-7    w ← v′ - NTT⁻¹(ŝᵀ ∘ NTT(u′));  m ← ByteEncode_1(Compress_1(w))
    plan.add("K-PKE.Decrypt", Decrypt{p_.k, dk, c, m});
  }

  // Samples Â into `room`, or else into scratch. Â is public, even if ρ comes from a secret key.
  Out matrix(Recorder& plan, In rho, Out room = {}) const {
    const Out a_hat = room ? room : plan.public_scratch(p_.matrix_bytes());
    plan.add("SampleNTT", ExpandMatrix{p_.k, rho, a_hat});
    return a_hat;
  }

 private:
  Parameters p_;
};

// dk = dk_PKE ‖ ek ‖ H(ek) ‖ z
template <class View>
struct DecapsulationKey {
  View dk_pke;
  View ek;
  View h;
  View z;

  DecapsulationKey(const Parameters& p, View dk)
      : dk_pke(dk.first(p.vector_bytes())),
        ek(dk.slice(dk_pke.width, p.vector_bytes() + kSeedBytes)),
        h(dk.last(2 * kSeedBytes).first(kSeedBytes)),
        z(dk.last(kSeedBytes)) {}
};

// Table 3, and what a prepared key keeps.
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
          .public_expansion = p.matrix_bytes() + kSeedBytes,  // Â ‖ H(ek)
          .secret_expansion = p.matrix_bytes()};              // Â
}

// No part of the standard: the search for the seed d of a given ek. A candidate is kept only if its
// ρ starts as that of ek does.
class SeedFilter : public search::SeedFilter {
 public:
  explicit SeedFilter(const Parameters& p) : search::SeedFilter({sizes_of(p).public_key}), p_(p) {}

  [[nodiscard]] In clue_in(In ek) const override { return ek.last(kSeedBytes).first(8); }

  void filter(Target target, const Batch& batch, const search::Seeds& seeds, In /*table*/,
              Out /*gpu_scratch*/) const override {
    execute_on(target, FilterSeeds{p_.k, seeds}, batch);
  }

  void derive(Recorder& plan, Out ek, In d, In /*table*/) const override {
    Pke(p_).keygen(plan, ek, plan.scratch(p_.vector_bytes()), d);
  }

 private:
  Parameters p_;
};

// Sections 6 and 7. The runtime draws the randomness of algorithms 19 and 20, and checks lengths.
class MlKem : public Lattice {
 public:
  MlKem(const Description& description, const Parameters& p)
      : Lattice(description, sizes_of(p)), p_(p), pke_(p), seed_filter_(p) {}

  // Algorithm 16, ML-KEM.KeyGen_internal. The coins are d ‖ z.
  void keygen(Recorder& plan, Out ek, Out dk, In coins) const override {
    keygen_and_expand(plan, ek, dk, {}, coins);
  }
  void keygen_and_expand(Recorder& plan, Out ek, Out packed_dk, Out a_hat,
                         In coins) const override {
    const DecapsulationKey dk(p_, packed_dk);
    // 1-2    (ek, dk_PKE) ← K-PKE.KeyGen(d)
    pke_.keygen(plan, ek, dk.dk_pke, coins.first(kSeedBytes), a_hat,
                dk.ek.first(p_.vector_bytes()));
    // 3      dk ← dk_PKE ‖ ek ‖ H(ek) ‖ z, where all of ek but ρ is there already
    plan.add("H(ek)", Hash{kH, {ek}, {dk.h}});
    plan.add("rho into dk", Copy{{ek.last(kSeedBytes)}, dk.ek.last(kSeedBytes)});
    plan.add("z into dk", Copy{{coins.last(kSeedBytes)}, dk.z});
  }

  // Algorithm 17, ML-KEM.Encaps_internal. We check the key on the way instead of beforehand, and
  // the runtime then replaces the results of an item whose key has failed.
  void encaps(Recorder& plan, Out c, Out shared_secret, const Key& ek, In m) const override {
    const In a_hat = ek.expansion ? ek.expansion.first(p_.matrix_bytes()) : In{};
    const In h = ek.expansion ? ek.expansion.last(kSeedBytes) : hash_key(plan, ek.packed);
    const Out r = plan.scratch(kSeedBytes);
    // 1      (K, r) ← G(m ‖ H(ek))
    plan.add("G(m || H(ek))", Hash{kG, {m, h}, {shared_secret, r}});
    // 2      c ← K-PKE.Encrypt(ek, m, r)
    pke_.encrypt(plan, CiphertextSink::store(c), ek.packed, a_hat, m, r,
                 ek.checked ? Out{} : plan.status());
  }

  // Algorithm 18, ML-KEM.Decaps_internal, after the hash check, which a prepared key has passed.
  void decaps(Recorder& plan, Out shared_secret, const Key& key, In c) const override {
    if (!key.checked) check_secret(plan, key.packed);
    // 1-4    dk_PKE, ek, h and z are the parts of dk
    const DecapsulationKey dk(p_, key.packed);
    const Out m = plan.scratch(kSeedBytes);
    const Out r = plan.scratch(kSeedBytes);
    const Out accepted = plan.scratch(kSeedBytes);
    const Out rejected = plan.scratch(kSeedBytes);
    const Out differs = plan.scratch(1);
    // 5      m′ ← K-PKE.Decrypt(dk_PKE, c)
    pke_.decrypt(plan, m, dk.dk_pke, c);
    // 6      (K′, r′) ← G(m′ ‖ h)
    plan.add("G(m' || h)", Hash{kG, {m, dk.h}, {accepted, r}});
    // 7      K̄ ← J(z ‖ c)
    plan.add("J(z || c)", Hash{kJ, {dk.z, c}, {rejected}});
    // 8      c′ ← K-PKE.Encrypt(ek, m′, r′), which we compare with c as it is made, and never store
    pke_.encrypt(plan, CiphertextSink::compare(c, differs), dk.ek, key.expansion, m, r, {});
    // 9-12   K′ if c = c′, and otherwise K̄
    plan.add("implicit rejection", Select{differs, accepted, rejected, shared_secret});
  }

  // Section 7.2, the modulus check.
  void check_public(Recorder& plan, In ek) const override {
    plan.add("modulus check", CheckModulus{ek.first(p_.vector_bytes()), plan.status()});
  }

  // Section 7.3, the hash check.
  void check_secret(Recorder& plan, In packed) const override {
    const DecapsulationKey dk(p_, packed);
    plan.add("hash check", RequireEqual{hash_key(plan, dk.ek), dk.h, plan.status()});
  }

  void expand_public(Recorder& plan, Out expansion, In ek) const override {
    plan.add("H(ek)", Hash{kH, {ek}, {expansion.last(kSeedBytes)}});
    pke_.matrix(plan, ek.last(kSeedBytes), expansion.first(p_.matrix_bytes()));
  }

  void expand_secret(Recorder& plan, Out a_hat, In dk) const override {
    pke_.matrix(plan, DecapsulationKey(p_, dk).ek.last(kSeedBytes), a_hat);
  }

  // The standard does not approve K-PKE on its own.
  void pke_keygen(Recorder& plan, Out ek, Out dk, In d) const override {
    pke_.keygen(plan, ek, dk, d);
  }
  void pke_encrypt(Recorder& plan, Out c, In ek, In m, In r) const override {
    pke_.encrypt(plan, CiphertextSink::store(c), ek, {}, m, r, {});
  }
  void pke_decrypt(Recorder& plan, Out m, In dk, In c) const override {
    pke_.decrypt(plan, m, dk, c);
  }

  [[nodiscard]] const search::SeedFilter* seed_filter() const override { return &seed_filter_; }

 private:
  static In hash_key(Recorder& plan, In ek) {
    const Out h = plan.scratch(kSeedBytes);
    plan.add("H(ek)", Hash{kH, {ek}, {h}});
    return h;
  }

  Parameters p_;
  Pke pke_;
  SeedFilter seed_filter_;
};

// Section 8, for k = 2, 3 and 4.
constexpr Description kSets[] = {
    {.name = "ML-KEM-512",
     .standing = Standing::kStandard,
     .category = 1,
     .oid = "2.16.840.1.101.3.4.4.1",
     .hpke_id = 0x0040},
    {.name = "ML-KEM-768",
     .standing = Standing::kStandard,
     .category = 3,
     .oid = "2.16.840.1.101.3.4.4.2",
     .hpke_id = 0x0041},
    {.name = "ML-KEM-1024",
     .standing = Standing::kStandard,
     .category = 5,
     .oid = "2.16.840.1.101.3.4.4.3",
     .hpke_id = 0x0042},
};

}  // namespace

const Lattice& ml_kem_768() {
  static const Lattice& scheme = *new MlKem(kSets[1], parameters(3));
  return scheme;
}

}  // namespace mlkem

void add_mlkem(SchemeList& schemes) {
  for (int k = 2; const Description& set : mlkem::kSets) {
    schemes.push_back(std::make_unique<mlkem::MlKem>(set, mlkem::parameters(k++)));
  }
}

}  // namespace tensorkem
