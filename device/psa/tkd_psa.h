/* The kit's callbacks, over the PSA Crypto API. Call psa_crypto_init first. */
#ifndef TKD_PSA_H
#define TKD_PSA_H

#include "tkd/platform.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Its `sha3_256` needs an implementation that has PSA_ALG_SHA3_256, and fails otherwise. */
extern const tkd_crypto tkd_psa;

#ifdef __cplusplus
}
#endif

#endif /* TKD_PSA_H */
