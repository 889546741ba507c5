/* The public calls. */
#include "parts.h"

enum { kMostReadings = 1024, kPublishOverhead = 87 };

static bool is_holder(const tkd_sensor* sensor) { return sensor->config->mode == 1; }

static bool is_sound(const tkd_sensor_config* config) {
  const tkd_kem* kem = config->kem;
  const tkd_crypto* crypto = config->crypto;
  if (!kem || !kem->name || !crypto || !config->publish) return false;
  const bool has_kem =
      config->mode == 1 ? kem->keypair && kem->decapsulate : config->mode == 2 && kem->encapsulate;
  const uint32_t expiry_ms = or_default(config->expiry_ms, kExpiryMs);
  const uint32_t expiry_messages = or_default(config->expiry_messages, kExpiryMessages);
  return has_kem && crypto->random && crypto->sha256 && crypto->seal && crypto->open &&
         kem->shared_secret_bytes != 0 && kem->shared_secret_bytes <= TKD_MOST_SECRET_BYTES &&
         config->largest_payload != 0 && config->largest_payload <= TKD_LARGEST_PAYLOAD &&
         config->readings != 0 && config->readings <= kMostReadings && expiry_ms <= kExpiryMs &&
         expiry_messages <= kExpiryMessages &&
         (config->mode == 1 || or_default(config->refresh_ms, kRefreshMs) < expiry_ms);
}

static size_t memory_bytes(const tkd_sensor_config* config) {
  const tkd_kem* kem = config->kem;
  return config->mode == 1
             ? TKD_MODE_1_BYTES(kem->public_key_bytes, kem->secret_key_bytes,
                                kem->keypair_coin_bytes, config->largest_payload, config->readings)
             : TKD_MODE_2_BYTES(kem->public_key_bytes, kem->ciphertext_bytes,
                                kem->encapsulate_coin_bytes, config->largest_payload,
                                config->readings);
}

static void begin(tkd_sensor* sensor, tkd_time now) {
  sensor->now = now;
  if (sensor->session.has_started) return;
  sensor->session.has_started = true;
  tkd_derive_link(sensor);
  if (is_holder(sensor)) tkd_holder_start(sensor);
}

static tkd_result end(tkd_sensor* sensor, tkd_result result) {
  if (!sensor->session.has_failed) return result;
  tkd_wipe(&sensor->session, sizeof sensor->session);
  tkd_wipe(sensor->offer, (size_t)(sensor->ring - sensor->offer));
  sensor->wake = sensor->now + kFirstRepeatMs;
  tkd_start_over(&sensor->stream);
  return TKD_FAILED;
}

static tkd_result take_plaintext(tkd_sensor* sensor, uint8_t type, tkd_bytes plaintext) {
  if (type == kReceipt) return tkd_take_receipt(sensor, plaintext.data);
  if (plaintext.size != 0 && sensor->config->deliver) {
    sensor->config->deliver(sensor->config->context, plaintext);
  }
  return TKD_OK;
}

/* Epoch numbers can recur, so it tries every key that has the number. */
static tkd_result receive_record(tkd_sensor* sensor, tkd_bytes message) {
  const uint8_t type = message.data[1];
  const tkd_bytes plaintext = {sensor->record + kPlaintextAt, message.size - kRecordOverhead};
  if (type == kReceipt ? plaintext.size != kReceiptFields : plaintext.size > TKD_LARGEST_PAYLOAD) {
    return TKD_MALFORMED;
  }
  if (type == kData && plaintext.size > sensor->config->largest_payload) return TKD_TOO_LONG;

  tkd_result result = TKD_UNKNOWN_KEY;
  for (size_t i = 0; i < (is_holder(sensor) ? kEpochs : kUnconfirmed); ++i) {
    tkd_epoch* epoch = &sensor->session.epochs[i];
    if (sensor->now >= epoch->dies) continue;
    if (memcmp(epoch->number, message.data + kEpochAt, kEpochBytes) != 0) continue;
    const bool is_first = epoch->received == 0;
    result = tkd_open(sensor, epoch, message);
    if (result != TKD_OK) continue;
    if (i >= kUnconfirmed) tkd_holder_confirm(sensor, epoch);
    if (i == kCurrent && is_first) tkd_retire_older(sensor);
    result = take_plaintext(sensor, type, plaintext);
    tkd_advance(sensor);
    break;
  }
  tkd_wipe(sensor->record + kPlaintextAt, plaintext.size);
  return result;
}

