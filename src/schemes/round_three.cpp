#include "schemes/round_three.hpp"

namespace tensorkem {

RoundThreeKem::RoundThreeKem(const Description& description, const Inner& inner)
    : Scheme(description, {.public_key = inner.public_vector + kSeedBytes,
                           .secret_key = inner.secret_key + inner.public_vector + 3 * kSeedBytes,
                           .ciphertext = inner.ciphertext,
                           .shared_secret = kSeedBytes,
                           .keygen_coins = inner.keygen_coins + kSeedBytes,
                           .encaps_coins = kSeedBytes,
                           .pke_secret_key = inner.secret_key,
                           .pke_ciphertext = inner.ciphertext,
                           .pke_message = kSeedBytes,
                           .pke_keygen_coins = inner.keygen_coins,
                           .pke_encrypt_coins = kSeedBytes,
                           .pke_message_coins = kSeedBytes,
                           .public_expansion = inner.matrix + kSeedBytes,  // A || H(pk)
                           .secret_expansion = inner.matrix}) {}

void RoundThreeKem::keygen(Tile& tile, Out pk, Out sk, In coins) const {
  const size_t s_bytes = sizes().pke_secret_key;
  pke_keygen(tile, pk, sk.first(s_bytes), coins.first(sizes().pke_keygen_coins));
  tile.run(Copy{{pk, public_hash(tile, pk), coins.last(kSeedBytes)}, sk.from(s_bytes)});
}

void RoundThreeKem::encaps(Tile& tile, Out ct, Out shared_secret, const Key& pk, In coins) const {
  const In h = pk.expansion ? pk.expansion.last(kSeedBytes) : public_hash(tile, pk.packed);
  const In matrix = pk.expansion ? pk.expansion.first(sizes().secret_expansion) : In{};
  const Out m = tile.scratch(kSeedBytes);
  const Out prekey = tile.scratch(kSeedBytes);
  const Out r = tile.scratch(kSeedBytes);
  hash(tile, Role::kH, {coins}, {m});
  hash(tile, Role::kG, {m, h}, {prekey, r});
  encrypt(tile, CiphertextSink::store(ct), pk.packed, matrix, m, r);
  hash(tile, Role::kKdf, {prekey, public_hash(tile, ct)}, {shared_secret});
}

void RoundThreeKem::decaps(Tile& tile, Out shared_secret, const Key& sk, In ct) const {
  const In s = sk.packed.first(sizes().pke_secret_key);
  const In h = sk.packed.last(2 * kSeedBytes).first(kSeedBytes);
  const In z = sk.packed.last(kSeedBytes);
  const Out m = tile.scratch(kSeedBytes);
  const Out prekey = tile.scratch(kSeedBytes);
  const Out r = tile.scratch(kSeedBytes);
  const Out differs = tile.scratch(1);
  decrypt(tile, m, s, ct, sk.checked ? Out{} : tile.status());
  hash(tile, Role::kG, {m, h}, {prekey, r});
  encrypt(tile, CiphertextSink::compare(ct, differs), public_key_in(sk.packed), sk.expansion, m, r);
  tile.run(Select{differs, prekey, z, prekey});
  hash(tile, Role::kKdf, {prekey, public_hash(tile, ct)}, {shared_secret});
}

void RoundThreeKem::pke_encrypt(Tile& tile, Out ct, In pk, In m, In r) const {
  encrypt(tile, CiphertextSink::store(ct), pk, {}, m, r);
}

void RoundThreeKem::pke_decrypt(Tile& tile, Out m, In s, In ct) const {
  decrypt(tile, m, s, ct, tile.status());
}

void RoundThreeKem::expand_public(Tile& tile, Out expansion, In pk) const {
  expand_matrix(tile, expansion.first(sizes().secret_expansion), pk.last(kSeedBytes));
  hash(tile, Role::kH, {pk}, {expansion.last(kSeedBytes)});
}

void RoundThreeKem::expand_secret(Tile& tile, Out expansion, In sk) const {
  expand_matrix(tile, expansion, public_key_in(sk).last(kSeedBytes));
}

In RoundThreeKem::matrix_of(Tile& tile, In pk) const {
  const Out matrix = tile.open_scratch(sizes().secret_expansion);
  expand_matrix(tile, matrix, pk.last(kSeedBytes));
  return matrix;
}

In RoundThreeKem::public_hash(Tile& tile, In bytes) const {
  const Out h = tile.open_scratch(kSeedBytes);
  hash(tile, Role::kH, {bytes}, {h});
  return h;
}

In RoundThreeKem::public_key_in(In sk) const {
  return sk.slice(sizes().pke_secret_key, sizes().public_key);
}

}  // namespace tensorkem
