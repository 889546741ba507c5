#include "plan/schedule.hpp"

#include <algorithm>
#include <climits>

namespace tensorkem {
namespace {

// Finds the phases and tracks with which a fused kernel ends soonest. A step goes in the first
// phase that it can, or in the next, where it may get a track of its own. Both are tried.
class TrackSearch {
 public:
  explicit TrackSearch(const Launch& launch) : steps_(launch.steps) {
    for (const FusedStep& each : steps_) needs_.push_back(*launch.fuser->needs(*each.step));
    place(0);
    std::ranges::stable_sort(best_, {}, &FusedStep::phase);
  }

  [[nodiscard]] const std::vector<FusedStep>& best() const { return best_; }

 private:
  static constexpr int kAnyTrack = -1;
  static constexpr int kNoTrack = -2;

  void place(size_t i) {
    const int time = time_so_far();
    if (time >= best_time_) return;
    if (i == steps_.size()) {
      best_ = steps_;
      best_time_ = time;
      return;
    }
    int first = 0;
    for (size_t j = 0; j < i; ++j) {
      if (needs_result_of(i, j)) first = std::max(first, steps_[j].phase);
    }
    for (int phase = first, tried = 0; tried < 2 && phase <= static_cast<int>(i); ++phase) {
      int track = required_track(i, phase);
      if (track == kNoTrack) continue;
      auto& loads = loads_[phase];
      if (track == kAnyTrack)
        track = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
      steps_[i].phase = phase;
      steps_[i].track = track;
      loads[track] += needs_[i].microseconds;
      place(i + 1);
      loads[track] -= needs_[i].microseconds;
      ++tried;
    }
  }

  [[nodiscard]] bool needs_result_of(size_t i, size_t earlier) const {
    return steps_[i].step->conflicts_with(*steps_[earlier].step);
  }

  // Within a phase, a step can follow only the steps of its own track. A shared buffer stays
  // with one track, and so with the same warps.
  [[nodiscard]] int required_track(size_t i, int phase) const {
    int track = kAnyTrack;
    for (size_t j = 0; j < i; ++j) {
      const bool follows = steps_[j].phase == phase && needs_result_of(i, j);
      if (!follows && (needs_[i].shared_buffers & needs_[j].shared_buffers) == 0) continue;
      if (track != kAnyTrack && track != steps_[j].track) return kNoTrack;
      track = steps_[j].track;
    }
    return track;
  }

  [[nodiscard]] int time_so_far() const {
    int time = 0;
    for (const auto& loads : loads_) time += std::ranges::max(loads);
    return time;
  }

  std::vector<FusedStep> steps_;
  std::vector<Fuser::Needs> needs_;
  std::array<std::array<int, Fuser::kTracks>, Fuser::kMostSteps> loads_{};
  std::vector<FusedStep> best_;
  int best_time_ = INT_MAX;
};

// A family's own kernel, if any step asks for one.
const Fuser* fuser_for(const Steps& steps) {
  const Fuser* chosen = nullptr;
  for (const auto& step : steps) {
    const Fuser* own = step->fused_in();
    if (own != nullptr && own->needs(*step) && (chosen == nullptr || chosen->is_common()))
      chosen = own;
  }
  return chosen;
}

class Leveller {
 public:
  Leveller(const Steps& steps, const Fuser* fuser)
      : steps_(steps), fuser_(fuser), states_(steps.size(), State::kWaiting) {}

  // Empty once all steps are placed.
  Level next() {
    Level level;
    Launch fused{.fuser = fuser_};
    bool growing = true;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (states_[i] != State::kWaiting) continue;
      if (!is_fusable(i)) {
        if (!is_ready(i, State::kDone)) continue;
        states_[i] = State::kAlone;
        level.push_back({{{steps_[i].get()}}});
      } else if (growing && is_ready(i, State::kFused)) {
        states_[i] = State::kFused;
        fused.steps.push_back({steps_[i].get()});
        growing = fused.steps.size() < Fuser::kMostSteps && !holds_up_another();
      }
    }
    std::ranges::replace_if(
        states_, [](State state) { return state != State::kWaiting; }, State::kDone);
    if (fused.steps.size() == 1) level.push_back({fused.steps});
    if (fused.steps.size() > 1) level.push_back({TrackSearch(fused).best(), fuser_});
    return level;
  }

 private:
  enum class State : uint8_t { kDone, kFused, kAlone, kWaiting };

  [[nodiscard]] bool is_fusable(size_t i) const {
    return fuser_ != nullptr && fuser_->needs(*steps_[i]);
  }

  // Whether all the steps that it must follow have come as far as `enough`.
  [[nodiscard]] bool is_ready(size_t i, State enough) const {
    for (size_t j = 0; j < i; ++j) {
      if (states_[j] > enough && steps_[i]->conflicts_with(*steps_[j])) return false;
    }
    return true;
  }

  // Whether a step with a kernel of its own now waits only for the fused one. That should then end,
  // so that its remaining steps can run beside the other.
  [[nodiscard]] bool holds_up_another() const {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (states_[i] == State::kWaiting && !is_fusable(i) && !is_ready(i, State::kDone) &&
          is_ready(i, State::kFused)) {
        return true;
      }
    }
    return false;
  }

  const Steps& steps_;
  const Fuser* fuser_;
  std::vector<State> states_;
};

Levels early(const Steps& steps, const Fuser* fuser) {
  Leveller leveller(steps, fuser);
  Levels levels;
  for (Level level; !(level = leveller.next()).empty();) levels.push_back(std::move(level));
  return levels;
}

Levels late(const Steps& steps) {
  std::vector<size_t> levels_after(steps.size());
  Levels levels;
  for (size_t i = steps.size(); i-- != 0;) {
    size_t& own = levels_after[i];
    for (size_t later = i + 1; later < steps.size(); ++later) {
      if (steps[i]->conflicts_with(*steps[later])) own = std::max(own, levels_after[later] + 1);
    }
    if (own == levels.size()) levels.emplace_back();
    levels[own].insert(levels[own].begin(), {{{steps[i].get()}}});
  }
  std::ranges::reverse(levels);
  return levels;
}

}  // namespace

Levels levels_of(const Steps& steps, Arrangement arrangement) {
  if (arrangement == Arrangement::kEarly) return early(steps, nullptr);
  if (arrangement == Arrangement::kFused) return early(steps, fuser_for(steps));
  if (arrangement == Arrangement::kLate) return late(steps);
  Levels levels;
  for (const auto& step : steps) levels.push_back({Launch{{{step.get()}}}});
  return levels;
}

}  // namespace tensorkem
