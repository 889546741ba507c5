#include "tkd_psa.h"

#include <psa/crypto.h>

static int draw(void* context, uint8_t* output, size_t size) {
  (void)context;
  return psa_generate_random(output, size);
}

static int hash(psa_algorithm_t algorithm, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  psa_hash_operation_t operation = psa_hash_operation_init();
  psa_status_t status = psa_hash_setup(&operation, algorithm);
  for (size_t i = 0; i < count && status == PSA_SUCCESS; ++i) {
    status = psa_hash_update(&operation, pieces[i].data, pieces[i].size);
  }
  size_t size = 0;
  if (status == PSA_SUCCESS) status = psa_hash_finish(&operation, digest, TKD_KEY_BYTES, &size);
  psa_hash_abort(&operation);
  return status;
}

static int sha256(void* context, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  (void)context;
  return hash(PSA_ALG_SHA_256, digest, pieces, count);
}

static int sha3_256(void* context, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  (void)context;
  return hash(PSA_ALG_SHA3_256, digest, pieces, count);
}

static int gcm(psa_key_usage_t usage, uint8_t* output, const uint8_t* key, const uint8_t* nonce,
               tkd_bytes associated, tkd_bytes input) {
  psa_key_attributes_t attributes = psa_key_attributes_init();
  psa_set_key_type(&attributes, PSA_KEY_TYPE_AES);
  psa_set_key_algorithm(&attributes, PSA_ALG_GCM);
  psa_set_key_usage_flags(&attributes, usage);
  psa_key_id_t id = 0;
  psa_status_t status = psa_import_key(&attributes, key, TKD_KEY_BYTES, &id);
  if (status != PSA_SUCCESS) return status;

  const bool sealing = usage == PSA_KEY_USAGE_ENCRYPT;
  size_t size = sealing ? input.size + TKD_GCM_TAG_BYTES : input.size - TKD_GCM_TAG_BYTES;
  status = (sealing ? psa_aead_encrypt : psa_aead_decrypt)(
      id, PSA_ALG_GCM, nonce, TKD_IV_BYTES, associated.data, associated.size, input.data,
      input.size, output, size, &size);
  psa_destroy_key(id);
  return status;
}

static int seal(void* context, uint8_t* output, const uint8_t* key, const uint8_t* nonce,
                tkd_bytes associated, tkd_bytes input) {
  (void)context;
  return gcm(PSA_KEY_USAGE_ENCRYPT, output, key, nonce, associated, input);
}

static int unseal(void* context, uint8_t* output, const uint8_t* key, const uint8_t* nonce,
                  tkd_bytes associated, tkd_bytes input) {
  (void)context;
  return gcm(PSA_KEY_USAGE_DECRYPT, output, key, nonce, associated, input);
}

const tkd_crypto tkd_psa = {
    .random = draw, .sha256 = sha256, .seal = seal, .open = unseal, .sha3_256 = sha3_256};
