/* Mode 2: the sensor encapsulates to the gateway's offer. While a KEY is pending, its message is in
 * `kept`, and its epoch is the first unconfirmed one. */
#include "parts.h"

enum { kKeysBeforeAsk = 5 };

static void start_asking(tkd_sensor* sensor) {
  tkd_maker* maker = &sensor->session.as.maker;
  if (maker->asking.active) return;
  tkd_draw(sensor, maker->ask, kEchoBytes);
  tkd_start_repeat(sensor, &maker->asking);
  if (!tkd_may_reply(sensor, kOffer)) maker->asking.due += kReplyGapMs;
}

static void send_ask(tkd_sensor* sensor) {
  uint8_t ask[kAskBytes] = {kVersion, kAsk};
  memcpy(ask + kBodyAt, sensor->session.as.maker.ask, kEchoBytes);
  tkd_write_tag(sensor, ask, sizeof ask);
  tkd_publish(sensor, ask, sizeof ask);
}

static bool is_used(const tkd_sensor* sensor, const uint8_t* nonce) {
  const bool is_pending = sensor->session.as.maker.key.active;
  if (is_pending && memcmp(nonce, sensor->kept + kBodyAt, TKD_KEY_BYTES) == 0) return true;
  for (size_t i = 0; i < kUnconfirmed; ++i) {
    const tkd_epoch* epoch = &sensor->session.epochs[i];
    if (exists(epoch) && memcmp(nonce, epoch->nonce, TKD_KEY_BYTES) == 0) return true;
  }
  return false;
}

static void take_offer(tkd_sensor* sensor, tkd_bytes offer) {
  tkd_maker* maker = &sensor->session.as.maker;
  if (is_used(sensor, offer.data + kOfferNonceAt)) return;
  const bool echoes =
      maker->asking.active && memcmp(offer.data + kEchoAt, maker->ask, kEchoBytes) == 0;
  if (maker->key.active && !echoes) {
    start_asking(sensor);
    return;
  }
  memcpy(sensor->offer, offer.data, offer.size);
  maker->has_offer = true;
  maker->is_urgent = offer.data[kBodyAt] != 0 || maker->key.active;
  maker->key.active = false;
  tkd_wipe(&sensor->session.epochs[kUnconfirmed], sizeof(tkd_epoch));
}

static bool acknowledges(tkd_bytes message, const tkd_epoch* epoch) {
  uint8_t ack[kAckBytes];
  tkd_write_ack(ack, epoch);
  const bool holds =
      exists(epoch) && message.size == sizeof ack && tkd_equal(ack, message.data, sizeof ack);
  tkd_wipe(ack, sizeof ack);
  return holds;
}

static tkd_result take_ack(tkd_sensor* sensor, tkd_bytes ack) {
  tkd_maker* maker = &sensor->session.as.maker;
  tkd_epoch* epochs = sensor->session.epochs;
  if (acknowledges(ack, &epochs[kUnconfirmed])) {
    tkd_switch(sensor, &epochs[kUnconfirmed]);
    maker->key.active = maker->asking.active = false;
    tkd_seal(sensor, kData, 0);
  } else if (acknowledges(ack, &epochs[kCurrent])) {
    if (tkd_may_reply(sensor, kAck)) tkd_seal(sensor, kData, 0);
  } else {
    return TKD_UNKNOWN_KEY;
  }
  return TKD_OK;
}

tkd_time tkd_maker_advance(tkd_sensor* sensor) {
  tkd_maker* maker = &sensor->session.as.maker;
  const tkd_time refresh_at =
      sensor->session.epochs[kCurrent].born + or_default(sensor->config->refresh_ms, kRefreshMs);
  const bool is_due = tkd_is_worn(sensor) || sensor->now >= refresh_at;
  tkd_time wake = TKD_NEVER;
  maker->wants_key = false;
  if (maker->key.active) {
    if (maker->key.sent >= kKeysBeforeAsk && maker->key.due <= sensor->now) start_asking(sensor);
    if (tkd_take_repeat(sensor, &maker->key)) tkd_publish(sensor, sensor->kept, key_bytes(sensor));
    wake = maker->key.due;
  } else if (!is_due && !(maker->has_offer && maker->is_urgent)) {
    wake = refresh_at;
  } else if (maker->has_offer) {
    maker->asking.active = false;
    maker->wants_key = true;
    wake = sensor->now;
  } else {
    start_asking(sensor);
  }
  if (tkd_take_repeat(sensor, &maker->asking)) send_ask(sensor);
  return earlier(wake, tkd_next_repeat(&maker->asking));
}

/* An offer of an invalid key is dropped. */
void tkd_maker_encapsulate(tkd_sensor* sensor) {
  const tkd_kem* kem = sensor->config->kem;
  tkd_maker* maker = &sensor->session.as.maker;
  if (!maker->wants_key) return;
  uint8_t* const key = sensor->kept;
  uint8_t secret[TKD_MOST_SECRET_BYTES];
  tkd_draw(sensor, sensor->coins, kem->encapsulate_coin_bytes);
  if (kem->encapsulate(key + kCiphertextAt, secret, sensor->offer + kPublicKeyAt, sensor->coins) ==
      0) {
    tkd_derive_epoch(sensor, &sensor->session.epochs[kUnconfirmed], key + kCiphertextAt, secret);
    tkd_write_header(key, kKey, sensor->offer + kEpochAt);
    memcpy(key + kBodyAt, sensor->offer + kOfferNonceAt, TKD_KEY_BYTES);
    tkd_write_tag(sensor, key, key_bytes(sensor));
    tkd_start_repeat(sensor, &maker->key);
  }
  tkd_wipe(secret, sizeof secret);
  tkd_wipe(sensor->coins, kem->encapsulate_coin_bytes);
  maker->has_offer = false;
}

tkd_result tkd_maker_receive(tkd_sensor* sensor, tkd_bytes message) {
  if (message.data[1] == kAck) return take_ack(sensor, message);
  if (message.data[1] != kOffer) return TKD_MALFORMED;
  const tkd_result result = tkd_check_tag(sensor, message, offer_bytes(sensor));
  if (result == TKD_OK) take_offer(sensor, message);
  return result;
}
