// One kernel that takes a few items through a list of stages.
//
// A block has up to four items, and four crews of four warps. Stages that are independent of each
// other go to different crews, and a barrier separates them from the next ones.
#include "backend/cuda/fusion.hpp"

#include <variant>

#include "backend/cuda/mlkem/steps.cuh"
#include "backend/cuda/stages/bytes.cuh"
#include "backend/cuda/stages/hash.cuh"
#include "backend/observer.hpp"
#include "core/secret.hpp"

namespace tensorkem::cuda {

// A stage with a copy of the seed that it points to.
template <class Stage>
struct Seeded {
  Stage stage;
  CoinSeed seed;
};

using Task =
    std::variant<HashTask, Seeded<DrawCoins>, Seeded<SpoilFailures>, Copy, Fill, RequireEqual,
                 Select, mlkem::ExpandMatrix, mlkem::DeriveKeys, mlkem::Encrypt, mlkem::Decrypt>;

struct FusedKernel {
  static constexpr int kKinds = std::variant_size_v<Task>;
  static constexpr int kCrews = 4;
  static constexpr int kItems = 4;  // A crew's warps are on different schedulers.
  static constexpr int kThreads = kCrews * kItems * kWarp;
  static constexpr int kMostSteps = 12;  // A kernel's arguments have 4 KiB.

  struct Step {
    Task task;
    int crew = 0;  // Crew 0 starts a new phase.
  };

  Step steps[kMostSteps];
  int step_count = 0;
  uint32_t items_each = 0;  // Of a block.
  uint32_t count = 0;
  uint64_t first = 0;

  TKEM_DEVICE void operator()() const {
    const int warp = warp_in_block();
    const int crew = warp / kItems;
    const uint32_t begin = blockIdx.x * items_each;
    const Share block{begin, min(begin + items_each, count)};
    // Each crew starts at another scheduler, so that crews with idle warps do not take turns.
    const uint32_t item = begin + (warp + crew) % kItems;
    for (int i = 0; i < step_count; ++i) {
      if (steps[i].crew == 0) __syncthreads();
      if (steps[i].crew != crew || item >= block.end) continue;
      run_from<0>(steps[i].task, item, block);
    }
  }

  // Early returns keep the comparisons together in the machine code, and so in the cache.
  template <int Kind>
  TKEM_DEVICE void run_from(const Task& task, uint32_t item, Share block) const {
    if (const auto* stage = std::get_if<Kind>(&task)) return run(*stage, item, block);
    if constexpr (Kind + 1 < kKinds) run_from<Kind + 1>(task, item, block);
  }

  TKEM_DEVICE static void run(const HashTask& task, uint32_t item, Share block) {
    if (task.per_item > 1) return hash_with_nonces(task, item, block);
    task.run_in_warp(item, 0);
  }

  // A sponge in each thread fills a scheduler however few threads want one, so a warp serves two
  // items. The matrix can then be sampled on the other two schedulers.
  TKEM_DEVICE static void hash_with_nonces(const HashTask& task, uint32_t item, Share block) {
    if ((item - block.begin) % 2 != 0) return;
    const int each = task.stage.nonces.count;
    const bool second = lane_id() >= each && item + 1 < block.end;
    const int nonce = second ? lane_id() - each : lane_id();
    task.run_in_thread<kShake256Rate>(second ? item + 1 : item, nonce, nonce < each);
  }

  TKEM_DEVICE void run(const Seeded<DrawCoins>& task, uint32_t item, Share /*block*/) const {
    draw(WarpSponge(kShake256Rate), task.seed, first + item, task.stage.coins[item],
         task.stage.coins.width);
  }

  TKEM_DEVICE void run(const Seeded<SpoilFailures>& task, uint32_t item, Share /*block*/) const {
    if (has_failed(task.stage, item)) spoil(task.stage, task.seed, first, item);
  }

  TKEM_DEVICE static void run(const Copy& stage, uint32_t item, Share /*block*/) {
    copy_parts(stage, {item, lane_id(), kWarp});
  }

  TKEM_DEVICE static void run(const Fill& stage, uint32_t item, Share /*block*/) {
    fill_row(stage, {item, lane_id(), kWarp});
  }

  TKEM_DEVICE static void run(const RequireEqual& stage, uint32_t item, Share /*block*/) {
    require_equal(stage, {item, lane_id(), kWarp});
  }

  TKEM_DEVICE static void run(const Select& stage, uint32_t item, Share /*block*/) {
#pragma unroll 1
    for (uint32_t i = lane_id(); i < stage.result.width / 4; i += kWarp)
      select_word(stage, item, i);
  }

  // There is shared memory for two warps, and one round of sponges serves two items.
  TKEM_DEVICE static void run(const mlkem::ExpandMatrix& stage, uint32_t item, Share block) {
    using Largest = ntt::SampledMatrix<3, ntt::Orientation::kPlain>::Workspace;
    __shared__ Largest workspaces[kItems / 2];
    const uint32_t place = item - block.begin;
    if (place % 2 != 0) return;
    Largest& workspace = workspaces[place / 2];
    for_rank(stage.k, [&](auto k) {
      using Matrix = ntt::SampledMatrix<k, ntt::Orientation::kPlain>;
      static_assert(sizeof(typename Matrix::Workspace) <= sizeof(Largest));
      const Share share{item, min(item + 2, block.end)};
      Matrix matrix(stage.rho, share, reinterpret_cast<typename Matrix::Workspace&>(workspace));
      ntt::expand<k>(stage, share, matrix);
    });
  }

