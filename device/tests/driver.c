/* Lets tests/python/kit.py call the kit, on the host or under QEMU with semihosting.
 *
 * Both directions carry fields: four bytes of length, and then the bytes. The test sends a command
 * and its arguments. Until the "result", the driver hands each callback to the test in the same
 * way. With DRIVER_USES_PSA, SHA-256 and AES-GCM are those of psa/ instead. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "../src/common.h"
#include "tkd/puf.h"
#include "tkd/sensor.h"
#ifdef DRIVER_USES_PSA
#include <psa/crypto.h>

#include "tkd_psa.h"
#endif

#define SAY(text) put(LITERAL(text))

enum { kRoom = 1 << 16, kGuard = 0xA5 };

static int input, output;
static uint8_t first[kRoom], second[kRoom], server_key[kRoom], memory[4 * kRoom];
static size_t memory_size;
static char kem_name[32];
static tkd_kem kem;
static tkd_crypto crypto;
static tkd_sensor_config sensor_config;
static tkd_sensor sensor;
static tkd_puf_config puf_config;
static tkd_puf attempt;

static void read_all(uint8_t* to, size_t size) {
  for (ssize_t got = 0; size > 0; to += got, size -= (size_t)got) {
    if ((got = read(input, to, size)) <= 0) exit(EXIT_SUCCESS);
  }
}

static void write_all(tkd_bytes bytes) {
  for (ssize_t put = 0; bytes.size > 0; bytes.data += put, bytes.size -= (size_t)put) {
    if ((put = write(output, bytes.data, bytes.size)) <= 0) exit(EXIT_FAILURE);
  }
}

static tkd_bytes get(void* room, size_t most) {
  uint8_t length[4];
  read_all(length, sizeof length);
  const size_t size = (size_t)tkd_load(length, sizeof length);
  if (size > most) exit(EXIT_FAILURE);
  read_all(room, size);
  return BYTES(room, size);
}

static uint64_t get_number(void) {
  uint8_t bytes[8];
  return tkd_load(bytes, get(bytes, sizeof bytes).size);
}

static size_t get_size(void) { return (size_t)get_number(); }

static void put_joined(const tkd_bytes* pieces, size_t count) {
  size_t size = 0;
  for (size_t i = 0; i < count; ++i) size += pieces[i].size;
  uint8_t length[4];
  tkd_store(length, sizeof length, size);
  write_all(BYTES(length, sizeof length));
  for (size_t i = 0; i < count; ++i) write_all(pieces[i]);
}

static void put(tkd_bytes field) { put_joined(&field, 1); }

static void put_number(uint64_t number) {
  uint8_t bytes[8];
  tkd_store(bytes, sizeof bytes, number);
  put(BYTES(bytes, sizeof bytes));
}

/* A callback's output. An empty field is a failure. */
static int take(uint8_t* room, size_t size) { return get(room, size).size != size; }

static int draw(void* context, uint8_t* bytes, size_t size) {
  (void)context;
  SAY("random"), put_number(size);
  return take(bytes, size);
}

static int sha256(void* context, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  (void)context;
  SAY("sha256"), put_joined(pieces, count);
  return take(digest, TKD_KEY_BYTES);
}

static int sha3_256(void* context, uint8_t* digest, const tkd_bytes* pieces, size_t count) {
  (void)context;
  SAY("sha3_256"), put_joined(pieces, count);
  return take(digest, TKD_KEY_BYTES);
}

static int seal(void* context, uint8_t* sealed, const uint8_t* key, const uint8_t* nonce,
                tkd_bytes associated, tkd_bytes plain) {
  (void)context;
  SAY("seal"), put(BYTES(key, TKD_KEY_BYTES)), put(BYTES(nonce, TKD_IV_BYTES));
  put(associated), put(plain);
  return take(sealed, plain.size + TKD_GCM_TAG_BYTES);
}

static int unseal(void* context, uint8_t* plain, const uint8_t* key, const uint8_t* nonce,
                  tkd_bytes associated, tkd_bytes sealed) {
  (void)context;
  SAY("open"), put(BYTES(key, TKD_KEY_BYTES)), put(BYTES(nonce, TKD_IV_BYTES));
  put(associated), put(sealed);
  get(plain, sealed.size - TKD_GCM_TAG_BYTES);
  return get_number() == 0;
}

static int keypair(uint8_t* pk, uint8_t* sk, const uint8_t* coins) {
  SAY("keypair"), put(BYTES(coins, kem.keypair_coin_bytes));
  return take(pk, kem.public_key_bytes) || take(sk, kem.secret_key_bytes);
}

static int encapsulate(uint8_t* ct, uint8_t* ss, const uint8_t* pk, const uint8_t* coins) {
  SAY("encapsulate"), put(BYTES(pk, kem.public_key_bytes));
  put(BYTES(coins, kem.encapsulate_coin_bytes));
  return take(ct, kem.ciphertext_bytes) || take(ss, kem.shared_secret_bytes);
}

static int decapsulate(uint8_t* ss, const uint8_t* ct, const uint8_t* sk) {
  SAY("decapsulate"), put(BYTES(sk, kem.secret_key_bytes)), put(BYTES(ct, kem.ciphertext_bytes));
  return take(ss, kem.shared_secret_bytes);
}

static void publish(void* context, tkd_bytes message) {
  (void)context;
  SAY("publish"), put(message);
}

static void deliver(void* context, tkd_bytes payload) {
  (void)context;
  SAY("deliver"), put(payload);
}

