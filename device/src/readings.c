/* Acknowledged readings: each stays in the ring, and is sent again, until its receipt. */
#include "parts.h"

enum { kReceiptMs = 2000, kLongestRestMs = 60000, kMostDoublings = 5 };
enum { kSizeBytes = 2 };
/* In the plaintexts. Both start with the stream's name. */
enum { kNumberAt = 8, kBehindAt = 16, kWindowAt = 16, kGapAt = 18 };

/* Of the reading that has `behind` older ones: its size, and then its bytes. */
static uint8_t* slot_of(const tkd_sensor* sensor, size_t behind) {
  size_t slot = sensor->stream.first_slot + behind;
  if (slot >= sensor->config->readings) slot -= sensor->config->readings;
  return sensor->ring + slot * (kSizeBytes + sensor->config->largest_payload);
}

static void empty(uint8_t* slot) {
  tkd_wipe(slot, kSizeBytes + (size_t)tkd_load(slot, kSizeBytes));
}

/* With none in flight, a timer that is set afterwards is a rest. */
static void leave_in_flight(tkd_stream* stream, size_t count) {
  stream->in_flight = count;
  stream->timer = TKD_NEVER;
  stream->is_ready = true;
}

static bool send_reading(tkd_sensor* sensor, size_t behind) {
  tkd_stream* stream = &sensor->stream;
  uint8_t* const slot = slot_of(sensor, behind);
  if (tkd_load(slot, kSizeBytes) > stream->largest) {
    empty(slot);
    ++stream->given_up;
  }
  const size_t size = (size_t)tkd_load(slot, kSizeBytes);
  uint8_t* const plaintext = sensor->record + kPlaintextAt;
  memcpy(plaintext, stream->name, sizeof stream->name);
  tkd_store(plaintext + kNumberAt, 8, stream->first + behind);
  tkd_store(plaintext + kBehindAt, 2, behind);
  memcpy(plaintext + kReadingFields, slot + kSizeBytes, size);
  return tkd_seal(sensor, kReading, kReadingFields + size);
}

void tkd_add_reading(tkd_sensor* sensor, tkd_bytes reading) {
  tkd_stream* stream = &sensor->stream;
  if (!stream->has_name) tkd_draw(sensor, stream->name, sizeof stream->name);
  if (sensor->session.has_failed) return;
  uint8_t* const slot = slot_of(sensor, stream->held++);
  tkd_store(slot, kSizeBytes, reading.size);
  memcpy(slot + kSizeBytes, reading.data, reading.size);
  stream->has_name = stream->is_ready = true;
}

tkd_result tkd_take_receipt(tkd_sensor* sensor, const uint8_t* fields) {
  tkd_stream* stream = &sensor->stream;
  const uint64_t next = tkd_load(fields + kNumberAt, 8);
  if (!stream->has_name || memcmp(fields, stream->name, sizeof stream->name) != 0 ||
      next < stream->first || next - stream->first > stream->held) {
    return TKD_REPEATED;
  }
  const size_t count = (size_t)(next - stream->first);
  const bool is_new_gap = fields[kGapAt] != 0 && next != stream->last_gap;
  if (count == 0 && !is_new_gap) return TKD_OK;

  for (size_t i = 0; i < count; ++i) empty(slot_of(sensor, i));
  stream->first_slot += count;
  if (stream->first_slot >= sensor->config->readings)
    stream->first_slot -= sensor->config->readings;
  stream->first = next;
  stream->held -= count;
  stream->timeouts = 0;
  stream->window = (uint16_t)or_default((uint32_t)tkd_load(fields + kWindowAt, 2), 1);
  stream->window_ends = sensor->now + kReceiptMs;
  if (is_new_gap) stream->last_gap = next;
  leave_in_flight(stream, is_new_gap || count > stream->in_flight ? 0 : stream->in_flight - count);
  if (stream->in_flight != 0) stream->timer = tkd_after(sensor, kReceiptMs);
  return TKD_OK;
}

void tkd_start_over(tkd_stream* stream) {
  stream->timeouts = 0;
  leave_in_flight(stream, 0);
}

void tkd_check_timer(tkd_sensor* sensor) {
  tkd_stream* stream = &sensor->stream;
  if (sensor->now < stream->timer) return;
  const bool was_resting = stream->in_flight == 0;
  leave_in_flight(stream, 0);
  if (was_resting) return;
  const uint32_t rest = ((uint32_t)kReceiptMs << stream->timeouts) - kReceiptMs;
  if (rest != 0) stream->timer = tkd_after(sensor, rest < kLongestRestMs ? rest : kLongestRestMs);
  if (stream->timeouts < kMostDoublings) ++stream->timeouts;
}

/* Without a key this stops, until `tkd_start_over`. */
void tkd_send_readings(tkd_sensor* sensor) {
  tkd_stream* stream = &sensor->stream;
  const bool may_send = stream->is_ready && (stream->in_flight != 0 || stream->timer == TKD_NEVER);
  const size_t window = sensor->now < stream->window_ends ? stream->window : 1;
  stream->is_ready = false;
  while (may_send && stream->in_flight < window && stream->in_flight < stream->held &&
         send_reading(sensor, stream->in_flight)) {
    if (stream->in_flight++ == 0) stream->timer = tkd_after(sensor, kReceiptMs);
    tkd_advance(sensor);
  }
}
