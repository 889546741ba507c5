#include "common.h"

void tkd_wipe(void* data, size_t size) {
  volatile uint8_t* bytes = data;
  for (size_t i = 0; i < size; ++i) bytes[i] = 0;
}

bool tkd_equal(const uint8_t* a, const uint8_t* b, size_t size) {
  volatile uint8_t difference = 0; /* So that the compiler cannot stop at the first. */
  for (size_t i = 0; i < size; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

uint64_t tkd_load(const uint8_t* from, size_t size) {
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8 | from[i];
  return value;
}

void tkd_store(uint8_t* to, size_t size, uint64_t value) {
  for (; size > 0; value >>= 8) to[--size] = (uint8_t)value;
}

bool tkd_hmac(tkd_hash* hash, void* context, size_t block, uint8_t tag[TKD_KEY_BYTES],
              const uint8_t key[TKD_KEY_BYTES], const tkd_bytes* pieces, size_t count) {
  uint8_t padded[kSha3Block];
  tkd_bytes all[1 + kMostMacPieces] = {{padded, block}};
  memcpy(all + 1, pieces, count * sizeof *pieces);
  for (size_t i = 0; i < block; ++i) padded[i] = (i < TKD_KEY_BYTES ? key[i] : 0) ^ 0x36;
  bool succeeded = hash(context, tag, all, 1 + count) == 0;

  for (size_t i = 0; i < block; ++i) padded[i] ^= 0x36 ^ 0x5C;
  all[1] = BYTES(tag, TKD_KEY_BYTES);
  succeeded = succeeded && hash(context, tag, all, 2) == 0;
  tkd_wipe(padded, block);
  return succeeded;
}
