#include "host.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <psa/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorkem/tensorkem.h>

#include "tkd_psa.h"

#define IN(bytes, size) (&(tkem_input){.data = (bytes), .rows = 1, .width = kem.size})
#define OUT(bytes, size) (&(tkem_output){.data = (bytes), .rows = 1, .width = kem.size})

static tkd_crypto crypto;
static tkd_kem kem;
static tkem_kem* engine;

void require(bool holds, const char* otherwise) {
  if (holds) return;
  (void)fprintf(stderr, "%s\n", otherwise);
  exit(EXIT_FAILURE);
}

bool from_hex(uint8_t* bytes, size_t size, const char* hex) {
  size_t got = 0;
  return OPENSSL_hexstr2buf_ex(bytes, size, &got, hex, '\0') == 1 && got == size;
}

static int sha3_256(void* context, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  (void)context;
  EVP_MD_CTX* hash = EVP_MD_CTX_new();
  bool ok = hash && EVP_DigestInit(hash, EVP_sha3_256());
  for (size_t i = 0; ok && i < count; ++i)
    ok = EVP_DigestUpdate(hash, pieces[i].data, pieces[i].size);
  ok = ok && EVP_DigestFinal(hash, digest, NULL);
  EVP_MD_CTX_free(hash);
  return !ok;
}

const tkd_crypto* host_crypto(void) {
  require(psa_crypto_init() == PSA_SUCCESS, "Mbed TLS cannot start");
  crypto = tkd_psa;
  crypto.sha3_256 = sha3_256;
  return &crypto;
}

static int keypair(uint8_t* pk, uint8_t* sk, const uint8_t* coins) {
  return tkem_keygen(engine, OUT(pk, public_key_bytes), OUT(sk, secret_key_bytes),
                     IN(coins, keypair_coin_bytes), NULL) != TKEM_OK;
}

static int encapsulate(uint8_t* ct, uint8_t* ss, const uint8_t* pk, const uint8_t* coins) {
  return tkem_encaps(engine, OUT(ct, ciphertext_bytes), OUT(ss, shared_secret_bytes),
                     IN(pk, public_key_bytes), IN(coins, encapsulate_coin_bytes), NULL) != TKEM_OK;
}

static int decapsulate(uint8_t* ss, const uint8_t* ct, const uint8_t* sk) {
  return tkem_decaps(engine, OUT(ss, shared_secret_bytes), IN(sk, secret_key_bytes),
                     IN(ct, ciphertext_bytes), NULL) != TKEM_OK;
}

const tkd_kem* host_kem(const char* name) {
  if (tkem_open(&engine, name, "cpu", 1) != TKEM_OK) require(false, tkem_last_error());
  const tkem_scheme* scheme = tkem_kem_scheme(engine);
  kem = (tkd_kem){.name = tkem_scheme_name(scheme),
                  .public_key_bytes = tkem_scheme_size(scheme, TKEM_PUBLIC_KEY_BYTES),
                  .secret_key_bytes = tkem_scheme_size(scheme, TKEM_SECRET_KEY_BYTES),
                  .ciphertext_bytes = tkem_scheme_size(scheme, TKEM_CIPHERTEXT_BYTES),
                  .shared_secret_bytes = tkem_scheme_size(scheme, TKEM_SHARED_SECRET_BYTES),
                  .keypair_coin_bytes = tkem_scheme_size(scheme, TKEM_KEYGEN_COIN_BYTES),
                  .encapsulate_coin_bytes = tkem_scheme_size(scheme, TKEM_ENCAPS_COIN_BYTES),
                  .keypair = keypair,
                  .encapsulate = encapsulate,
                  .decapsulate = decapsulate};
  return &kem;
}
