/* Keys, tags and encryption. */
#include "parts.h"

static const char kLabel[] = "tensorkem refresh 1";
enum { kLabelBytes = sizeof kLabel - 1, kSeqBytes = 4, kWindow = 64 };

static void hmac(tkd_sensor* sensor, uint8_t* tag, const uint8_t* key, const tkd_bytes* pieces,
                 size_t count) {
  const tkd_crypto* crypto = sensor->config->crypto;
  sensor->session.has_failed |=
      !tkd_hmac(crypto->sha256, crypto->context, kSha256Block, tag, key, pieces, count);
}

/* RFC 5869, for whole blocks of output. */
static void hkdf(tkd_sensor* sensor, uint8_t (*output)[TKD_KEY_BYTES], uint8_t blocks,
                 const uint8_t* salt, tkd_bytes secret, tkd_bytes info, tkd_bytes more_info) {
  uint8_t key[TKD_KEY_BYTES];
  hmac(sensor, key, salt, &secret, 1);
  for (uint8_t i = 1; i <= blocks; ++i) {
    const tkd_bytes previous = i > 1 ? BYTES(output[i - 2], TKD_KEY_BYTES) : LITERAL("");
    const tkd_bytes pieces[] = {previous, info, more_info, {&i, 1}};
    hmac(sensor, output[i - 1], key, pieces, COUNT(pieces));
  }
  tkd_wipe(key, sizeof key);
}

/* The context, in two pieces. */
typedef struct context {
  uint8_t start[kLabelBytes + 2 * TKD_ID_BYTES + 2];
  tkd_bytes name;
} context;

static void write_context(context* made, const tkd_sensor_config* config) {
  made->name = BYTES((const uint8_t*)config->kem->name, strlen(config->kem->name));
  memcpy(made->start, kLabel, kLabelBytes);
  memcpy(made->start + kLabelBytes, config->gateway, TKD_ID_BYTES);
  memcpy(made->start + kLabelBytes + TKD_ID_BYTES, config->id, TKD_ID_BYTES);
  made->start[sizeof made->start - 2] = (uint8_t)config->mode;
  made->start[sizeof made->start - 1] = (uint8_t)made->name.size;
}

void tkd_draw(tkd_sensor* sensor, uint8_t* output, size_t size) {
  const tkd_crypto* crypto = sensor->config->crypto;
  sensor->session.has_failed |= crypto->random(crypto->context, output, size) != 0;
}

void tkd_derive_link(tkd_sensor* sensor) {
  static const uint8_t no_salt[TKD_KEY_BYTES] = {0};
  context info;
  uint8_t keys[2][TKD_KEY_BYTES];
  write_context(&info, sensor->config);
  hkdf(sensor, keys, COUNT(keys), no_salt, BYTES(sensor->config->psk, TKD_KEY_BYTES),
       BYTES(info.start, sizeof info.start), info.name);
  memcpy(sensor->session.auth, keys[0], TKD_KEY_BYTES);
  memcpy(sensor->session.salt, keys[1], TKD_KEY_BYTES);
  tkd_wipe(keys, sizeof keys);
}

static void hash_transcript(tkd_sensor* sensor, uint8_t* digest, const uint8_t* ciphertext) {
  const tkd_sensor_config* config = sensor->config;
  context start;
  write_context(&start, config);
  const tkd_bytes pieces[] = {
      {start.start, sizeof start.start},
      start.name,
      {sensor->offer + kEpochAt, kEpochBytes},
      {sensor->offer + kOfferNonceAt, TKD_KEY_BYTES + config->kem->public_key_bytes},
      {ciphertext, config->kem->ciphertext_bytes}};
  sensor->session.has_failed |=
      config->crypto->sha256(config->crypto->context, digest, pieces, COUNT(pieces)) != 0;
}

void tkd_derive_epoch(tkd_sensor* sensor, tkd_epoch* epoch, const uint8_t* ciphertext,
                      uint8_t* secret) {
  const size_t secret_bytes = sensor->config->kem->shared_secret_bytes;
  uint8_t transcript[TKD_KEY_BYTES];
  uint8_t keys[4][TKD_KEY_BYTES]; /* confirm, then the keys and ivs */
  hash_transcript(sensor, transcript, ciphertext);
  hkdf(sensor, keys, COUNT(keys), sensor->session.salt, BYTES(secret, secret_bytes),
       BYTES(transcript, sizeof transcript), LITERAL(""));
  tkd_wipe(secret, secret_bytes);

  memset(epoch, 0, sizeof *epoch);
  epoch->born = sensor->now;
  epoch->dies = sensor->now + or_default(sensor->config->expiry_ms, kExpiryMs);
  memcpy(epoch->number, sensor->offer + kEpochAt, kEpochBytes);
  memcpy(epoch->nonce, sensor->offer + kOfferNonceAt, TKD_KEY_BYTES);
  const uint8_t* up = (const uint8_t*)keys + TKD_KEY_BYTES;
  memcpy(epoch->up, up, sizeof epoch->up);
  memcpy(epoch->down, up + sizeof epoch->up, sizeof epoch->down);
  uint8_t header[kBodyAt];
  tkd_write_header(header, kAck, epoch->number);
  hmac(sensor, epoch->ack_tag, keys[0], &BYTES(header, sizeof header), 1);
  tkd_wipe(keys, sizeof keys);
}

