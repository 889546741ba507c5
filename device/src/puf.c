/* The names are those of docs/puf-protocol.md. The attempt's memory holds the hello, and later the
 * answer, which is pk || epk || tag. Behind that is room for one secret key: each key pair is made
 * again from its coins when the test comes. */
#include "tkd/puf.h"

#include "common.h"

enum { kNothing, kChallenge, kTest };
enum { kCells = 256, kCellBytes = 4, kChallengeBytes = 2 * TKD_KEY_BYTES + kCells * kCellBytes };
enum { kIdAt = 2, kGatewayAt = 18, kKeyVersionAt = 34, kCiphertextAt = 38 };
enum { kSeedAt = TKD_KEY_BYTES, kRejectAt = 2 * TKD_KEY_BYTES }; /* In `coins`, after T. */

/* With the zero that ends it. */
#define LABEL(text) ((tkd_bytes){(const uint8_t*)(text), sizeof(text)})
#define HASH(data) BYTES(data, TKD_KEY_BYTES)

/* 0 if it has none. */
static uint8_t suite_of(const tkd_kem* kem) {
  static const char names[][12] = {"LightSaber", "Saber",      "FireSaber",
                                   "ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"};
  for (size_t i = 0; i < COUNT(names); ++i) {
    if (strcmp(kem->name, names[i]) == 0) return (uint8_t)(i + 1);
  }
  return 0;
}

static size_t memory_bytes(const tkd_kem* kem) {
  return TKD_PUF_BYTES(kem->public_key_bytes, kem->secret_key_bytes);
}

static bool is_sound(const tkd_puf_config* config) {
  const tkd_kem* kem = config->kem;
  const tkd_crypto* crypto = config->crypto;
  if (!kem || !kem->name || !crypto || !config->server_key) return false;
  const uint8_t suite = suite_of(kem);
  return suite != 0 && kem->keypair && kem->encapsulate && kem->decapsulate && crypto->random &&
         crypto->sha3_256 && kem->keypair_coin_bytes == (suite <= 3 ? 96 : 64) &&
         kem->encapsulate_coin_bytes == TKD_KEY_BYTES &&
         kem->shared_secret_bytes == TKD_KEY_BYTES &&
         kCiphertextAt + kem->ciphertext_bytes <= memory_bytes(kem);
}

static void draw(tkd_puf* attempt, uint8_t* output, size_t size) {
  const tkd_crypto* crypto = attempt->config->crypto;
  attempt->has_failed |= crypto->random(crypto->context, output, size) != 0;
}

static void h(tkd_puf* attempt, uint8_t* digest, tkd_bytes a, tkd_bytes b, tkd_bytes c) {
  const tkd_crypto* crypto = attempt->config->crypto;
  const tkd_bytes pieces[] = {a, b, c};
  attempt->has_failed |= crypto->sha3_256(crypto->context, digest, pieces, COUNT(pieces)) != 0;
}

/* F(key, label, x || y) */
static void f(tkd_puf* attempt, uint8_t* tag, const uint8_t* key, tkd_bytes label, tkd_bytes x,
              tkd_bytes y) {
  const tkd_crypto* crypto = attempt->config->crypto;
  const tkd_bytes pieces[] = {label, x, y};
  attempt->has_failed |=
      !tkd_hmac(crypto->sha3_256, crypto->context, kSha3Block, tag, key, pieces, COUNT(pieces));
}

static bool has_tag(tkd_puf* attempt, tkd_bytes message, const uint8_t* key, tkd_bytes label,
                    const uint8_t* hash) {
  uint8_t tag[TKD_KEY_BYTES];
  f(attempt, tag, key, label, HASH(hash), LITERAL(""));
  const bool holds =
      !attempt->has_failed && tkd_equal(tag, message.data + message.size - sizeof tag, sizeof tag);
  tkd_wipe(tag, sizeof tag);
  return holds;
}

static uint8_t* secret_key_of(const tkd_puf* attempt) {
  return attempt->memory + 2 * attempt->config->kem->public_key_bytes + TKD_KEY_BYTES;
}

/* Pair 0 is the PUF's, and pair 1 the ephemeral one. */
static void make_pair(tkd_puf* attempt, size_t pair) {
  const tkd_kem* kem = attempt->config->kem;
  const uint8_t* own = attempt->coins + sizeof attempt->coins - kem->keypair_coin_bytes;
  attempt->has_failed |=
      kem->keypair(attempt->memory + pair * kem->public_key_bytes, secret_key_of(attempt),
                   pair == 0 ? own : attempt->ephemeral_coins) != 0;
}

/* Distinct, and inside the readout. */
static bool are_sound(const uint8_t* cells, size_t readout_bytes) {
  for (const uint8_t* cell = cells; cell < cells + kCells * kCellBytes; cell += kCellBytes) {
    if (tkd_load(cell, kCellBytes) >> 3 >= readout_bytes) return false;
    for (const uint8_t* other = cells; other < cell; other += kCellBytes) {
      if (memcmp(other, cell, kCellBytes) == 0) return false;
    }
  }
  return true;
}

static tkd_result end(tkd_puf* attempt, tkd_result result) {
  if (attempt->has_failed) result = TKD_FAILED;
  if (result != TKD_OK) tkd_puf_erase(attempt);
  return result;
}

