#include "runtime/gpu_queue.hpp"

#include <algorithm>
#include <exception>

#include "backend/cuda/tuning.hpp"
#include "runtime/tile.hpp"
#include "runtime/tile_size.hpp"

namespace tensorkem {
namespace {

using namespace cuda::tuning;

// Kernels index a tile's sponges with 32 bits.
constexpr size_t kLargestGpuTile = 1 << 20;

// While a batch leaves the GPU partly idle, its longest chain of stages sets the time, and it pays
// to store more if more can then run at once. A large batch is fastest with the least work. Its
// kernels overlap only at their ends, so a trace can take them apart.
Strategy strategy_for(size_t count, const cuda::Gpu& gpu) {
  const size_t multiprocessors = gpu.multiprocessors();
  if (count <= kMostFusedItems * multiprocessors) return {.arrangement = Arrangement::kFused};
  if (gpu.overlaps_kernels() && count <= kMostSideBySideItems * multiprocessors) {
    return {.hoist = true, .arrangement = Arrangement::kEarly};
  }
  const bool overlap = gpu.overlaps_kernels() && trace == nullptr;
  return {.hoist = true,
          .absorb = true,
          .arrangement = overlap ? Arrangement::kLate : Arrangement::kInOrder,
          .wipe_as_read = true};
}

}  // namespace

GpuScratch::GpuScratch(const cuda::Gpu& gpu, cuda::Stream stream, size_t items,
                       const Footprint& footprint)
    : gpu_(gpu), stream_(stream), items_(items), footprint_(footprint) {
  if (footprint.total(items) == 0) return;
  while ((data_ = gpu.borrow(footprint.total(items_), stream)) == nullptr) {
    if (items_ == 1) {
      fail(TKEM_OUT_OF_MEMORY, "cuda:", gpu.place() - 1, " has no room for the ",
           footprint.total(1), " bytes that one item needs");
    }
    items_ /= 2;
  }
}

GpuScratch::~GpuScratch() {
  if (data_ == nullptr) return;
  const bool failed = std::uncaught_exceptions() != 0;
  gpu_.give_back(data_, failed ? footprint_.total(items_) : footprint_.wiped(items_), stream_);
}

void queue_on_gpu(const Job& job, const Range& range, const Views& views, Out status,
                  const cuda::Gpu& gpu, cuda::Stream stream, size_t scratch_limit) {
  const auto plan = job.plan(strategy_for(range.count, gpu), &views, static_cast<bool>(status));
  const size_t fit =
      std::clamp<size_t>(scratch_limit / (plan->footprint().each() + 1), 1, kLargestGpuTile);
  const GpuScratch scratch(gpu, stream, tile_size(range.count, fit, gpu.multiprocessors()),
                           plan->footprint());

  for (size_t done = 0; done < range.count; done += scratch.items()) {
    Batch batch = job.batch(range.first + done, std::min(scratch.items(), range.count - done));
    batch.stream = stream;
    batch.multiprocessors = gpu.multiprocessors();
    batch.can_overlap = gpu.overlaps_kernels();
    const bool small = range.count <= kMostChainedItems * gpu.multiprocessors();
    if (batch.can_overlap && small) batch.order = Order::kChained;
    const Frame frame =
        job.frame(*plan, job.skip(views, done), status.skip(done), scratch.data(), scratch.items());
    if (done == 0) run_prologue(*plan, Target::kCuda, frame, batch);
    run_tile(*plan, Target::kCuda, frame, batch);
  }
}

}  // namespace tensorkem
