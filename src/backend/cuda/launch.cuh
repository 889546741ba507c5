// A kernel is a struct of arguments with a call operator, a block size `kThreads`, and optionally
// `kBlocks`, the blocks that a multiprocessor should have room for, and `shared_bytes()`.
#pragma once

#include <algorithm>
#include <utility>

#include "backend/cuda/check.cuh"
#include "backend/cuda/ptx.cuh"
#include "backend/cuda/tuning.hpp"
#include "backend/target.hpp"

namespace tensorkem::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
inline constexpr size_t kSchedulers = 4;  // In a multiprocessor. Each runs one warp at a time.

// A fused kernel's file defines the macro. The compiler would otherwise work out every step's lane
// constants before the first step, and keep them in local memory among secrets.
TKEM_DEVICE int lane_id() {
#if defined(TKEM_FUSED_STEPS) && defined(__CUDA_ARCH__)
  return lane_id_anew() & (kWarp - 1);
#else
  return static_cast<int>(threadIdx.x % kWarp);
#endif
}

// The shuffle tells the compiler that all lanes agree, so that it can use the uniform registers.
TKEM_DEVICE int warp_in_block() {
  return static_cast<int>(__shfl_sync(kAllLanes, threadIdx.x / kWarp, 0));
}
TKEM_DEVICE uint32_t thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }
TKEM_DEVICE uint32_t warp_in_grid() { return blockIdx.x * (blockDim.x / kWarp) + warp_in_block(); }

// Calls `body` with each of 0 to Count - 1, as a compile-time constant.
template <int Count, class Body>
TKEM_DEVICE void unrolled(const Body& body) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(body);
    body(std::integral_constant<int, Count - 1>{});
  }
}

TKEM_DEVICE uint32_t or_across_warp(uint32_t value) {
#pragma unroll
  for (int step = kWarp / 2; step != 0; step /= 2) value |= __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <class Integer>
TKEM_DEVICE Integer sum_across_warp(Integer value) {
#pragma unroll
  for (int step = kWarp / 2; step != 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <class Kernel>
inline constexpr int kBlocksOf = [] {
  if constexpr (requires { Kernel::kBlocks; }) return Kernel::kBlocks;
  return 1;
}();

// A kernel that runs alongside the previous one waits for it in its last block, so that whatever
// follows still finds both finished.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, kBlocksOf<Kernel>)
    run(const __grid_constant__ Kernel kernel, bool alongside, uint32_t local_bytes) {
  if (!alongside) wait_for_previous_kernel();
  let_next_kernel_start();
  kernel();
  if (alongside && blockIdx.x + 1 == gridDim.x) wait_for_previous_kernel();
  wipe_local_memory(local_bytes);
}

// The local memory of one of a kernel's threads, as it was compiled for the current GPU.
template <class Kernel>
uint32_t local_bytes() {
  static thread_local int known_for = -1;
  static thread_local uint32_t bytes = 0;
  int device = 0;
  check(cudaGetDevice(&device), "name the current GPU");
  if (device != known_for) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, run<Kernel>), "describe a kernel");
    bytes = static_cast<uint32_t>(attributes.localSizeBytes);
    known_for = device;
  }
  return bytes;
}

// Queues at least `threads` threads.
template <class Kernel>
void launch(const Kernel& kernel, size_t threads, const Batch& batch) {
  const bool alongside = batch.order == Order::kAlongside;
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(divide_up(threads, Kernel::kThreads)));
  config.blockDim = dim3(Kernel::kThreads);
  config.stream = native(batch.stream);
  if constexpr (requires { kernel.shared_bytes(); })
    config.dynamicSmemBytes = kernel.shared_bytes();
  config.attrs = &overlap;
  config.numAttrs = batch.order == Order::kAfter ? 0 : 1;
  check(cudaLaunchKernelEx(&config, run<Kernel>, kernel, alongside, local_bytes<Kernel>()),
        "launch a kernel");
  batch.order = std::min(batch.order, Order::kChained);
  batch.has_launched = true;
}

// The items of one warp, when all warps of the grid take equal runs of them.
struct ItemRange {
  uint32_t begin;
  uint32_t end;
};

TKEM_DEVICE ItemRange items_of_warp(uint32_t count) {
  const uint32_t warps = gridDim.x * (blockDim.x / kWarp);
  const uint32_t warp = warp_in_grid();
  const uint32_t each = count / warps;
  const uint32_t extra = count % warps;
  const uint32_t begin = warp * each + min(warp, extra);
  return {begin, begin + each + (warp < extra ? 1 : 0)};
}

// Queues a kernel whose warps each work through their own range of the items: `items_each` of them,
// once every scheduler has a warp. Short ranges keep the GPU full to the end.
template <class Kernel>
void launch_warps(const Kernel& kernel, const Batch& batch, size_t items_each) {
  const size_t busy = std::min(batch.count, kSchedulers * batch.multiprocessors);
  launch(kernel, kWarp * std::max(divide_up(batch.count, items_each), busy), batch);
}

TKEM_INLINE uint32_t count_of(const Batch& batch) { return static_cast<uint32_t>(batch.count); }

}  // namespace tensorkem::cuda