void tkd_advance(tkd_sensor* sensor) {
  const tkd_time expiry = tkd_erase_expired(sensor);
  sensor->wake =
      earlier(expiry, is_holder(sensor) ? tkd_holder_advance(sensor) : tkd_maker_advance(sensor));
}

tkd_result tkd_sensor_init(tkd_sensor* sensor, const tkd_sensor_config* config, uint8_t* memory,
                           size_t size) {
  memset(sensor, 0, sizeof *sensor);
  if (!is_sound(config) || size < memory_bytes(config)) return TKD_INVALID;
  const tkd_kem* kem = config->kem;
  memset(memory, 0, memory_bytes(config));
  sensor->config = config;
  sensor->offer = memory;
  sensor->kept = sensor->offer + offer_bytes(sensor);
  sensor->coins = sensor->kept + (is_holder(sensor) ? kem->secret_key_bytes : key_bytes(sensor));
  sensor->record =
      sensor->coins + (is_holder(sensor) ? kem->keypair_coin_bytes : kem->encapsulate_coin_bytes);
  /* A RECEIPT has more fields than a READING. */
  sensor->ring = sensor->record + kRecordOverhead + kReceiptFields + config->largest_payload;
  sensor->stream.timer = TKD_NEVER;
  sensor->stream.last_gap = UINT64_MAX;
  sensor->stream.largest = config->largest_payload;
  return TKD_OK;
}

tkd_result tkd_sensor_work(tkd_sensor* sensor, tkd_time now) {
  begin(sensor, now);
  tkd_advance(sensor);
  tkd_check_timer(sensor);
  tkd_send_readings(sensor);
  if (is_holder(sensor)) {
    tkd_holder_open_offer(sensor);
  } else {
    tkd_maker_encapsulate(sensor);
  }
  tkd_advance(sensor);
  return end(sensor, TKD_OK);
}

tkd_time tkd_sensor_wake(const tkd_sensor* sensor) {
  if (!sensor->session.has_started) return sensor->wake;
  return sensor->stream.is_ready ? sensor->now : earlier(sensor->wake, sensor->stream.timer);
}

tkd_result tkd_sensor_receive(tkd_sensor* sensor, tkd_bytes message, tkd_time now) {
  if (message.size < kRecordOverhead || message.data[0] != kVersion) return TKD_MALFORMED;
  begin(sensor, now);
  if (message.data[1] == kData || message.data[1] == kReceipt) {
    return end(sensor, receive_record(sensor, message));
  }
  const tkd_result result =
      is_holder(sensor) ? tkd_holder_receive(sensor, message) : tkd_maker_receive(sensor, message);
  if (result == TKD_OK) tkd_advance(sensor);
  return end(sensor, result);
}

tkd_result tkd_sensor_send(tkd_sensor* sensor, tkd_bytes reading, tkd_time now) {
  if (reading.size == 0 || reading.size > sensor->stream.largest) return TKD_INVALID;
  const size_t held = sensor->stream.held;
  if (held == sensor->config->readings) return TKD_LATER;
  begin(sensor, now);
  tkd_add_reading(sensor, reading);
  tkd_send_readings(sensor);
  const tkd_result result = end(sensor, TKD_OK);
  return sensor->stream.held > held ? TKD_OK : result;
}

tkd_result tkd_sensor_send_once(tkd_sensor* sensor, tkd_bytes payload, tkd_time now) {
  if (payload.size == 0 || payload.size > sensor->stream.largest) return TKD_INVALID;
  if (!tkd_sensor_has_key(sensor, now)) return TKD_LATER;
  begin(sensor, now);
  memcpy(sensor->record + kPlaintextAt, payload.data, payload.size);
  tkd_seal(sensor, kData, payload.size);
  tkd_advance(sensor);
  return end(sensor, TKD_OK);
}

void tkd_sensor_connected(tkd_sensor* sensor, size_t largest_packet) {
  const size_t overhead = kPublishOverhead + kRecordOverhead + kReadingFields;
  const size_t fits = largest_packet > overhead ? largest_packet - overhead : 0;
  const size_t room = sensor->config->largest_payload;
  sensor->stream.largest = fits < room ? fits : room;
  tkd_start_over(&sensor->stream);
}

size_t tkd_sensor_held(const tkd_sensor* sensor) { return sensor->stream.held; }

uint32_t tkd_sensor_given_up(const tkd_sensor* sensor) { return sensor->stream.given_up; }

void tkd_sensor_erase(tkd_sensor* sensor) {
  if (sensor->config) tkd_wipe(sensor->offer, memory_bytes(sensor->config));
  tkd_wipe(sensor, sizeof *sensor);
}
