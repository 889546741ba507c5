/* Mode 1: the sensor offers a new public key each time. Its secret key is in `kept`. */
#include "parts.h"

static const uint8_t kNoEcho[kEchoBytes] = {0};

static void send_ack(tkd_sensor* sensor, const tkd_epoch* epoch) {
  uint8_t ack[kAckBytes];
  tkd_write_ack(ack, epoch);
  tkd_publish(sensor, ack, sizeof ack);
}

/* Without an open offer, the next `tkd_sensor_work` makes one and comes back here. */
static void send_offer(tkd_sensor* sensor, const uint8_t* echo) {
  tkd_holder* holder = &sensor->session.as.holder;
  memmove(holder->echo, echo, kEchoBytes);
  holder->wants_offer = !holder->has_offer;
  if (holder->wants_offer) return;

  const bool is_urgent = tkd_is_worn(sensor);
  sensor->offer[kBodyAt] = is_urgent;
  memcpy(sensor->offer + kEchoAt, echo, kEchoBytes);
  tkd_write_tag(sensor, sensor->offer, offer_bytes(sensor));
  tkd_publish(sensor, sensor->offer, offer_bytes(sensor));
  tkd_start_repeat(sensor, &holder->offering);
  tkd_take_repeat(sensor, &holder->offering);
  holder->offering.active = is_urgent;
}

static void accept_key(tkd_sensor* sensor, tkd_bytes key) {
  const tkd_kem* kem = sensor->config->kem;
  tkd_holder* holder = &sensor->session.as.holder;
  tkd_epoch* unconfirmed = sensor->session.epochs + kUnconfirmed;
  uint8_t secret[TKD_MOST_SECRET_BYTES];
  if (kem->decapsulate(secret, key.data + kCiphertextAt, sensor->kept) == 0) {
    unconfirmed[1] = unconfirmed[0];
    tkd_derive_epoch(sensor, unconfirmed, key.data + kCiphertextAt, secret);
    memcpy(holder->last_key_tag, key.data + key.size - TKD_KEY_BYTES, TKD_KEY_BYTES);
    holder->has_last_key = true;
    tkd_start_repeat(sensor, &holder->ack);
  }
  tkd_wipe(secret, sizeof secret);
  tkd_wipe(sensor->kept, kem->secret_key_bytes);
  holder->has_offer = holder->offering.active = false;
  memset(holder->echo, 0, kEchoBytes);
}

static bool answers_the_offer(const tkd_sensor* sensor, const uint8_t* key) {
  return sensor->session.as.holder.has_offer &&
         memcmp(key + kEpochAt, sensor->offer + kEpochAt, kEpochBytes) == 0 &&
         memcmp(key + kBodyAt, sensor->offer + kOfferNonceAt, TKD_KEY_BYTES) == 0;
}

static void take_key(tkd_sensor* sensor, tkd_bytes key) {
  const tkd_holder* holder = &sensor->session.as.holder;
  const tkd_epoch* epochs = sensor->session.epochs;
  const uint8_t* tag = key.data + key.size - TKD_KEY_BYTES;
  if (answers_the_offer(sensor, key.data)) {
    accept_key(sensor, key);
  } else if (holder->has_last_key && memcmp(tag, holder->last_key_tag, TKD_KEY_BYTES) == 0) {
    const tkd_epoch* accepted = &epochs[exists(&epochs[kUnconfirmed]) ? kUnconfirmed : kCurrent];
    if (exists(accepted) && tkd_may_reply(sensor, kKey)) send_ack(sensor, accepted);
  } else if (tkd_may_reply(sensor, kKey)) {
    send_offer(sensor, kNoEcho);
  }
}

void tkd_holder_start(tkd_sensor* sensor) {
  uint8_t first[kEpochBytes];
  tkd_draw(sensor, first, sizeof first);
  sensor->session.as.holder.next_epoch = (uint32_t)tkd_load(first, sizeof first);
}

tkd_time tkd_holder_advance(tkd_sensor* sensor) {
  tkd_holder* holder = &sensor->session.as.holder;
  const tkd_epoch* unconfirmed = sensor->session.epochs + kUnconfirmed;
  const bool is_worn = tkd_is_worn(sensor);
  if (!exists(unconfirmed)) {
    holder->ack.active = false;
    if (is_worn && !holder->offering.active) send_offer(sensor, holder->echo);
  }
  if (!is_worn) holder->offering.active = false;
  if (tkd_take_repeat(sensor, &holder->offering)) {
    tkd_publish(sensor, sensor->offer, offer_bytes(sensor));
  }
  if (tkd_take_repeat(sensor, &holder->ack)) send_ack(sensor, unconfirmed);
  if (holder->wants_offer) return sensor->now;
  return earlier(tkd_next_repeat(&holder->offering), tkd_next_repeat(&holder->ack));
}

void tkd_holder_open_offer(tkd_sensor* sensor) {
  const tkd_kem* kem = sensor->config->kem;
  tkd_holder* holder = &sensor->session.as.holder;
  if (!holder->wants_offer) return;
  tkd_draw(sensor, sensor->coins, kem->keypair_coin_bytes);
  sensor->session.has_failed |=
      kem->keypair(sensor->offer + kPublicKeyAt, sensor->kept, sensor->coins) != 0;
  tkd_wipe(sensor->coins, kem->keypair_coin_bytes);

  uint8_t number[kEpochBytes];
  tkd_store(number, sizeof number, holder->next_epoch++);
  tkd_write_header(sensor->offer, kOffer, number);
  tkd_draw(sensor, sensor->offer + kOfferNonceAt, TKD_KEY_BYTES);
  holder->has_offer = true;
  send_offer(sensor, holder->echo);
}

tkd_result tkd_holder_receive(tkd_sensor* sensor, tkd_bytes message) {
  const uint8_t type = message.data[1];
  if (type != kAsk && type != kKey) return TKD_MALFORMED;
  const tkd_result result =
      tkd_check_tag(sensor, message, type == kAsk ? kAskBytes : key_bytes(sensor));
  if (result != TKD_OK) return result;
  if (type == kKey) {
    take_key(sensor, message);
  } else if (tkd_may_reply(sensor, kAsk)) {
    send_offer(sensor, message.data + kBodyAt);
  }
  return TKD_OK;
}

void tkd_holder_confirm(tkd_sensor* sensor, tkd_epoch* epoch) {
  tkd_switch(sensor, epoch);
  tkd_retire_older(sensor);
  if (!exists(&sensor->session.epochs[kUnconfirmed])) send_offer(sensor, kNoEcho);
}
