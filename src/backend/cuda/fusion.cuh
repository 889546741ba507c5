// The kernel that takes a few items through a list of steps, as plan/fuser.hpp describes.
//
// A stage becomes a step by a specialisation of `Fused`, which has these members:
//   static std::optional<Fuser::Needs> needs(const Stage&)   Nothing if this instance cannot be
//   one. a constructor, or a first member, that takes the stage void operator()(const Seat&) const
//   What one warp does for its item.
#pragma once

#include <variant>

#include "backend/cuda/launch.cuh"
#include "core/secret.hpp"
#include "plan/fuser.hpp"

namespace tensorkem::cuda {

// A track has a warp for each, and those are on different schedulers.
inline constexpr int kItemsInFusedBlock = 4;

struct CallConstants {
  CallSeed seed;
  uint64_t first;
  size_t table_rows;
};

// What a warp of a fused kernel works on.
struct Seat {
  uint32_t item;
  ItemRange block;
  const CallConstants& call;

  [[nodiscard]] TKEM_DEVICE uint32_t place() const { return item - block.begin; }
};

template <class Stage>
struct Fused;

template <class... Stages>
struct FusedKernel {
  static constexpr int kTrackThreads = kItemsInFusedBlock * kWarp;
  static constexpr int kThreads = Fuser::kTracks * kTrackThreads;
  using Task = std::variant<std::monostate, Fused<Stages>...>;

  // Apart from the steps, so that a warp reads only its own of those.
  struct Slot {
    uint8_t track;
    bool starts_phase;
    bool follows_on_track;  // Another step of this phase.
  };

  Task steps[Fuser::kMostSteps];
  Slot slots[Fuser::kMostSteps];
  uint32_t step_count = 0;
  uint32_t items_each = 0;  // Of a block.
  uint32_t count = 0;
  CallConstants call{};
  uint64_t* nanoseconds = nullptr;

  TKEM_DEVICE void operator()() const {
    const int warp = warp_in_block();
    const int track = warp / kItemsInFusedBlock;
    const uint32_t begin = blockIdx.x * items_each;
    // Each track starts at another scheduler, so that tracks with idle warps do not take turns.
    const Seat seat{
        begin + (warp + track) % kItemsInFusedBlock, {begin, min(begin + items_each, count)}, call};
    for (uint32_t i = 0; i < step_count; ++i) {
      if (slots[i].starts_phase) __syncthreads();
      if (slots[i].track != track) continue;
      // A warp may serve two items.
      if (slots[i].follows_on_track) sync_group(1 + track, kTrackThreads);
      if (seat.item >= seat.block.end) continue;
      const auto timed = [&] { return nanoseconds != nullptr && seat.item == 0 && lane_id() == 0; };
      if (timed()) nanoseconds[i] = nanoseconds_now();
      run_from<1>(steps[i], seat);
      __syncwarp();  // The next step may reuse this one's shared memory.
      if (timed()) nanoseconds[i] = nanoseconds_now() - nanoseconds[i];
    }
  }

  // Early returns keep the comparisons together in the machine code, and so in the cache.
  template <size_t Kind>
  TKEM_DEVICE static void run_from(const Task& task, const Seat& seat) {
    if (const auto* step = std::get_if<Kind>(&task)) return (*step)(seat);
    if constexpr (Kind < sizeof...(Stages)) run_from<Kind + 1>(task, seat);
  }
};

template <bool IsCommon, class... Stages>
class FuserOf final : public Fuser {
 public:
  [[nodiscard]] bool is_common() const override { return IsCommon; }

  [[nodiscard]] std::optional<Needs> needs(const Step& step) const override {
    std::optional<Needs> found;
    with_stage(step, [&]<class Stage>(const Stage& stage) { found = Fused<Stage>::needs(stage); });
    return found;
  }

  void launch(std::span<const FusedStep> steps, const Frame& frame, const Batch& batch,
              uint64_t* nanoseconds) const override {
    using Kernel = FusedKernel<Stages...>;
    struct Wiped : Kernel {
      ~Wiped() { wipe(&this->call.seed, sizeof this->call.seed); }
    } wiped;
    Kernel& kernel = wiped;
    for (size_t i = 0; i < steps.size(); ++i) {
      with_stage(*steps[i].step, [&]<class Stage>(const Stage& stage) {
        kernel.steps[i] = Fused<Stage>{frame.bind(stage)};
      });
      const auto precedes = [&](const FusedStep& other) {
        return other.phase == steps[i].phase && other.track == steps[i].track;
      };
      kernel.slots[i] = {static_cast<uint8_t>(steps[i].track),
                         i != 0 && steps[i].phase != steps[i - 1].phase,
                         std::ranges::any_of(steps.first(i), precedes)};
    }
    kernel.step_count = static_cast<uint32_t>(steps.size());
    kernel.items_each =
        std::min<size_t>(divide_up(batch.count, batch.multiprocessors), kItemsInFusedBlock);
    kernel.count = count_of(batch);
    kernel.call = {batch.seed != nullptr ? *batch.seed : CallSeed{}, batch.first, batch.table_rows};
    kernel.nanoseconds = nanoseconds;
    cuda::launch(kernel, divide_up(batch.count, kernel.items_each) * Kernel::kThreads, batch);
  }

 private:
  template <class Body>
  static void with_stage(const Step& step, const Body& body) {
    static_cast<void>((... || (step.as<Stages>() != nullptr && (body(*step.as<Stages>()), true))));
  }
};

}  // namespace tensorkem::cuda
