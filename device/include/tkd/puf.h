/* The device's side of docs/puf-protocol.md. Call hello, answer and proof in turn. After any result
 * but TKD_OK the attempt is wiped: start again with a hello. */
#ifndef TKD_PUF_H
#define TKD_PUF_H

#include "tkd/platform.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An attempt's memory, from its KEM's sizes. */
#define TKD_PUF_BYTES(public_key, secret_key) (2 * (public_key) + TKD_KEY_BYTES + (secret_key))

/* It must outlast the attempt, and belongs in write-protected memory. */
typedef struct tkd_puf_config {
  uint8_t id[TKD_ID_BYTES];
  uint8_t gateway[TKD_ID_BYTES];
  const tkd_kem* kem; /* That of one of the six suites. */
  const tkd_crypto* crypto;
  const uint8_t* server_key;
  uint32_t key_version;
} tkd_puf_config;

/* Its members are private. */
typedef struct tkd_puf {
  const tkd_puf_config* config;
  uint8_t* memory;
  uint8_t k0[TKD_KEY_BYTES];
  uint8_t coins[3 * TKD_KEY_BYTES]; /* T || seed || F(k0, "reject", seed) */
  uint8_t ephemeral_coins[3 * TKD_KEY_BYTES];
  uint8_t awaits;
  bool has_failed;
} tkd_puf;

/* `hello` and `answer` point into `memory`. Leave them as they are until the next call, and keep
 * the messages that come in elsewhere. */
tkd_result tkd_puf_hello(tkd_puf* attempt, const tkd_puf_config* config, uint8_t* memory,
                         size_t size, tkd_bytes* hello);

/* `readout` is the PUF's memory, as it was at power-up. */
tkd_result tkd_puf_answer(tkd_puf* attempt, tkd_bytes challenge, tkd_bytes readout,
                          tkd_bytes* answer);

/* Ends the attempt and wipes it. Both outputs are zeros unless it succeeds. */
tkd_result tkd_puf_proof(tkd_puf* attempt, tkd_bytes test, uint8_t proof[TKD_KEY_BYTES],
                         uint8_t session_key[TKD_KEY_BYTES]);

/* Wipes an attempt to which the server has not replied. */
void tkd_puf_erase(tkd_puf* attempt);

#ifdef __cplusplus
}
#endif

#endif /* TKD_PUF_H */
