#include "plan/scratch.hpp"

#include <algorithm>

namespace tensorkem {
namespace {

// The levels from a buffer's first use to its last.
struct Life {
  size_t first = SIZE_MAX;
  size_t last = 0;

  [[nodiscard]] bool exists() const { return first <= last; }
  [[nodiscard]] bool meets(const Life& other) const {
    return std::max(first, other.first) <= std::min(last, other.last);
  }
};

std::vector<Life> lives_in(const Levels& levels, size_t buffers) {
  std::vector<Life> lives(buffers);
  for (size_t at = 0; at < levels.size(); ++at) {
    for (const Launch& launch : levels[at]) {
      for (const FusedStep& each : launch.steps) {
        for (const Access& access : each.step->accesses()) {
          lives[access.buffer] = {std::min(lives[access.buffer].first, at), at};
        }
      }
    }
  }
  return lives;
}

size_t size_of(const PlanBuffer& buffer) { return round_up(buffer.stride, kRowAlignment); }

}  // namespace

void trace_secrets(const Steps& steps, std::vector<PlanBuffer>& buffers) {
  for (const auto& step : steps) {
    const auto is_secret = [&](const Access& access) { return buffers[access.buffer].secret; };
    if (!step->draws_randomness() && std::ranges::none_of(step->accesses(), is_secret)) continue;
    for (const Access& access : step->accesses()) {
      PlanBuffer& buffer = buffers[access.buffer];
      buffer.secret |= access.writes && buffer.is_scratch && !buffer.declared_public;
    }
  }
}

void wipe_as_read(const Steps& steps, std::vector<PlanBuffer>& buffers) {
  std::vector<std::vector<Step*>> users(buffers.size());
  for (const auto& step : steps) {
    for (const Access& access : step->accesses()) users[access.buffer].push_back(step.get());
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    PlanBuffer& buffer = buffers[i];
    if (!buffer.is_scratch || !buffer.secret || buffer.shared || users[i].empty()) continue;
    Step& last = *users[i].back();
    const auto ends_first = [&](Step* user) { return user == &last || user->conflicts_with(last); };
    if (!std::ranges::all_of(users[i], ends_first)) continue;
    buffer.secret = !last.wipe_after_reading(i, buffer.stride);
  }
}

Footprint lay_out_scratch(const Levels& levels, std::vector<PlanBuffer>& buffers) {
  const std::vector<Life> lives = lives_in(levels, buffers.size());
  Footprint footprint;
  std::vector<size_t> by_item;
  for (size_t i = 0; i < buffers.size(); ++i) {
    buffers[i].is_used = lives[i].exists();
    if (buffers[i].shared) {
      buffers[i].offset = footprint.shared;
      footprint.shared += size_of(buffers[i]);
    } else if (buffers[i].is_scratch && buffers[i].is_used) {
      by_item.push_back(i);
    }
  }

  // The largest first, each at the lowest offset that is free for its whole life.
  std::ranges::stable_sort(by_item, std::greater{}, [&](size_t i) { return buffers[i].stride; });
  for (auto next = by_item.begin(); next != by_item.end(); ++next) {
    PlanBuffer& buffer = buffers[*next];
    const auto in_the_way = [&](size_t i) {
      const PlanBuffer& other = buffers[i];
      return other.secret == buffer.secret && lives[i].meets(lives[*next]) &&
             other.offset < buffer.offset + size_of(buffer) &&
             buffer.offset < other.offset + size_of(other);
    };
    for (auto other = next; (other = std::find_if(by_item.begin(), next, in_the_way)) != next;) {
      buffer.offset = buffers[*other].offset + size_of(buffers[*other]);
    }
    size_t& part = buffer.secret ? footprint.secret_each : footprint.public_each;
    part = std::max(part, buffer.offset + size_of(buffer));
  }
  return footprint;
}

}  // namespace tensorkem
