/* A sensor of docs/key-refresh.md, in either mode. Use one from one thread at a time, and call none
 * of its functions from its own callbacks. */
#ifndef TKD_SENSOR_H
#define TKD_SENSOR_H

#include "tkd/platform.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Milliseconds, on a clock that never goes back and runs on through sleep. */
typedef uint64_t tkd_time;
#define TKD_NEVER UINT64_MAX
#define TKD_LARGEST_PAYLOAD 16384

/* A sensor's memory in each mode, from its KEM's sizes and its settings. */
#define TKD_MODE_1_BYTES(public_key, secret_key, keypair_coins, largest_payload, readings) \
  (87 + (public_key) + (secret_key) + (keypair_coins) + TKD_RING_BYTES(largest_payload, readings))
#define TKD_MODE_2_BYTES(public_key, ciphertext, encapsulate_coins, largest_payload, readings) \
  (87 + (public_key) + 70 + (ciphertext) + (encapsulate_coins) +                               \
   TKD_RING_BYTES(largest_payload, readings))
#define TKD_RING_BYTES(largest_payload, readings) \
  (45 + (largest_payload) + (readings) * (2 + (largest_payload)))

/* It must outlast the sensor, and may lie in flash. */
typedef struct tkd_sensor_config {
  uint8_t gateway[TKD_ID_BYTES];
  uint8_t id[TKD_ID_BYTES];
  uint8_t psk[TKD_KEY_BYTES];
  int mode;
  const tkd_kem* kem;
  const tkd_crypto* crypto;

  size_t largest_payload; /* In either direction. */
  size_t readings;        /* How many are kept until their receipt: 1 to 1,024. */

  void* context;
  /* Publishes a message to tk/1/GATEWAY/ID/up. If it cannot, it may drop the message. Both
   * callbacks must copy any bytes that they need after they return. */
  void (*publish)(void* context, tkd_bytes message);
  /* Takes a payload from the gateway. May be null. */
  void (*deliver)(void* context, tkd_bytes payload);

  /* 0 gives the protocol's value. The limits of use can only be lowered. */
  uint32_t refresh_ms;       /* In mode 2: an hour. */
  uint32_t refresh_messages; /* 2^23 */
  uint32_t expiry_ms;        /* 24 hours */
  uint32_t expiry_messages;  /* 2^24 */
} tkd_sensor_config;

/* The members of the following types are private. They are here so that you can allocate them. */

typedef struct tkd_epoch {
  tkd_time born;
  tkd_time dies;     /* 0 if there is no such epoch. */
  uint64_t window;   /* Bit i is set if seq `received` - 1 - i has been seen. */
  uint64_t received; /* One past the highest seq that has verified. */
  uint32_t sent;
  uint8_t number[4];
  uint8_t nonce[TKD_KEY_BYTES];
  uint8_t ack_tag[TKD_KEY_BYTES];
  uint8_t up[TKD_KEY_BYTES + TKD_IV_BYTES];
  uint8_t down[TKD_KEY_BYTES + TKD_IV_BYTES];
} tkd_epoch;

typedef struct tkd_repeat {
  tkd_time due;
  uint8_t sent;
  bool active;
} tkd_repeat;

typedef struct tkd_holder {
  tkd_repeat offering, ack;
  uint32_t next_epoch;
  uint8_t echo[16];
  uint8_t last_key_tag[TKD_KEY_BYTES];
  bool has_offer, wants_offer, has_last_key;
} tkd_holder;

typedef struct tkd_maker {
  tkd_repeat asking, key;
  uint8_t ask[16];
  bool has_offer, is_urgent, wants_key;
} tkd_maker;

/* All that is lost with the keys. */
typedef struct tkd_session {
  tkd_epoch epochs[6]; /* The current one, three older ones, and two that are not confirmed. */
  tkd_time quiet_until[4];
  union {
    tkd_holder holder;
    tkd_maker maker;
  } as;
  uint8_t auth[TKD_KEY_BYTES], salt[TKD_KEY_BYTES];
  bool has_started, has_failed;
} tkd_session;

typedef struct tkd_stream {
  uint64_t first, last_gap;
  tkd_time timer, window_ends;
  size_t first_slot, held, in_flight, largest;
  uint32_t given_up;
  uint16_t window;
  uint8_t timeouts;
  uint8_t name[8];
  bool has_name, is_ready;
} tkd_stream;

typedef struct tkd_sensor {
  tkd_session session;
  tkd_stream stream;
  tkd_time now, wake;
  const tkd_sensor_config* config;
  uint8_t *offer, *kept, *coins, *record, *ring; /* Parts of the caller's memory. */
} tkd_sensor;

/* `memory` has the size that TKD_MODE_n_BYTES gives, or more, and any alignment. */
tkd_result tkd_sensor_init(tkd_sensor* sensor, const tkd_sensor_config* config, uint8_t* memory,
                           size_t size);

/* Does what is due. Call it whenever the clock has reached `tkd_sensor_wake`. After TKD_FAILED,
 * from any call, the sensor still has its readings, and starts a handshake 2 s later. */
tkd_result tkd_sensor_work(tkd_sensor* sensor, tkd_time now);
/* Every other call may change it. */
tkd_time tkd_sensor_wake(const tkd_sensor* sensor);

/* Takes a message from tk/1/GATEWAY/ID/down. */
tkd_result tkd_sensor_receive(tkd_sensor* sensor, tkd_bytes message, tkd_time now);

/* Keeps a reading, and repeats it until its receipt comes. It was taken only if the result is
 * TKD_OK; TKD_LATER says that the ring is full, and TKD_INVALID that the reading is empty, or too
 * long for `largest_payload` or the broker. */
tkd_result tkd_sensor_send(tkd_sensor* sensor, tkd_bytes reading, tkd_time now);
/* Sends a payload once, as DATA. TKD_LATER says that there is no key. */
tkd_result tkd_sensor_send_once(tkd_sensor* sensor, tkd_bytes payload, tkd_time now);

/* Call it on each new connection to the broker, with its Maximum Packet Size or else SIZE_MAX.
 * Readings that no longer fit are given up, so that those behind them pass. */
void tkd_sensor_connected(tkd_sensor* sensor, size_t largest_packet);

bool tkd_sensor_has_key(const tkd_sensor* sensor, tkd_time now);
/* The readings that await their receipt. They are the latest that were taken. */
size_t tkd_sensor_held(const tkd_sensor* sensor);
uint32_t tkd_sensor_given_up(const tkd_sensor* sensor);

/* Wipes the sensor and its memory. */
void tkd_sensor_erase(tkd_sensor* sensor);

#ifdef __cplusplus
}
#endif

#endif /* TKD_SENSOR_H */
