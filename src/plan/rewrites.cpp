#include "plan/rewrites.hpp"

#include <algorithm>
#include <utility>

namespace tensorkem {
namespace {

bool uses(const Step& step, size_t buffer) {
  return std::ranges::count(step.accesses(), buffer, &Access::buffer) != 0;
}

// The buffer, if the step writes one piece of scratch and nothing else.
const Access* only_output(const Step& step, const Recording& recording) {
  const auto& accesses = step.accesses();
  if (std::ranges::count(accesses, true, &Access::writes) != 1) return nullptr;
  const Access& output = *std::ranges::find(accesses, true, &Access::writes);
  return recording.buffers[output.buffer].is_scratch ? &output : nullptr;
}

}  // namespace

// All steps start as candidates. One that drops out makes what it writes differ by item, and so
// takes others with it.
Steps hoist_shared_steps(Recording& recording) {
  Steps& steps = recording.steps;
  std::vector<PlanBuffer>& buffers = recording.buffers;
  std::vector<bool> once(steps.size(), true);
  for (PlanBuffer& buffer : buffers) buffer.shared = buffer.is_scratch;

  const auto can_run_once = [&](size_t i) {
    const Step& step = *steps[i];
    const auto same_for_all = [&](const Access& access) {
      return buffers[access.buffer].shared || (access.shared && !access.writes);
    };
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (!once[earlier] && steps[earlier]->conflicts_with(step)) return false;
    }
    return !step.draws_randomness() && std::ranges::all_of(step.accesses(), same_for_all);
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t i = 0; i < steps.size(); ++i) {
      if (!once[i] || can_run_once(i)) continue;
      once[i] = false;
      changed = true;
      for (const Access& access : steps[i]->accesses()) {
        if (access.writes) buffers[access.buffer].shared = false;
      }
    }
  }

  Steps hoisted;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (once[i]) hoisted.push_back(std::move(steps[i]));
  }
  std::erase(steps, nullptr);
  return hoisted;
}

void absorb_producers(Recording& recording) {
  Steps& steps = recording.steps;
  for (auto producer = steps.begin(); producer != steps.end();) {
    const Access* output = only_output(**producer, recording);
    const auto uses_output = [&](const auto& step) { return uses(*step, output->buffer); };
    if (output == nullptr || std::ranges::count_if(steps, uses_output) != 2) {
      ++producer;
      continue;
    }
    // The first step that the producer could not be moved past must be the consumer.
    const auto next = std::find_if(producer + 1, steps.end(), [&](const auto& step) {
      return step->conflicts_with(**producer);
    });
    const bool absorbed = next != steps.end() && uses_output(*next) && (*next)->absorb(**producer);
    producer = absorbed ? steps.erase(producer) : producer + 1;
  }
}

void share_lanes(Steps& steps) {
  for (size_t i = 0; i < steps.size(); ++i) {
    std::unique_ptr<Step> carrier = steps[i]->carrier();
    if (!carrier) continue;
    steps[i] = std::move(carrier);
    for (; i != 0 && !steps[i - 1]->conflicts_with(*steps[i]); --i)
      std::swap(steps[i - 1], steps[i]);
    const auto host = steps.begin() + static_cast<ptrdiff_t>(i);
    for (auto next = host + 1; next != steps.end();) {
      const auto holds_it_back = [&](const auto& step) { return step->conflicts_with(**next); };
      const bool carried = std::none_of(host, next, holds_it_back) && (*host)->carry(**next);
      next = carried ? steps.erase(next) : next + 1;
    }
  }
}

}  // namespace tensorkem
