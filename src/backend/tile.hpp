// What a recipe sees of a back end: some items, scratch rows for them, and a way to run stages.
#pragma once

#include <optional>
#include <utility>

#include "backend/observer.hpp"
#include "core/error.hpp"
#include "core/rows.hpp"

namespace tensorkem {

// Bytes of scratch for each item.
struct Footprint {
  size_t secret = 0;
  size_t open = 0;
  [[nodiscard]] size_t total() const { return secret + open; }
};

class Tile {
 public:
  static constexpr size_t kRowAlignment = 16;

  // A rehearsal, which runs no stage and only learns a recipe's footprint.
  Tile() = default;
  explicit Tile(const Batch& batch) : batch_(batch) {}

  // `memory` has room for `batch.count` footprints, the secret ones first. Its owner wipes those.
  Tile(Target target, const Batch& batch, Out status, uint8_t* memory, const Footprint& footprint)
      : target_(target), batch_(batch), status_(status), memory_(memory), limit_(footprint) {}

  // Uninitialised rows that last as long as the tile.
  Out scratch(size_t width) { return take(width, 0, used_.secret, limit_.secret); }
  // The same for public data, which is not wiped.
  Out open_scratch(size_t width) { return take(width, limit_.secret, used_.open, limit_.open); }

  // One tkem_item_status for each item, zero at first. Stages write only failures to it.
  [[nodiscard]] Out status() const { return status_; }
  [[nodiscard]] Footprint footprint() const { return used_; }

  // Whether the items are too few to fill a card. Then the longest chain of stages sets the time,
  // and it pays to do more work if more of it can be done together.
  [[nodiscard]] bool underfilled() const { return batch_.underfilled; }

  // None of the stages that `body` runs reads or writes what another of them writes, and each is
  // one kernel on a card.
  template <class Body>
  void together(const Body& body) {
    const Order usual = batch_.order;
    const bool outermost = !std::exchange(together_, true);
    body();
    if (!outermost) return;
    together_ = false;
    batch_.order = usual;
  }

  template <class Stage>
  void run(const Stage& stage) {
    stage.validate();
    if (!target_) return;
    if (observer != nullptr) observer->stage_begins(*target_, batch_);
    dispatch(stage);
    if (observer != nullptr) {
      observer->stage_ended(*target_, batch_, stages_run_++, typeid(Stage), permutations_of(stage));
    }
    if (together_ && batch_.order == Order::kChained) batch_.order = Order::kAlongside;
  }

 private:
  template <class Stage>
  void dispatch(const Stage& stage) const {
    switch (*target_) {
      case Target::kBaseline: return execute<Target::kBaseline>(stage, batch_);
#ifdef __x86_64__
      case Target::kAvx2: return execute<Target::kAvx2>(stage, batch_);
      case Target::kAvx512: return execute<Target::kAvx512>(stage, batch_);
#elif defined(__aarch64__)
      case Target::kNeon: return execute<Target::kNeon>(stage, batch_);
#endif
#ifdef TENSORKEM_WITH_CUDA
      case Target::kCuda: return execute<Target::kCuda>(stage, batch_);
#endif
      default: expect(false, "a target of this build");
    }
  }

  Out take(size_t width, size_t region, size_t& used, size_t limit) const {
    const size_t stride = round_up(width, kRowAlignment);
    const size_t offset = (region + used) * batch_.count;
    used += stride;
    expect(!target_ || used <= limit, "no more scratch than the rehearsal took");
    return {advanced(memory_, offset), width, stride};
  }

  std::optional<Target> target_;
  Batch batch_;
  Out status_{nullptr, 1};
  uint8_t* memory_ = nullptr;
  Footprint limit_;
  Footprint used_;
  bool together_ = false;
  int stages_run_ = 0;
};

}  // namespace tensorkem
