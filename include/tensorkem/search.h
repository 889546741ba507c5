/* tensorkem: the search for the seed of a public key, near a known seed. This is C99.
 *
 * It serves response-based cryptography, where a device makes its key from a noisy fingerprint.
 * Handles, results and thread safety are those of tensorkem.h. The time that a search takes depends
 * on which bits differ, unless it is exhaustive.
 */
#ifndef TENSORKEM_SEARCH_H
#define TENSORKEM_SEARCH_H

#include "tensorkem/tensorkem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Seeds are tried in the order of their ranks, from rank 0, which is the base itself. Bit i of a
 * seed is bit i % 8 of byte i / 8. Start from TKEM_SEARCH_INIT. */
typedef struct tkem_search_options {
  size_t struct_size;
  int max_distance; /* The most bits that may differ: 0 to 32. */
  int exhaustive;   /* Whether to go on after a match. */
  double seconds;   /* The time limit of the whole call, or 0 for none. */
  /* NULL for the nearest seeds first. Otherwise 256 chances of a flip, for the likeliest first. */
  const double* error_rates;
  /* One share of the ranks, for a budget or for one machine among many. Ranks end at 2^62. */
  uint64_t first_rank;
  uint64_t max_candidates;
} tkem_search_options;
#define TKEM_SEARCH_INIT \
  { sizeof(tkem_search_options), 4, 0, 20.0, NULL, 0, UINT64_MAX }

typedef struct tkem_search_result {
  uint8_t seed[32];    /* Zeros without a match. */
  uint64_t rank;       /* Of the match. */
  uint64_t candidates; /* The seeds that were tried. */
  int32_t distance;    /* Of the match, or -1. */
  int32_t timed_out;   /* Whether the time limit left the search unfinished. */
} tkem_search_result;

/* Runs one search for each row of `bases` (32 bytes) and `public_keys`, both in host memory, on the
 * KEM's device. `results` has as many entries. The searches advance together, low ranks first.
 *
 * For LightSaber, Saber and FireSaber the seed is bytes 32 to 63 of the key generation's coins, and
 * the matrix is the public key's own. For ML-KEM it is d. Only the whole public key is a match.
 * Of `call`, only `should_stop` and its context are used. */
TKEM_CHECKED tkem_result tkem_search(const tkem_kem* kem, tkem_search_result* results,
                                     const tkem_input* bases, const tkem_input* public_keys,
                                     const tkem_search_options* options, const tkem_call* call);

#ifdef __cplusplus
}
#endif

#endif /* TENSORKEM_SEARCH_H */
