/* A libFuzzer target: any peer, clock and failure of a callback, against a sensor or a responder.
 *
 * The cryptography is a toy, and the peer reads the device's state, so its messages get past the
 * tags. No nonce may repeat, and a failed or finished device must hold nothing. */
#include <stdlib.h>

#include "../src/parts.h"
#include "tkd/puf.h"

enum { kPk = 40, kSk = 24, kCt = 36, kLargest = 30, kReadings = 5, kMostSeals = 1024 };

static tkd_bytes data;
static uint64_t draws;
static unsigned calls_to_failure;
static uint8_t seals[kMostSeals][TKD_KEY_BYTES + TKD_IV_BYTES];
static size_t seal_count;

static void require(bool holds) {
  if (!holds) abort();
}

static uint8_t next(void) { return data.size != 0 ? (--data.size, *data.data++) : 0; }

static int fails(void) {
  if (calls_to_failure == 0) return 0;
  return --calls_to_failure == 0;
}

static bool is_zero(const void* bytes, size_t size) {
  const uint8_t* start = bytes;
  return start[0] == 0 && memcmp(start, start + 1, size - 1) == 0;
}

static void mix(uint8_t* output, size_t size, const tkd_bytes* pieces, size_t count) {
  uint64_t state = 1;
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < pieces[i].size; ++j) {
      state = (state ^ state >> 29 ^ pieces[i].data[j]) * 0x9E3779B97F4A7C15U;
    }
  }
  for (size_t i = 0; i < size; ++i)
    output[i] = (uint8_t)((state = state * 0x9E3779B97F4A7C15U + 1) >> 56);
}

static int hash(void* context, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  mix(digest, TKD_KEY_BYTES, pieces, count);
  return context == NULL && fails(); /* The peer has a context. */
}

static int draw(void* context, uint8_t* output, size_t size) {
  (void)context;
  ++draws;
  mix(output, size, &BYTES((const uint8_t*)&draws, sizeof draws), 1);
  return fails();
}

static int seal(void* context, uint8_t* output, const uint8_t* key, const uint8_t* nonce,
                tkd_bytes associated, tkd_bytes input) {
  (void)context;
  if (seal_count < kMostSeals) {
    memcpy(seals[seal_count], key, TKD_KEY_BYTES);
    memcpy(seals[seal_count] + TKD_KEY_BYTES, nonce, TKD_IV_BYTES);
    for (size_t i = 0; i < seal_count; ++i)
      require(memcmp(seals[i], seals[seal_count], sizeof *seals) != 0);
    ++seal_count;
  }
  const tkd_bytes pieces[] = {associated, input};
  mix(output, input.size + TKD_GCM_TAG_BYTES, pieces, COUNT(pieces));
  return fails();
}

/* The plaintext is the ciphertext, and half of all tags hold. */
static int unseal(void* context, uint8_t* output, const uint8_t* key, const uint8_t* nonce,
                  tkd_bytes associated, tkd_bytes input) {
  (void)context, (void)key, (void)nonce, (void)associated;
  memcpy(output, input.data, input.size - TKD_GCM_TAG_BYTES);
  return input.data[input.size - 1] & 1;
}

static int keypair(uint8_t* pk, uint8_t* sk, const uint8_t* coins) {
  mix(pk, kPk, &BYTES(coins, 64), 1);
  mix(sk, kSk, &BYTES(coins, 32), 1);
  return fails();
}

static int encapsulate(uint8_t* ct, uint8_t* ss, const uint8_t* pk, const uint8_t* coins) {
  const tkd_bytes pieces[] = {{pk, kPk}, {coins, 32}};
  mix(ct, kCt, pieces, COUNT(pieces));
  mix(ss, 32, pieces + 1, 1);
  return fails();
}

static int decapsulate(uint8_t* ss, const uint8_t* ct, const uint8_t* sk) {
  (void)sk[kSk - 1];
  mix(ss, 32, &BYTES(ct, kCt), 1);
  return fails();
}

