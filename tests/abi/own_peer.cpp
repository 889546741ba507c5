// Our own ML-KEM-512 behind the usual functions of one item, as a peer for scripts/time_peer.cpp.
#include "tensorkem/tensorkem.h"

namespace {

const tkem_kem* kem() {
  static tkem_kem* opened = nullptr;
  return opened || tkem_open(&opened, "ML-KEM-512", "cpu", 1) == TKEM_OK ? opened : nullptr;
}

}  // namespace

extern "C" {

TKEM_API int crypto_kem_keypair(uint8_t* pk, uint8_t* sk) {
  const tkem_output keys[] = {{pk, 1, 800}, {sk, 1, 1632}};
  return tkem_keygen(kem(), &keys[0], &keys[1], nullptr, nullptr);
}

TKEM_API int crypto_kem_enc(uint8_t* ct, uint8_t* ss, const uint8_t* pk) {
  const tkem_output made[] = {{ct, 1, 768}, {ss, 1, 32}};
  const tkem_input key{pk, 1, 800};
  return tkem_encaps(kem(), &made[0], &made[1], &key, nullptr, nullptr);
}

TKEM_API int crypto_kem_dec(uint8_t* ss, const uint8_t* ct, const uint8_t* sk) {
  const tkem_output secret{ss, 1, 32};
  const tkem_input given[] = {{sk, 1, 1632}, {ct, 1, 768}};
  return tkem_decaps(kem(), &secret, &given[0], &given[1], nullptr);
}
}
