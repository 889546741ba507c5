// A recipe, recorded once and made ready to run on any number of batches.
#pragma once

#include <atomic>

#include "plan/scratch.hpp"

namespace tensorkem {

// Which passes a plan gets. The runner chooses them by its device and the size of the batch.
struct Strategy {
  bool hoist = false;
  bool absorb = false;
  Arrangement arrangement = Arrangement::kInOrder;
  bool wipe_as_read = false;
  bool share_lanes = false;

  bool operator==(const Strategy&) const = default;
};

class Plan {
 public:
  Plan(Recording recording, const Strategy& strategy);

  // Runs on one item, before any tile that uses the same scratch.
  [[nodiscard]] const Levels& prologue() const { return prologue_; }
  [[nodiscard]] const Levels& body() const { return body_; }
  [[nodiscard]] const Footprint& footprint() const { return footprint_; }
  // The scratch that one item writes, counting rows that are used again.
  [[nodiscard]] size_t scratch_written() const { return scratch_written_; }
  // Of any step, and of all steps.
  [[nodiscard]] bool draws_coins() const { return draws_coins_; }
  [[nodiscard]] bool has_shallow_stack() const { return has_shallow_stack_; }

  // `externals` are in the order of recording, and `scratch` has room for `capacity` items.
  [[nodiscard]] Frame frame(std::span<const Out> externals, uint8_t* scratch,
                            size_t capacity) const;

  // What a CPU thread last took for each item, or 0.
  [[nodiscard]] float seconds_each() const { return seconds_each_; }
  void note_seconds_each(float seconds) const { seconds_each_ = seconds; }

 private:
  Recording recording_;
  Steps hoisted_;
  Levels prologue_;
  Levels body_;
  Footprint footprint_;
  size_t scratch_written_ = 0;
  bool draws_coins_;
  bool has_shallow_stack_;
  mutable std::atomic<float> seconds_each_ = 0;
};

}  // namespace tensorkem
