/* Which session keys a sensor keeps, and for how long. */
#include "parts.h"

enum { kGraceMs = 60000 };

static uint64_t used(const tkd_epoch* epoch) {
  return epoch->sent > epoch->received ? epoch->sent : epoch->received;
}

bool tkd_sensor_has_key(const tkd_sensor* sensor, tkd_time now) {
  const tkd_epoch* epoch = &sensor->session.epochs[kCurrent];
  return now < epoch->dies &&
         used(epoch) < or_default(sensor->config->expiry_messages, kExpiryMessages);
}

bool tkd_is_worn(const tkd_sensor* sensor) {
  return !tkd_sensor_has_key(sensor, sensor->now) ||
         used(&sensor->session.epochs[kCurrent]) >=
             or_default(sensor->config->refresh_messages, kRefreshMessages);
}

tkd_time tkd_erase_expired(tkd_sensor* sensor) {
  tkd_time next = TKD_NEVER;
  for (tkd_epoch* epoch = sensor->session.epochs; epoch < sensor->session.epochs + kEpochs;
       ++epoch) {
    if (sensor->now < epoch->dies) {
      next = earlier(next, epoch->dies);
    } else if (exists(epoch)) {
      tkd_wipe(epoch, sizeof *epoch);
    }
  }
  return next;
}

/* The gateway may lag several epochs behind, so the last that it was heard in stays too. */
void tkd_switch(tkd_sensor* sensor, tkd_epoch* epoch) {
  tkd_epoch* epochs = sensor->session.epochs;
  size_t kept = 0;
  bool has_heard = false;
  for (size_t i = 0; i < kUnconfirmed; ++i) {
    const bool is_last_heard = !has_heard && epochs[i].received != 0;
    has_heard |= is_last_heard;
    if (exists(&epochs[i]) && (kept < 2 || is_last_heard)) {
      memmove(&epochs[kept++], &epochs[i], sizeof *epochs);
    }
  }
  memmove(epochs + kOlder, epochs, kept * sizeof *epochs);
  tkd_wipe(epochs + kOlder + kept, (kUnconfirmed - kOlder - kept) * sizeof *epochs);
  epochs[kCurrent] = *epoch;
  /* Or a delayed DATA could switch back to a key that the gateway has left. */
  tkd_wipe(epoch, (size_t)(epochs + kEpochs - epoch) * sizeof *epochs);
  tkd_start_over(&sensor->stream);
}

void tkd_retire_older(tkd_sensor* sensor) {
  for (size_t i = kOlder; i < kUnconfirmed; ++i) {
    tkd_epoch* old = &sensor->session.epochs[i];
    old->dies = earlier(old->dies, sensor->now + kGraceMs);
  }
}
