/* What a Linux host gives both examples. A failure ends the program. */
#ifndef HOST_H
#define HOST_H

#include "tkd/platform.h"

void require(bool holds, const char* otherwise);

/* Mbed TLS through PSA, and OpenSSL for SHA-3, which Mbed TLS 2 lacks. */
const tkd_crypto* host_crypto(void);

/* libtensorkem stands in for a device's own crypto_kem_* functions. */
const tkd_kem* host_kem(const char* name);

/* Says whether `hex` is exactly that many bytes. */
bool from_hex(uint8_t* bytes, size_t size, const char* hex);

#endif /* HOST_H */
