/* What the device kit needs of a device. The kit itself has no heap, no I/O and no global state. */
#ifndef TKD_PLATFORM_H
#define TKD_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TKD_ID_BYTES 16
#define TKD_KEY_BYTES 32 /* Of a psk, an AES key, a hash, a tag and a PUF's session key. */
#define TKD_IV_BYTES 12
#define TKD_GCM_TAG_BYTES 16
#define TKD_MOST_SECRET_BYTES 64

typedef enum tkd_result {
  TKD_OK = 0,
  TKD_INVALID, /* An argument or a setting is out of range. */
  TKD_FAILED,  /* A callback has failed. The keys are wiped, and nothing wrong was sent. */
  TKD_LATER,   /* There is no room, or no key. */
  /* The rest say why a message was dropped. */
  TKD_MALFORMED,   /* Wrong type or length. Do both ends have the same mode and KEM? */
  TKD_TOO_LONG,    /* A payload longer than `largest_payload`. */
  TKD_WRONG_TAG,   /* Do both ends have the same key? */
  TKD_UNKNOWN_KEY, /* It is under a session key that this end lacks, as after a restart. */
  TKD_FORGED,      /* It does not decrypt. */
  TKD_REPEATED     /* It came before, or is too old. */
} tkd_result;

typedef struct tkd_bytes {
  const uint8_t* data;
  size_t size;
} tkd_bytes;

/* Hashes the pieces as one string. `digest` may be one of them. */
typedef int tkd_hash(void* context, uint8_t digest[TKD_KEY_BYTES], const tkd_bytes* pieces,
                     size_t count);

/* AES-256-GCM. The ciphertext ends in its tag. `output` is `input.data`, or lies apart from it. */
typedef int tkd_aead(void* context, uint8_t* output, const uint8_t key[TKD_KEY_BYTES],
                     const uint8_t nonce[TKD_IV_BYTES], tkd_bytes associated, tkd_bytes input);

/* Each returns 0 if it succeeds, and wipes what it has copied. psa/ has a set. */
typedef struct tkd_crypto {
  void* context;
  /* Must never repeat, not even after a reboot. */
  int (*random)(void* context, uint8_t* output, size_t size);
  tkd_hash* sha256; /* These three are for a sensor. */
  tkd_aead* seal;
  tkd_aead* open;
  tkd_hash* sha3_256; /* For a PUF responder. */
} tkd_crypto;

/* The functions are crypto_kem_keypair_derand, crypto_kem_enc_derand and crypto_kem_dec. A sensor
 * in mode 1 needs no `encapsulate`, and in mode 2 nothing else. */
typedef struct tkd_kem {
  const char* name; /* As `tensorkem schemes` spells it. */
  size_t public_key_bytes;
  size_t secret_key_bytes;
  size_t ciphertext_bytes;
  size_t shared_secret_bytes;
  size_t keypair_coin_bytes;
  size_t encapsulate_coin_bytes;
  int (*keypair)(uint8_t* pk, uint8_t* sk, const uint8_t* coins);
  int (*encapsulate)(uint8_t* ct, uint8_t* ss, const uint8_t* pk, const uint8_t* coins);
  int (*decapsulate)(uint8_t* ss, const uint8_t* ct, const uint8_t* sk);
} tkd_kem;

/* Sets bytes to zero, in a way that the compiler cannot leave out. */
void tkd_wipe(void* data, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* TKD_PLATFORM_H */