  TKEM_DEVICE static void run(const mlkem::DeriveKeys& stage, uint32_t item, Share block) {
    multiply<ntt::Orientation::kPlain>(stage, item, block);
  }

  TKEM_DEVICE static void run(const mlkem::Encrypt& stage, uint32_t item, Share block) {
    multiply<ntt::Orientation::kTransposed>(stage, item, block);
  }

  TKEM_DEVICE static void run(const mlkem::Decrypt& stage, uint32_t item, Share block) {
    for_rank(stage.k, [&](auto k) {
      ntt::decrypt<k>(stage, {item, item + 1}, staging(item - block.begin));
    });
  }

  template <ntt::Orientation Way, class Stage>
  TKEM_DEVICE static void multiply(const Stage& stage, uint32_t item, Share block) {
    for_rank(stage.k, [&](auto k) {
      ntt::StoredMatrix<k, Way> matrix(stage.matrix, {item, item + 1});
      ntt::run_step<k>(stage, {item, item + 1}, matrix, staging(item - block.begin));
    });
  }

  TKEM_DEVICE static ntt::Staging& staging(uint32_t place) {
    __shared__ ntt::Staging stagings[kItems];
    return stagings[place];
  }

  template <class Body>
  TKEM_DEVICE static void for_rank(int k, const Body& body) {
    unrolled<3>([&](auto less_two) {
      if (k == less_two + 2) body(std::integral_constant<int, less_two + 2>{});
    });
  }
};

namespace {

// The shared memory of which a block has one crew's worth.
enum Room : uint8_t { kNoRoom = 0, kSamplingRoom = 1, kStagingRoom = 2 };

struct Pending {
  FusedKernel kernel;
  Batch batch;
  unsigned rooms_in_use = 0;  // In the last phase.
};
thread_local Pending pending;

bool hold(const Task& task, const Batch& batch, Room room = kNoRoom) {
  if (!batch.underfilled || observer != nullptr) return false;
  FusedKernel& kernel = pending.kernel;
  if (kernel.step_count == FusedKernel::kMostSteps) launch_fused();
  int crew = 0;
  if (kernel.step_count != 0 && batch.order == Order::kAlongside &&
      (pending.rooms_in_use & room) == 0) {
    crew = (kernel.steps[kernel.step_count - 1].crew + 1) % FusedKernel::kCrews;
  }
  pending.rooms_in_use = (crew == 0 ? 0 : pending.rooms_in_use) | room;
  pending.batch = batch;
  kernel.steps[kernel.step_count++] = {task, crew};
  return true;
}

}  // namespace

template <class Stage>
bool fuse(const Stage& stage, const Batch& batch) {
  if constexpr (std::is_same_v<Stage, Hash>) {
    const int sponges = stage.nonces.count;
    const bool fits =
        sponges <= 1 || (2 * sponges <= kWarp && stage.function.rate_words == kShake256Rate);
    return fits && hold(HashTask::of(stage), batch);
  } else if constexpr (requires { stage.seed; }) {
    return hold(Seeded<Stage>{stage, *stage.seed}, batch);
  } else if constexpr (requires { stage.rho; }) {
    return hold(stage, batch, kSamplingRoom);
  } else if constexpr (requires { stage.matrix; }) {
    return stage.matrix.entries && hold(stage, batch, kStagingRoom);
  } else {
    return hold(stage, batch, std::is_same_v<Stage, mlkem::Decrypt> ? kStagingRoom : kNoRoom);
  }
}

template bool fuse(const Hash&, const Batch&);
template bool fuse(const DrawCoins&, const Batch&);
template bool fuse(const SpoilFailures&, const Batch&);
template bool fuse(const Copy&, const Batch&);
template bool fuse(const Fill&, const Batch&);
template bool fuse(const RequireEqual&, const Batch&);
template bool fuse(const Select&, const Batch&);
template bool fuse(const mlkem::ExpandMatrix&, const Batch&);
template bool fuse(const mlkem::DeriveKeys&, const Batch&);
template bool fuse(const mlkem::Encrypt&, const Batch&);
template bool fuse(const mlkem::Decrypt&, const Batch&);

bool launch_fused() {
  if (pending.kernel.step_count == 0) return false;
  struct Wiped : FusedKernel {  // The steps hold seeds.
    ~Wiped() { wipe(steps, sizeof steps); }
  } wiped{pending.kernel};
  FusedKernel& kernel = wiped;
  forget_fused();

  Batch batch = pending.batch;
  batch.order = std::min(batch.order, Order::kChained);
  kernel.items_each =
      std::min<size_t>(divide_up(batch.count, batch.multiprocessors), FusedKernel::kItems);
  kernel.count = count_of(batch);
  kernel.first = batch.first;
  launch(kernel, divide_up(batch.count, kernel.items_each) * FusedKernel::kThreads, batch);
  return true;
}

void forget_fused() noexcept {
  wipe(pending.kernel.steps, sizeof pending.kernel.steps);
  pending.kernel.step_count = 0;
}

}  // namespace tensorkem::cuda
