/* One attempt to authenticate. Messages are lines of hex on standard input and output, as on a
 * serial line to a gateway that relays them. The last line is the session key, to show it.
 *
 *   puf SCHEME ID GATEWAY SERVER_KEY READOUT      The ids are hex, and the others raw files. */
#include "tkd/puf.h"

#include <stdio.h>
#include <string.h>

#include "host.h"

enum { kLongestMessage = 4096 };

static tkd_bytes read_file(uint8_t* room, size_t size, const char* path) {
  FILE* file = fopen(path, "rb");
  require(file != NULL, "cannot open a file");
  const tkd_bytes content = {room, fread(room, 1, size, file)};
  require(feof(file) && fclose(file) == 0, "a file is unreadable, or too long");
  return content;
}

static void say(tkd_bytes message) {
  for (size_t i = 0; i < message.size; ++i) printf("%02x", message.data[i]);
  require(puts("") >= 0 && fflush(stdout) == 0, "cannot write");
}

static tkd_bytes hear(void) {
  static char line[2 * kLongestMessage];
  static uint8_t message[kLongestMessage];
  require(fgets(line, sizeof line, stdin) != NULL, "the server has not replied");
  const size_t digits = strcspn(line, "\r\n");
  line[digits] = '\0';
  require(from_hex(message, digits / 2, line), "expected a line of hex");
  return (tkd_bytes){message, digits / 2};
}

int main(int argc, char** argv) {
  static uint8_t server_key[2048], sram[1 << 20], memory[TKD_PUF_BYTES(1568, 3168)];
  require(argc == 6, "usage: puf SCHEME ID GATEWAY SERVER_KEY READOUT");
  tkd_puf_config config = {.kem = host_kem(argv[1]),
                           .crypto = host_crypto(),
                           .server_key = server_key,
                           .key_version = 1};
  require(
      from_hex(config.id, TKD_ID_BYTES, argv[2]) && from_hex(config.gateway, TKD_ID_BYTES, argv[3]),
      "expected ids of 32 hex digits");
  require(read_file(server_key, sizeof server_key, argv[4]).size == config.kem->public_key_bytes,
          "the server's key is not of this scheme");
  const tkd_bytes readout = read_file(sram, sizeof sram, argv[5]);

  tkd_puf attempt;
  tkd_bytes message;
  require(tkd_puf_hello(&attempt, &config, memory, sizeof memory, &message) == TKD_OK,
          "the scheme has no suite, or the server's key is invalid");
  say(message);
  require(tkd_puf_answer(&attempt, hear(), readout, &message) == TKD_OK, "a bad challenge");
  tkd_wipe(sram, sizeof sram);
  say(message);
  uint8_t proof[TKD_KEY_BYTES], session_key[TKD_KEY_BYTES];
  require(tkd_puf_proof(&attempt, hear(), proof, session_key) == TKD_OK, "a bad test");
  say((tkd_bytes){proof, sizeof proof});
  say((tkd_bytes){session_key, sizeof session_key});
  tkd_wipe(session_key, sizeof session_key);
  return 0;
}
