/* Sends each line of standard input as a reading, and exits with 0 once all are acknowledged.
 *
 *   sensor FILE HOST PORT      FILE is from `tensorkem provision --export`. */
#include "tkd/sensor.h"

#include <mosquitto.h>
#include <mqtt_protocol.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "host.h"

enum { kLongestLine = 256, kReadings = 64, kKeepAliveSeconds = 20, kPollMs = 10 };
enum { kPatienceMs = 5000, kReminderMs = 60000 };

static tkd_sensor sensor;
static uint8_t memory[1 << 17]; /* Enough for any of libtensorkem's schemes. */
static struct mosquitto* client;
static char up[80], down[80];
static int qos = 1;
static size_t taken;
static bool is_connected, has_lost_a_line;

static tkd_time now(void) {
  struct timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return (tkd_time)time.tv_sec * 1000 + (tkd_time)time.tv_nsec / 1000000;
}

static void read_settings(tkd_sensor_config* config, const char* path) {
  FILE* file = fopen(path, "r");
  require(file != NULL, "cannot open the sensor's file");
  char row[256], gateway[33], id[33], mode[2], scheme[33], psk[65];
  int rows = 0;
  while (fgets(row, sizeof row, file)) {
    const char* format = "%32[0-9a-f],%32[0-9a-f],%1[12],%32[^,],%64[0-9a-f]";
    rows += sscanf(row, format, gateway, id, mode, scheme, psk) == 5;
  }
  require(fclose(file) == 0 && rows == 1 && from_hex(config->gateway, TKD_ID_BYTES, gateway) &&
              from_hex(config->id, TKD_ID_BYTES, id) && from_hex(config->psk, TKD_KEY_BYTES, psk),
          "expected one sensor's file, as `tensorkem provision --export` writes it");
  config->mode = mode[0] - '0';
  config->kem = host_kem(scheme);
  (void)snprintf(up, sizeof up, "tk/1/%s/%s/up", gateway, id);
  (void)snprintf(down, sizeof down, "tk/1/%s/%s/down", gateway, id);
  tkd_wipe(row, sizeof row);
  tkd_wipe(psk, sizeof psk);
}

/* What the client cannot take, the protocol repeats. */
static void publish(void* context, tkd_bytes message) {
  (void)context;
  const int status =
      mosquitto_publish(client, NULL, up, (int)message.size, message.data, qos, false);
  if (status != MOSQ_ERR_SUCCESS)
    (void)fprintf(stderr, "not sent: %s\n", mosquitto_strerror(status));
}

static void on_connect(struct mosquitto* self, void* context, int reason, int flags,
                       const mosquitto_property* limits) {
  (void)context, (void)flags;
  require(reason == MQTT_RC_SUCCESS, mosquitto_reason_string(reason));
  uint32_t largest_packet = UINT32_MAX;
  uint8_t most_qos = 1;
  mosquitto_property_read_int32(limits, MQTT_PROP_MAXIMUM_PACKET_SIZE, &largest_packet, false);
  mosquitto_property_read_byte(limits, MQTT_PROP_MAXIMUM_QOS, &most_qos, false);
  qos = most_qos != 0;
  is_connected = true;
  mosquitto_subscribe(self, NULL, down, qos);
  tkd_sensor_connected(&sensor, largest_packet);
}

static void on_message(struct mosquitto* self, void* context, const struct mosquitto_message* got) {
  (void)self, (void)context;
  const tkd_result result =
      tkd_sensor_receive(&sensor, (tkd_bytes){got->payload, (size_t)got->payloadlen}, now());
  if (result == TKD_WRONG_TAG || result == TKD_MALFORMED) {
    (void)fputs("dropped a message: do both ends have the same psk, mode and scheme?\n", stderr);
  }
}

static void send_line(const uint8_t* line, size_t size) {
  if (size != 0 && size <= kLongestLine + 1 && line[size - 1] == '\r') --size;
  if (size == 0) return;
  const tkd_result result = tkd_sensor_send(&sensor, (tkd_bytes){line, size}, now());
  if (result == TKD_OK) {
    ++taken;
    return;
  }
  (void)fprintf(stderr, "a line of %zu bytes is not sent: %s\n", size,
                result == TKD_INVALID ? "it is too long" : "the cryptography has failed");
  has_lost_a_line = true;
}

/* Takes lines while the ring has room, without waiting. Says whether the input goes on. */
static bool feed(void) {
  static uint8_t line[kLongestLine + 1];
  static size_t size;
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (tkd_sensor_held(&sensor) < kReadings && poll(&input, 1, 0) > 0) {
    uint8_t byte = '\n';
    const ssize_t got = read(STDIN_FILENO, &byte, 1);
    require(got >= 0, "cannot read standard input");
    if (byte == '\n') {
      send_line(line, size);
      size = 0;
    } else if (size++ < sizeof line) {
      line[size - 1] = byte;
    }
    if (got == 0) return false;
  }
  return true;
}

/* A gateway does not answer a wrong key, so only the wait shows it. */
static void mind_the_wait(void) {
  static tkd_time warn_at;
  static size_t acknowledged;
  const size_t held = tkd_sensor_held(&sensor);
  if (held == 0 || acknowledged != taken - held || warn_at == 0) {
    acknowledged = taken - held;
    warn_at = now() + kPatienceMs;
  } else if (now() >= warn_at) {
    (void)fputs("no answer from the gateway: does it run, and has it this id and psk?\n", stderr);
    warn_at = now() + kReminderMs;
  }
}

int main(int argc, char** argv) {
  require(argc == 4, "usage: sensor FILE HOST PORT");
  static tkd_sensor_config config = {
      .largest_payload = kLongestLine, .readings = kReadings, .publish = publish};
  config.crypto = host_crypto();
  read_settings(&config, argv[1]);
  require(tkd_sensor_init(&sensor, &config, memory, sizeof memory) == TKD_OK, "bad settings");

  mosquitto_lib_init();
  client = mosquitto_new(NULL, true, NULL);
  require(client != NULL, "out of memory");
  mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION, MQTT_PROTOCOL_V5);
  mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
  mosquitto_connect_v5_callback_set(client, on_connect);
  mosquitto_message_callback_set(client, on_message);
  const int status =
      mosquitto_connect(client, argv[2], (int)strtol(argv[3], NULL, 10), kKeepAliveSeconds);
  require(status == MOSQ_ERR_SUCCESS, mosquitto_strerror(status));

  for (bool has_input = true; has_input || tkd_sensor_held(&sensor) != 0;) {
    if (mosquitto_loop(client, kPollMs, 1) != MOSQ_ERR_SUCCESS) {
      if (is_connected) (void)fputs("lost the broker, and will try again\n", stderr);
      is_connected = false;
      sleep(1);
      mosquitto_reconnect(client);
      continue;
    }
    has_input = has_input && feed();
    mind_the_wait();
    if (now() >= tkd_sensor_wake(&sensor)) {
      require(tkd_sensor_work(&sensor, now()) == TKD_OK, "the cryptography has failed");
    }
  }
  mosquitto_disconnect(client);
  mosquitto_destroy(client);
  const uint32_t given_up = tkd_sensor_given_up(&sensor);
  tkd_sensor_erase(&sensor);
  require(given_up == 0, "some lines were too long for the broker");
  return has_lost_a_line ? EXIT_FAILURE : EXIT_SUCCESS;
}
