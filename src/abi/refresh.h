/* The symmetric cryptography of docs/key-refresh.md, in batches, for the Python package's gateway.
 * This header is not installed. The rules of tensorkem.h apply, and all rows are in host memory.
 *
 * A link is auth || salt || context. An epoch's material is the tag of its ACK, and then its keys
 * and ivs as they are derived. An open record is a record's header followed by its plaintext. */
#ifndef TENSORKEM_REFRESH_H
#define TENSORKEM_REFRESH_H

#include "tensorkem/tensorkem.h"

#ifdef __cplusplus
extern "C" {
#endif

TKEM_CHECKED tkem_result tkem_refresh_link(const tkem_output* links, const tkem_input* psks,
                                           const tkem_input* contexts);

/* Appends to each body its tag. */
TKEM_CHECKED tkem_result tkem_refresh_tag(const tkem_output* messages, const tkem_input* links,
                                          const tkem_input* bodies);
/* Fails the items whose tag is wrong. */
TKEM_CHECKED tkem_result tkem_refresh_verify(const tkem_input* links, const tkem_input* messages,
                                             const tkem_call* call);

/* Derives each handshake's material, and writes its KEY message. `offered` is nonce || pk. */
TKEM_CHECKED tkem_result tkem_refresh_agree(const tkem_output* materials, const tkem_output* keys,
                                            const tkem_input* links, const tkem_input* epochs,
                                            const tkem_input* offered,
                                            const tkem_input* ciphertexts,
                                            const tkem_input* secrets);

/* `up` says whether the records go to the gateway. Opening fails the items that are forged. */
TKEM_CHECKED tkem_result tkem_refresh_seal(const tkem_output* records, const tkem_input* materials,
                                           const tkem_input* open_records, int up);
TKEM_CHECKED tkem_result tkem_refresh_open(const tkem_output* open_records,
                                           const tkem_input* materials, const tkem_input* records,
                                           int up, const tkem_call* call);

#ifdef __cplusplus
}
#endif

#endif /* TENSORKEM_REFRESH_H */
