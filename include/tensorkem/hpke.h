/* HPKE (RFC 9180) in batches: each item is one encapsulation and one message, enc || ciphertext.
 * The rules of tensorkem.h apply. The KEM is one that has the trait TKEM_HPKE. */
#ifndef TENSORKEM_HPKE_H
#define TENSORKEM_HPKE_H

#include "tensorkem/tensorkem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The standard's identifiers. */
enum {
  TKEM_HKDF_SHA256 = 0x0001,
  TKEM_HKDF_SHA384 = 0x0002,
  TKEM_HKDF_SHA512 = 0x0003,
  TKEM_SHAKE128 = 0x0010,
  TKEM_SHAKE256 = 0x0011
};
enum {
  TKEM_AES_128_GCM = 0x0001,
  TKEM_AES_256_GCM = 0x0002,
  TKEM_CHACHA20_POLY1305 = 0x0003,
  TKEM_EXPORT_ONLY = 0xFFFF
};

enum {
  TKEM_HPKE_TAG_BYTES = 16,
  TKEM_HPKE_MAX_MESSAGE_BYTES = 1 << 24, /* Also of `aad`. */
  TKEM_HPKE_MAX_INFO_BYTES = 65535,      /* Also of `psk`, `psk_id` and `export_context`. */
  TKEM_HPKE_MIN_SECRET_BYTES = 32        /* Of a `psk`, and of an `ikm`. */
};

/* A string of bytes for each item; all zeros make each empty. Without `offsets` they are the rows
 * of a batch, and one row may serve all items. With them, item i has the bytes of `rows.data` from
 * offsets[i] to offsets[i + 1], all in host memory, and `rows.width` and `rows.stride` are unused.
 */
typedef struct tkem_texts {
  tkem_input rows;
  const uint64_t* offsets;
} tkem_texts;

/* It has offsets if the input that it is made from has, and they must give each item its size. */
typedef struct tkem_texts_output {
  tkem_output rows;
  const uint64_t* offsets;
} tkem_texts_output;

/* The suite, the keys, and what both sides must agree on. Start from TKEM_HPKE_INIT. */
typedef struct tkem_hpke {
  size_t struct_size;
  unsigned kdf;
  unsigned aead;
  /* Give these two for packed keys. One may serve all items; a private one may be a seed. */
  const tkem_kem* kem;
  const tkem_input* keys;
  /* Or else these two for prepared keys, with an index as for tkem_encaps_prepared. */
  const tkem_keys* prepared;
  const tkem_input* index;

  tkem_texts info;
  tkem_texts aad;
  tkem_texts psk; /* Give both of these for the PSK mode, and neither for the base mode. */
  tkem_texts psk_id;
  tkem_texts export_context;
} tkem_hpke;
#define TKEM_HPKE_INIT \
  { sizeof(tkem_hpke), TKEM_HKDF_SHA256, TKEM_AES_256_GCM }

/* A private key is a seed of TKEM_KEYGEN_COIN_BYTES. With `ikm` this is DeriveKeyPair, with `coins`
 * the seeds are those, and with neither they are fresh. */
TKEM_CHECKED tkem_result tkem_hpke_keygen(const tkem_kem* kem, const tkem_output* public_keys,
                                          const tkem_output* private_keys, const tkem_input* ikm,
                                          const tkem_input* coins, const tkem_call* call);

/* An item of `sealed` is longer than its message by the KEM's ciphertext and a tag. With NULL
 * `messages` it is enc alone. `exported`, unless NULL, gets a secret as wide as its rows: at most
 * 255 hashes with HKDF, and 65,535 bytes with SHAKE. An item with a bad key is all zeros, and its
 * export is random. Repeating `coins` for one key repeats the AEAD's key and nonce. */
TKEM_CHECKED tkem_result tkem_hpke_seal(const tkem_hpke* hpke, const tkem_texts_output* sealed,
                                        const tkem_output* exported, const tkem_texts* messages,
                                        const tkem_input* coins, const tkem_call* call);

/* A forged, cut or misdirected item has the status TKEM_ITEM_INVALID_CIPHERTEXT, a message of zeros
 * and a random export. With offsets, an item that is too short for a tag has an empty message.
 * With NULL `messages`, `sealed` is enc alone, and nothing shows if that is damaged. */
TKEM_CHECKED tkem_result tkem_hpke_open(const tkem_hpke* hpke, const tkem_texts_output* messages,
                                        const tkem_output* exported, const tkem_texts* sealed,
                                        const tkem_call* call);

#ifdef __cplusplus
}
#endif

#endif /* TENSORKEM_HPKE_H */
