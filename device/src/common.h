/* What the sensor and the PUF responder share. */
#ifndef TKD_COMMON_H
#define TKD_COMMON_H

#include <string.h>

#include "tkd/platform.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LITERAL(text) ((tkd_bytes){(const uint8_t*)(text), sizeof(text) - 1})
#define BYTES(data, size) ((tkd_bytes){(data), (size)})

enum { kSha256Block = 64, kSha3Block = 136, kMostMacPieces = 4 };

/* The time that it takes depends only on `size`. */
bool tkd_equal(const uint8_t* a, const uint8_t* b, size_t size);

/* Integers are big-endian. */
uint64_t tkd_load(const uint8_t* from, size_t size);
void tkd_store(uint8_t* to, size_t size, uint64_t value);

/* FIPS 198-1, of up to kMostMacPieces pieces, for a hash with blocks of `block` bytes. `tag` may
 * be one of them. Says whether the hash succeeded. */
bool tkd_hmac(tkd_hash* hash, void* context, size_t block, uint8_t tag[TKD_KEY_BYTES],
              const uint8_t key[TKD_KEY_BYTES], const tkd_bytes* pieces, size_t count);

#endif /* TKD_COMMON_H */