static tkd_result choose_kem(void) {
  kem_name[get(kem_name, sizeof kem_name - 1).size] = '\0';
  kem = (tkd_kem){
      .name = kem_name, .keypair = keypair, .encapsulate = encapsulate, .decapsulate = decapsulate};
  size_t* sizes[] = {&kem.public_key_bytes,   &kem.secret_key_bytes,
                     &kem.ciphertext_bytes,   &kem.shared_secret_bytes,
                     &kem.keypair_coin_bytes, &kem.encapsulate_coin_bytes};
  for (size_t i = 0; i < COUNT(sizes); ++i) *sizes[i] = get_size();
  return TKD_OK;
}

static void set_aside(size_t size) {
  memset(memory, 0, memory_size = size);
  memory[size] = kGuard;
}

static tkd_result init(void) {
  tkd_sensor_config* config = &sensor_config;
  *config =
      (tkd_sensor_config){.kem = &kem, .crypto = &crypto, .publish = publish, .deliver = deliver};
  get(config->gateway, TKD_ID_BYTES), get(config->id, TKD_ID_BYTES),
      get(config->psk, TKD_KEY_BYTES);
  config->mode = (int)get_number();
  config->largest_payload = get_size();
  config->readings = get_size();
  uint32_t* limits[] = {&config->refresh_ms, &config->refresh_messages, &config->expiry_ms,
                        &config->expiry_messages};
  for (size_t i = 0; i < COUNT(limits); ++i) *limits[i] = (uint32_t)get_number();
  const size_t shortfall = get_size();
  set_aside(
      config->mode == 1
          ? TKD_MODE_1_BYTES(kem.public_key_bytes, kem.secret_key_bytes, kem.keypair_coin_bytes,
                             config->largest_payload, config->readings)
          : TKD_MODE_2_BYTES(kem.public_key_bytes, kem.ciphertext_bytes, kem.encapsulate_coin_bytes,
                             config->largest_payload, config->readings));
  return tkd_sensor_init(&sensor, config, memory, memory_size - shortfall);
}

static tkd_result with_bytes(tkd_result (*function)(tkd_sensor*, tkd_bytes, tkd_time)) {
  const tkd_bytes bytes = get(first, sizeof first);
  return function(&sensor, bytes, get_number());
}

static tkd_result work(void) { return tkd_sensor_work(&sensor, get_number()); }
static tkd_result receive(void) { return with_bytes(tkd_sensor_receive); }
static tkd_result send(void) { return with_bytes(tkd_sensor_send); }
static tkd_result send_once(void) { return with_bytes(tkd_sensor_send_once); }

static tkd_result connected(void) {
  tkd_sensor_connected(&sensor, get_size());
  return TKD_OK;
}

static tkd_result status(void) {
  const bool has_key = tkd_sensor_has_key(&sensor, get_number());
  SAY("status"), put_number(has_key), put_number(tkd_sensor_held(&sensor));
  put_number(tkd_sensor_given_up(&sensor)), put_number(tkd_sensor_wake(&sensor));
  return TKD_OK;
}

static tkd_result erase(void) {
  tkd_sensor_erase(&sensor);
  return TKD_OK;
}

static tkd_result dump(void) {
  const tkd_bytes all[] = {{(const uint8_t*)&sensor, sizeof sensor},
                           {(const uint8_t*)&attempt, sizeof attempt},
                           {memory, memory_size}};
  SAY("publish"), put_joined(all, COUNT(all));
  return TKD_OK;
}

static tkd_result hello(void) {
  puf_config = (tkd_puf_config){.kem = &kem, .crypto = &crypto, .server_key = server_key};
  get(puf_config.id, TKD_ID_BYTES), get(puf_config.gateway, TKD_ID_BYTES);
  get(server_key, sizeof server_key);
  puf_config.key_version = (uint32_t)get_number();
  set_aside(TKD_PUF_BYTES(kem.public_key_bytes, kem.secret_key_bytes));
  tkd_bytes message;
  const tkd_result result = tkd_puf_hello(&attempt, &puf_config, memory, memory_size, &message);
  publish(NULL, message);
  return result;
}

static tkd_result answer(void) {
  const tkd_bytes challenge = get(first, sizeof first);
  tkd_bytes message;
  const tkd_result result =
      tkd_puf_answer(&attempt, challenge, get(second, sizeof second), &message);
  publish(NULL, message);
  return result;
}

static tkd_result proof(void) {
  const tkd_result result =
      tkd_puf_proof(&attempt, get(first, sizeof first), second, second + TKD_KEY_BYTES);
  publish(NULL, BYTES(second, 2 * TKD_KEY_BYTES));
  return result;
}

static const struct {
  const char* name;
  tkd_result (*run)(void);
} commands[] = {{"kem", choose_kem},      {"init", init},     {"work", work},
                {"receive", receive},     {"send", send},     {"send_once", send_once},
                {"connected", connected}, {"status", status}, {"erase", erase},
                {"dump", dump},           {"hello", hello},   {"answer", answer},
                {"proof", proof}};

int main(void) {
  input = open("/dev/stdin", O_RDONLY);
  output = open("/dev/stdout", O_WRONLY | O_TRUNC);
  crypto = (tkd_crypto){
      .random = draw, .sha256 = sha256, .seal = seal, .open = unseal, .sha3_256 = sha3_256};
#ifdef DRIVER_USES_PSA
  if (psa_crypto_init() != PSA_SUCCESS) return EXIT_FAILURE;
  crypto.sha256 = tkd_psa.sha256, crypto.seal = tkd_psa.seal, crypto.open = tkd_psa.open;
#endif
  for (set_aside(0); memory[memory_size] == kGuard;) {
    char name[16];
    name[get(name, sizeof name - 1).size] = '\0';
    for (size_t i = 0; i < COUNT(commands); ++i) {
      if (strcmp(name, commands[i].name) != 0) continue;
      const tkd_result result = commands[i].run();
      SAY("result"), put_number(result);
    }
  }
  return EXIT_FAILURE;
}