static void look_at(void* context, tkd_bytes bytes) {
  (void)context;
  uint8_t digest;
  mix(&digest, 1, &bytes, 1);
}

static const tkd_kem kem = {"ML-KEM-512", kPk, kSk,     kCt,         32,
                            64,           32,  keypair, encapsulate, decapsulate};
static const tkd_crypto crypto = {NULL, draw, hash, seal, unseal, hash};

static void tag(uint8_t* message, size_t size, size_t block, const uint8_t* key,
                const tkd_bytes* pieces, size_t count) {
  tkd_hmac(hash, &data, block, message + size - TKD_KEY_BYTES, key, pieces, count);
}

/* A message that fits the sensor's state. Gives its size. */
static size_t compose(const tkd_sensor* sensor, uint8_t type, uint8_t* message) {
  const tkd_epoch* epoch = &sensor->session.epochs[next() % kEpochs];
  tkd_write_header(message, type, type == kKey ? sensor->offer + kEpochAt : epoch->number);
  if (type >= kData) tkd_store(message + kBodyAt, 4, epoch->received + next() - 100);
  switch (type) {
    case kAsk: return kAskBytes;
    case kOffer:
      message[kEpochAt] = next();
      message[kBodyAt] = next() & 1;
      memcpy(message + kEchoAt, sensor->session.as.maker.ask, kEchoBytes);
      message[kOfferNonceAt] = next();
      return offer_bytes(sensor);
    case kKey:
      memcpy(message + kBodyAt, sensor->offer + kOfferNonceAt, TKD_KEY_BYTES);
      return key_bytes(sensor);
    case kAck: tkd_write_ack(message, epoch); return kAckBytes;
    case kReceipt:
      memcpy(message + kPlaintextAt, sensor->stream.name, sizeof sensor->stream.name);
      tkd_store(message + kPlaintextAt + 8, 8, sensor->stream.first + next() % 8 - 1);
      tkd_store(message + kPlaintextAt + 16, 3, next() * 0x81U & 0x701);
      return kRecordOverhead + kReceiptFields;
    default: return kRecordOverhead + next() % (2 * kLargest);
  }
}

/* On the heap and of its exact size, so that the sanitizer sees any access past it. */
static uint8_t* exact_copy(const uint8_t* bytes, size_t size) {
  uint8_t* copy = malloc(size);
  require(copy != NULL);
  return memcpy(copy, bytes, size);
}

static tkd_result deliver(tkd_sensor* sensor, uint8_t choice, tkd_time now) {
  uint8_t message[256] = {0};
  size_t size = compose(sensor, (uint8_t)(1 + next() % kReceipt), message);
  if (choice & 8) message[next() % size] ^= next();
  if (message[1] <= kKey && size > TKD_KEY_BYTES) {
    tag(message, size, kSha256Block, sensor->session.auth, &BYTES(message, size - TKD_KEY_BYTES),
        1);
  }
  if ((choice & 48) == 48) size = 1 + next() % 255;
  uint8_t* copy = exact_copy(message, size);
  const tkd_result result = tkd_sensor_receive(sensor, BYTES(copy, size), now);
  free(copy);
  return result;
}