void tkd_write_header(uint8_t* message, uint8_t type, const uint8_t* epoch) {
  message[0] = kVersion;
  message[1] = type;
  memcpy(message + kEpochAt, epoch, kEpochBytes);
}

void tkd_write_ack(uint8_t message[kAckBytes], const tkd_epoch* epoch) {
  tkd_write_header(message, kAck, epoch->number);
  memcpy(message + kBodyAt, epoch->ack_tag, TKD_KEY_BYTES);
}

void tkd_write_tag(tkd_sensor* sensor, uint8_t* message, size_t size) {
  const tkd_bytes body = {message, size - TKD_KEY_BYTES};
  hmac(sensor, message + body.size, sensor->session.auth, &body, 1);
}

tkd_result tkd_check_tag(tkd_sensor* sensor, tkd_bytes message, size_t size) {
  if (message.size != size) return TKD_MALFORMED;
  const tkd_bytes body = {message.data, size - TKD_KEY_BYTES};
  uint8_t tag[TKD_KEY_BYTES];
  hmac(sensor, tag, sensor->session.auth, &body, 1);
  const bool holds =
      !sensor->session.has_failed && tkd_equal(tag, body.data + body.size, sizeof tag);
  tkd_wipe(tag, sizeof tag);
  return holds ? TKD_OK : TKD_WRONG_TAG;
}

void tkd_publish(tkd_sensor* sensor, const uint8_t* message, size_t size) {
  if (sensor->session.has_failed) return;
  sensor->config->publish(sensor->config->context, BYTES(message, size));
}

/* `keys` is a key and an iv. The output goes to the sensor's `record`, behind its header. */
static bool crypt(tkd_sensor* sensor, tkd_aead* function, const uint8_t* keys, tkd_bytes record) {
  uint8_t nonce[TKD_IV_BYTES];
  memcpy(nonce, keys + TKD_KEY_BYTES, sizeof nonce);
  for (size_t i = 0; i < kSeqBytes; ++i) {
    nonce[sizeof nonce - kSeqBytes + i] ^= record.data[kBodyAt + i];
  }
  const int status = function(sensor->config->crypto->context, sensor->record + kPlaintextAt, keys,
                              nonce, BYTES(record.data, kPlaintextAt),
                              BYTES(record.data + kPlaintextAt, record.size - kPlaintextAt));
  tkd_wipe(nonce, sizeof nonce);
  return status == 0;
}

bool tkd_seal(tkd_sensor* sensor, uint8_t type, size_t size) {
  tkd_epoch* epoch = &sensor->session.epochs[kCurrent];
  const bool has_key = tkd_sensor_has_key(sensor, sensor->now) && !sensor->session.has_failed;
  if (has_key) {
    tkd_write_header(sensor->record, type, epoch->number);
    tkd_store(sensor->record + kBodyAt, kSeqBytes, epoch->sent++);
    const tkd_bytes plain = {sensor->record, kPlaintextAt + size};
    sensor->session.has_failed |= !crypt(sensor, sensor->config->crypto->seal, epoch->up, plain);
    tkd_publish(sensor, sensor->record, kRecordOverhead + size);
  }
  tkd_wipe(sensor->record + kPlaintextAt, size);
  return has_key;
}

tkd_result tkd_open(tkd_sensor* sensor, tkd_epoch* epoch, tkd_bytes message) {
  const uint64_t end = tkd_load(message.data + kBodyAt, kSeqBytes) + 1;
  const uint64_t age = end < epoch->received ? epoch->received - end : 0;
  if (end <= epoch->received && (age >= kWindow || (epoch->window >> age & 1) != 0)) {
    return TKD_REPEATED;
  }
  if (!crypt(sensor, sensor->config->crypto->open, epoch->down, message)) return TKD_FORGED;
  if (end > epoch->received) {
    const uint64_t step = end - epoch->received;
    epoch->window = step < kWindow ? epoch->window << step : 0;
    epoch->received = end;
  }
  epoch->window |= (uint64_t)1 << age;
  return TKD_OK;
}
