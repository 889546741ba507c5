// The passes that decide which scratch is wiped, and where it lies.
#pragma once

#include "plan/schedule.hpp"

namespace tensorkem {

// Bytes of scratch, in the order in which they lie. The first two parts are wiped.
struct Footprint {
  size_t shared = 0;  // Once for all items.
  size_t secret_each = 0;
  size_t public_each = 0;

  [[nodiscard]] size_t each() const { return secret_each + public_each; }
  [[nodiscard]] size_t total(size_t items) const { return shared + items * each(); }
  [[nodiscard]] size_t wiped(size_t items) const { return shared + items * secret_each; }
};

// Marks as secret all scratch that is written by a step that sees a secret.
void trace_secrets(const Steps& steps, std::vector<PlanBuffer>& buffers);

// Has the last reader of secret scratch zero it, where it can, which hides the time that takes. The
// scratch then counts as public. Another reader that might run beside it rules that out.
void wipe_as_read(const Steps& steps, std::vector<PlanBuffer>& buffers);

// Gives each piece of scratch its offset. Two may overlap if no level lies in both their lives.
Footprint lay_out_scratch(const Levels& levels, std::vector<PlanBuffer>& buffers);

}  // namespace tensorkem