static void run_sensor(int mode) {
  static const uint8_t zeros[1024];
  const tkd_sensor_config config = {.mode = mode,
                                    .kem = &kem,
                                    .crypto = &crypto,
                                    .largest_payload = kLargest,
                                    .readings = kReadings,
                                    .publish = look_at,
                                    .deliver = look_at,
                                    .refresh_ms = 20000,
                                    .refresh_messages = 10,
                                    .expiry_ms = 200000,
                                    .expiry_messages = 120};
  const size_t size = mode == 1 ? TKD_MODE_1_BYTES(kPk, kSk, 64, kLargest, kReadings)
                                : TKD_MODE_2_BYTES(kPk, kCt, 32, kLargest, kReadings);
  uint8_t* memory = exact_copy(zeros, size);
  tkd_sensor sensor;
  require(tkd_sensor_init(&sensor, &config, memory, size) == TKD_OK);
  for (tkd_time now = 0; data.size != 0;) {
    const uint8_t choice = next();
    const tkd_bytes payload = {zeros, choice >> 3};
    tkd_result result = TKD_OK;
    switch (choice & 7) {
      case 0: now += (tkd_time)1 << (choice >> 3) % 19; break;
      case 1: result = tkd_sensor_send(&sensor, payload, now); break;
      case 2: result = tkd_sensor_send_once(&sensor, payload, now); break;
      case 3: tkd_sensor_connected(&sensor, 128U + (choice >> 2)); break;
      case 4: calls_to_failure = choice >> 3; break;
      default: result = deliver(&sensor, choice, now);
    }
    for (int calls = 0; result != TKD_FAILED && tkd_sensor_wake(&sensor) <= now; ++calls) {
      require(calls < 4); /* It must not keep its caller spinning. */
      result = tkd_sensor_work(&sensor, now);
    }
    require(result != TKD_FAILED || is_zero(&sensor.session, sizeof sensor.session));
    require(sensor.stream.in_flight <= sensor.stream.held && sensor.stream.held <= kReadings);
  }
  tkd_sensor_erase(&sensor);
  require(is_zero(memory, size));
  free(memory);
}

static void write_challenge(uint8_t* challenge, size_t size, const tkd_puf* attempt,
                            tkd_bytes hello) {
  for (size_t j = 0; j < 256; ++j) tkd_store(challenge + TKD_KEY_BYTES + 4 * j, 4, 2 * j + 1);
  while (data.size > 2) challenge[(4U * next() + next()) % size] ^= next();
  uint8_t t[TKD_KEY_BYTES];
  const tkd_bytes pieces[] = {LITERAL("tensorkem rbc 1"), hello, {challenge, size - sizeof t}};
  mix(t, sizeof t, pieces, COUNT(pieces));
  const tkd_bytes tagged[] = {LITERAL("challenge\0"), {t, sizeof t}};
  tag(challenge, size, kSha3Block, attempt->k0, tagged, COUNT(tagged));
}

static void run_responder(void) {
  enum { kSize = TKD_PUF_BYTES(kPk, kSk), kReadout = 64, kChallenge = 1088 };
  static const uint8_t zeros[2048];
  const tkd_puf_config config = {.kem = &kem, .crypto = &crypto, .server_key = zeros};
  const size_t challenge_size = kChallenge + next() / 250U;
  const size_t test_size = 2 * kCt + TKD_KEY_BYTES - next() / 250U;
  uint8_t* buffers[] = {exact_copy(zeros, kSize), exact_copy(zeros, kReadout),
                        exact_copy(zeros, challenge_size), exact_copy(zeros, test_size)};
  calls_to_failure = next();
  tkd_puf attempt;
  tkd_bytes message;
  uint8_t outputs[2][TKD_KEY_BYTES];
  tkd_puf_hello(&attempt, &config, buffers[0], kSize, &message);
  write_challenge(buffers[2], challenge_size, &attempt, message);
  tkd_puf_answer(&attempt, BYTES(buffers[2], challenge_size), BYTES(buffers[1], kReadout),
                 &message);
  look_at(NULL, message);
  require(tkd_puf_proof(&attempt, BYTES(buffers[3], test_size), outputs[0], outputs[1]) != TKD_OK);
  require(is_zero(outputs, sizeof outputs) && is_zero(&attempt, sizeof attempt) &&
          is_zero(buffers[0], kSize));
  for (size_t i = 0; i < COUNT(buffers); ++i) free(buffers[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  data = BYTES(bytes, size);
  calls_to_failure = 0;
  draws = seal_count = 0;
  const int mode = next() % 3;
  if (mode == 0) {
    run_responder();
  } else {
    run_sensor(mode);
  }
  return 0;
}