tkd_result tkd_puf_hello(tkd_puf* attempt, const tkd_puf_config* config, uint8_t* memory,
                         size_t size, tkd_bytes* hello) {
  *hello = BYTES(NULL, 0);
  tkd_wipe(attempt, sizeof *attempt);
  if (!is_sound(config) || size < memory_bytes(config->kem)) return TKD_INVALID;
  attempt->config = config;
  attempt->memory = memory;
  attempt->awaits = kChallenge;

  memory[0] = 1;
  memory[1] = suite_of(config->kem);
  memcpy(memory + kIdAt, config->id, TKD_ID_BYTES);
  memcpy(memory + kGatewayAt, config->gateway, TKD_ID_BYTES);
  tkd_store(memory + kKeyVersionAt, 4, config->key_version);
  uint8_t coins[TKD_KEY_BYTES];
  draw(attempt, coins, sizeof coins);
  attempt->has_failed |=
      config->kem->encapsulate(memory + kCiphertextAt, attempt->k0, config->server_key, coins) != 0;
  tkd_wipe(coins, sizeof coins);
  if (!attempt->has_failed) *hello = BYTES(memory, kCiphertextAt + config->kem->ciphertext_bytes);
  return end(attempt, TKD_OK);
}

tkd_result tkd_puf_answer(tkd_puf* attempt, tkd_bytes challenge, tkd_bytes readout,
                          tkd_bytes* answer) {
  *answer = BYTES(NULL, 0);
  if (attempt->awaits != kChallenge) return end(attempt, TKD_INVALID);
  if (challenge.size != kChallengeBytes) return end(attempt, TKD_MALFORMED);
  const tkd_kem* kem = attempt->config->kem;
  const uint8_t* const k0 = attempt->k0;
  const uint8_t* const cells = challenge.data + TKD_KEY_BYTES;
  uint8_t* const t = attempt->coins;
  uint8_t* const seed = attempt->coins + kSeedAt;

  h(attempt, t, LITERAL("tensorkem rbc 1"),
    BYTES(attempt->memory, kCiphertextAt + kem->ciphertext_bytes),
    BYTES(challenge.data, challenge.size - TKD_KEY_BYTES));
  if (!has_tag(attempt, challenge, k0, LABEL("challenge"), t)) return end(attempt, TKD_WRONG_TAG);
  if (!are_sound(cells, readout.size)) return end(attempt, TKD_MALFORMED);

  f(attempt, seed, k0, LABEL("pad"), HASH(t), LITERAL(""));
  for (size_t j = 0; j < kCells; ++j) {
    const uint32_t cell = (uint32_t)tkd_load(cells + j * kCellBytes, kCellBytes);
    seed[j >> 3] ^= (uint8_t)((readout.data[cell >> 3] >> (cell & 7) & 1) << (j & 7));
  }
  f(attempt, attempt->coins + kRejectAt, k0, LABEL("reject"), HASH(seed), LITERAL(""));
  draw(attempt, attempt->ephemeral_coins, kem->keypair_coin_bytes);
  make_pair(attempt, 0);
  make_pair(attempt, 1);
  tkd_wipe(secret_key_of(attempt), kem->secret_key_bytes);

  const tkd_bytes keys = {attempt->memory, 2 * kem->public_key_bytes};
  f(attempt, attempt->memory + keys.size, k0, LABEL("answer"), HASH(t), keys);
  attempt->awaits = kTest;
  if (!attempt->has_failed) *answer = BYTES(keys.data, keys.size + TKD_KEY_BYTES);
  return end(attempt, TKD_OK);
}

tkd_result tkd_puf_proof(tkd_puf* attempt, tkd_bytes test, uint8_t proof[TKD_KEY_BYTES],
                         uint8_t session_key[TKD_KEY_BYTES]) {
  tkd_wipe(proof, TKD_KEY_BYTES);
  tkd_wipe(session_key, TKD_KEY_BYTES);
  if (attempt->awaits != kTest) return end(attempt, TKD_INVALID);
  const tkd_kem* kem = attempt->config->kem;
  if (test.size != 2 * kem->ciphertext_bytes + TKD_KEY_BYTES) return end(attempt, TKD_MALFORMED);

  uint8_t secrets[2 * TKD_KEY_BYTES]; /* k1 || k2 */
  uint8_t u[TKD_KEY_BYTES];
  uint8_t k[TKD_KEY_BYTES];
  for (size_t pair = 0; pair < 2; ++pair) {
    make_pair(attempt, pair);
    attempt->has_failed |=
        kem->decapsulate(secrets + pair * TKD_KEY_BYTES, test.data + pair * kem->ciphertext_bytes,
                         secret_key_of(attempt)) != 0;
  }
  h(attempt, u, HASH(attempt->coins), BYTES(attempt->memory, 2 * kem->public_key_bytes),
    BYTES(test.data, 2 * kem->ciphertext_bytes));
  f(attempt, k, attempt->k0, LABEL("key"), BYTES(secrets, sizeof secrets), HASH(u));
  const bool holds = has_tag(attempt, test, k, LABEL("server"), u);
  if (holds) {
    f(attempt, proof, k, LABEL("device"), HASH(u), LITERAL(""));
    f(attempt, session_key, k, LABEL("export"), HASH(u), LITERAL(""));
  }
  if (attempt->has_failed) {
    tkd_wipe(proof, TKD_KEY_BYTES);
    tkd_wipe(session_key, TKD_KEY_BYTES);
  }
  tkd_wipe(secrets, sizeof secrets);
  tkd_wipe(k, sizeof k);
  const tkd_result result = end(attempt, holds ? TKD_OK : TKD_WRONG_TAG);
  tkd_puf_erase(attempt);
  return result;
}

void tkd_puf_erase(tkd_puf* attempt) {
  if (attempt->config) tkd_wipe(attempt->memory, memory_bytes(attempt->config->kem));
  tkd_wipe(attempt, sizeof *attempt);
}
