#include "plan/plan.hpp"

#include <algorithm>

#include "plan/rewrites.hpp"

namespace tensorkem {

Plan::Plan(Recording recording, const Strategy& strategy)
    : recording_(std::move(recording)),
      draws_coins_(std::ranges::any_of(recording_.steps, &Step::draws_coins)),
      has_shallow_stack_(std::ranges::all_of(recording_.steps, &Step::has_shallow_stack)) {
  trace_secrets(recording_.steps, recording_.buffers);
  if (strategy.hoist) hoisted_ = hoist_shared_steps(recording_);
  if (strategy.share_lanes) share_lanes(recording_.steps);
  if (strategy.absorb) absorb_producers(recording_);
  if (strategy.wipe_as_read) wipe_as_read(recording_.steps, recording_.buffers);
  prologue_ = levels_of(hoisted_, strategy.arrangement);
  body_ = levels_of(recording_.steps, strategy.arrangement);
  footprint_ = lay_out_scratch(body_, recording_.buffers);
  for (const PlanBuffer& buffer : recording_.buffers) {
    if (buffer.is_scratch && !buffer.shared && buffer.is_used) scratch_written_ += buffer.stride;
  }
}

Frame Plan::frame(std::span<const Out> externals, uint8_t* scratch, size_t capacity) const {
  Frame frame;
  for (size_t i = 0; const PlanBuffer& buffer : recording_.buffers) {
    if (!buffer.is_scratch) {
      frame.buffers[i] = {externals[i].data, externals[i].stride};
    } else if (buffer.shared) {
      frame.buffers[i] = {scratch + buffer.offset, 0};
    } else if (buffer.is_used) {
      const size_t column = buffer.offset + (buffer.secret ? 0 : footprint_.secret_each);
      frame.buffers[i] = {scratch + footprint_.shared + column * capacity, buffer.stride};
    }
    ++i;
  }
  return frame;
}

}  // namespace tensorkem
