/* When messages are repeated, and how often they are answered. */
#include "parts.h"

enum { kLongestRepeatMs = 300000, kMostDoublings = 8 };

/* Adds up to a quarter, by the sensor's id, so that those who fail together try again apart. */
tkd_time tkd_after(const tkd_sensor* sensor, uint32_t ms) {
  uint32_t jitter = 0;
  for (size_t i = 0; i < TKD_ID_BYTES; ++i) jitter ^= sensor->config->id[i];
  return sensor->now + ms + ((ms * jitter + 1023) >> 10);
}

void tkd_start_repeat(const tkd_sensor* sensor, tkd_repeat* repeat) {
  *repeat = (tkd_repeat){.due = sensor->now, .active = true};
}

bool tkd_take_repeat(const tkd_sensor* sensor, tkd_repeat* repeat) {
  if (tkd_next_repeat(repeat) > sensor->now) return false;
  const uint32_t pause = (uint32_t)kFirstRepeatMs << repeat->sent;
  repeat->due = tkd_after(sensor, pause < kLongestRepeatMs ? pause : kLongestRepeatMs);
  if (repeat->sent < kMostDoublings) ++repeat->sent;
  return true;
}

tkd_time tkd_next_repeat(const tkd_repeat* repeat) {
  return repeat->active ? repeat->due : TKD_NEVER;
}

bool tkd_may_reply(tkd_sensor* sensor, uint8_t type) {
  tkd_time* quiet_until = &sensor->session.quiet_until[type - kAsk];
  if (sensor->now < *quiet_until) return false;
  *quiet_until = sensor->now + kReplyGapMs;
  return true;
}
