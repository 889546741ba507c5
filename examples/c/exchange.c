/* A thousand key exchanges in C99, on the best device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorkem/tensorkem.h>

enum { ITEMS = 1000 };

static void check(tkem_result result) {
  if (result == TKEM_OK) return;
  fprintf(stderr, "%s\n", tkem_last_error());
  exit(EXIT_FAILURE);
}

static tkem_output new_batch(const tkem_kem* kem, tkem_size which) {
  const size_t width = tkem_scheme_size(tkem_kem_scheme(kem), which);
  /* If there is no memory, the library refuses the null pointer. */
  return (tkem_output){.data = calloc(ITEMS, width), .rows = ITEMS, .width = width};
}

#define AS_INPUT(batch) \
  &(tkem_input) { .data = (batch).data, .rows = ITEMS, .width = (batch).width }

int main(void) {
  tkem_kem* kem = NULL;
  check(tkem_open(&kem, "ML-KEM-768", "auto", 0));
  const tkem_output public_keys = new_batch(kem, TKEM_PUBLIC_KEY_BYTES);
  const tkem_output secret_keys = new_batch(kem, TKEM_SECRET_KEY_BYTES);
  const tkem_output ciphertexts = new_batch(kem, TKEM_CIPHERTEXT_BYTES);
  const tkem_output sent = new_batch(kem, TKEM_SHARED_SECRET_BYTES);
  const tkem_output received = new_batch(kem, TKEM_SHARED_SECRET_BYTES);

  check(tkem_keygen(kem, &public_keys, &secret_keys, NULL, NULL));
  check(tkem_encaps(kem, &ciphertexts, &sent, AS_INPUT(public_keys), NULL, NULL));
  check(tkem_decaps(kem, &received, AS_INPUT(secret_keys), AS_INPUT(ciphertexts), NULL));

  const int agree = memcmp(sent.data, received.data, ITEMS * sent.width) == 0;
  printf("%d shared secrets %s\n", ITEMS, agree ? "agree" : "differ");

  free(public_keys.data);
  free(secret_keys.data);
  free(ciphertexts.data);
  free(sent.data);
  free(received.data);
  tkem_close(kem);
  return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
