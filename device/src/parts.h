/* What the parts of a sensor call in each other. The names are those of docs/key-refresh.md.
 *
 * A callback's failure sets `has_failed`. From then on nothing verifies and nothing is published,
 * so the parts need not check; the public call that they serve ends by wiping the session. */
#ifndef TKD_PARTS_H
#define TKD_PARTS_H

#include "common.h"
#include "tkd/sensor.h"

enum { kVersion = 1 };
enum { kAsk = 1, kOffer, kKey, kAck, kData, kReading, kReceipt };

/* Where fields start. */
enum {
  kEpochAt = 2,
  kBodyAt = 6,
  kPlaintextAt = 10,
  kEchoAt = kBodyAt + 1,
  kOfferNonceAt = kEchoAt + 16,
  kPublicKeyAt = kOfferNonceAt + TKD_KEY_BYTES,
  kCiphertextAt = kBodyAt + TKD_KEY_BYTES
};

/* Sizes. */
enum {
  kEpochBytes = 4,
  kEchoBytes = 16,
  kAskBytes = kBodyAt + kEchoBytes + TKD_KEY_BYTES,
  kAckBytes = kBodyAt + TKD_KEY_BYTES,
  kRecordOverhead = kPlaintextAt + TKD_GCM_TAG_BYTES,
  kReadingFields = 18,
  kReceiptFields = 19
};

/* Places in `epochs`. Both the older and the unconfirmed ones have the newest first. */
enum { kCurrent = 0, kOlder = 1, kUnconfirmed = 4, kEpochs = 6 };

enum { kFirstRepeatMs = 2000, kReplyGapMs = 1000, kRefreshMs = 3600000, kExpiryMs = 86400000 };
enum { kRefreshMessages = 1 << 23, kExpiryMessages = 1 << 24 };

static inline tkd_time earlier(tkd_time a, tkd_time b) { return a < b ? a : b; }
static inline bool exists(const tkd_epoch* epoch) { return epoch->dies != 0; }
static inline uint32_t or_default(uint32_t value, uint32_t usual) { return value ? value : usual; }

static inline size_t offer_bytes(const tkd_sensor* sensor) {
  return kPublicKeyAt + sensor->config->kem->public_key_bytes + TKD_KEY_BYTES;
}

static inline size_t key_bytes(const tkd_sensor* sensor) {
  return kCiphertextAt + sensor->config->kem->ciphertext_bytes + TKD_KEY_BYTES;
}

/* messages.c */
void tkd_draw(tkd_sensor* sensor, uint8_t* output, size_t size);
void tkd_derive_link(tkd_sensor* sensor);
/* From the sensor's `offer`. Wipes `secret`. */
void tkd_derive_epoch(tkd_sensor* sensor, tkd_epoch* epoch, const uint8_t* ciphertext,
                      uint8_t* secret);
void tkd_write_header(uint8_t* message, uint8_t type, const uint8_t* epoch);
void tkd_write_ack(uint8_t message[kAckBytes], const tkd_epoch* epoch);
void tkd_write_tag(tkd_sensor* sensor, uint8_t* message, size_t size);
tkd_result tkd_check_tag(tkd_sensor* sensor, tkd_bytes message, size_t size);
void tkd_publish(tkd_sensor* sensor, const uint8_t* message, size_t size);
/* Sends the plaintext that lies in the sensor's `record`, if there is a usable key. */
bool tkd_seal(tkd_sensor* sensor, uint8_t type, size_t size);
/* Leaves the plaintext in the sensor's `record`. */
tkd_result tkd_open(tkd_sensor* sensor, tkd_epoch* epoch, tkd_bytes message);

/* epochs.c */
bool tkd_is_worn(const tkd_sensor* sensor);
/* Says when the next expires. */
tkd_time tkd_erase_expired(tkd_sensor* sensor);
/* Makes an unconfirmed epoch the current one, and erases the unconfirmed one before it. */
void tkd_switch(tkd_sensor* sensor, tkd_epoch* epoch);
void tkd_retire_older(tkd_sensor* sensor);

/* timing.c */
tkd_time tkd_after(const tkd_sensor* sensor, uint32_t ms);
void tkd_start_repeat(const tkd_sensor* sensor, tkd_repeat* repeat);
/* Says whether to send the message now, and if so sets the next time. */
bool tkd_take_repeat(const tkd_sensor* sensor, tkd_repeat* repeat);
tkd_time tkd_next_repeat(const tkd_repeat* repeat);
/* To a message of this type. */
bool tkd_may_reply(tkd_sensor* sensor, uint8_t type);

/* holder.c and maker.c. Advancing does what is due, short of the KEM, and says when more is. */
void tkd_holder_start(tkd_sensor* sensor);
tkd_time tkd_holder_advance(tkd_sensor* sensor);
void tkd_holder_open_offer(tkd_sensor* sensor);
tkd_result tkd_holder_receive(tkd_sensor* sensor, tkd_bytes message);
void tkd_holder_confirm(tkd_sensor* sensor, tkd_epoch* epoch);
tkd_time tkd_maker_advance(tkd_sensor* sensor);
void tkd_maker_encapsulate(tkd_sensor* sensor);
tkd_result tkd_maker_receive(tkd_sensor* sensor, tkd_bytes message);

/* readings.c */
void tkd_add_reading(tkd_sensor* sensor, tkd_bytes reading);
tkd_result tkd_take_receipt(tkd_sensor* sensor, const uint8_t* fields);
void tkd_start_over(tkd_stream* stream);
void tkd_check_timer(tkd_sensor* sensor);
void tkd_send_readings(tkd_sensor* sensor);

/* sensor.c. It follows every event, and sets `wake`. */
void tkd_advance(tkd_sensor* sensor);

#endif /* TKD_PARTS_H */
