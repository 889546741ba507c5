// The GPU's launch shapes and thresholds. Times are those of one waited-for call of ML-KEM-768 on
// an H100, unless they say otherwise.
#pragma once

#include "core/portable.hpp"

namespace tensorkem::cuda::tuning {

// ---- Classes of batch, in items for each multiprocessor ----

// Up to here the stages are fused: 4 items take 75 µs so, and 133 otherwise. At 12, fusion takes
// 159 µs and separate kernels 125.
inline constexpr size_t kMostFusedItems = 8;
// Up to here a level's kernels are launched before the previous level has ended. At 16 that makes
// key generation 4% faster. At 90 it takes 434 µs against 325, since early blocks crowd onto the
// multiprocessors that happen to be free.
inline constexpr size_t kMostChainedItems = 32;
// Up to here independent stages run side by side, and no stage is absorbed. At 62 that takes 235 µs
// against 284. At 124 the two are level, and at 250 X-Wing's decapsulation takes 18% longer so.
inline constexpr size_t kMostSideBySideItems = 124;

// ---- Sponges ----

// Up to this many sponges on a multiprocessor, each has a warp. With 12 the call took 154 µs, and
// with a thread each 115.
inline constexpr size_t kMostWarpSponges = 6;
// From here on a warp's items share sliced sponges, if each has enough permutations to repay the
// transpositions.
inline constexpr size_t kFewestSlicedItems = 256;
inline constexpr size_t kFewestSlicedPermutations = 3;
// For scheduling a fused kernel, as its steps time themselves.
inline constexpr int kWarpPermutationMicroseconds = 3;
inline constexpr int kThreadPermutationMicroseconds = 6;

// ---- X25519, for each multiprocessor ----

// Up to here four threads share a ladder: they then give each scheduler one warp.
inline constexpr size_t kMostTeamLadders = 32;
// Items share an inversion as far as that leaves two warps for each scheduler.
inline constexpr size_t kDividingThreads = 256;
inline constexpr size_t kMostItemsForAnInversion = 16;

// ---- Thread blocks ----

struct Shape {
  int threads;
  int blocks = 1;  // That a multiprocessor should have room for, which limits the registers.
};

// A warp for each scheduler, so that a small grid leaves whole multiprocessors to other kernels.
inline constexpr Shape kPlain{128};
// AES-GCM's round keys take 484 bytes of shared memory for each thread, of a block's 48 KiB.
inline constexpr Shape kGcm{64};
// From here on a warp shares an item's message. Each thread then repeats the key's set-up, and
// raises the hash key to a power, which is as much work as about 512 bytes.
inline constexpr size_t kBytesWorthAWarp = 16 << 10;
// With "auto", longer messages in host memory stay there: a processor's AES is faster than the bus.
inline constexpr size_t kMostTextBytesFromHost = 8 << 10;
// Kernels that only move bytes.
inline constexpr Shape kStreaming{256};
// Kernels whose warps each need much shared memory, or that have few threads in all.
inline constexpr Shape kNarrow{64};
// Tensor-core kernels that wait on memory: 16 warps of at most 128 registers.
inline constexpr Shape kFourBlocks{128, 4};
// The same, in blocks that share a 32 KiB table for AES.
inline constexpr Shape kAesTable{256, 2};
// A sliced sponge that holds its seed needs over 128 registers before sm_90, and must not spill.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
inline constexpr Shape kSeededSponge{128, 3};
#else
inline constexpr Shape kSeededSponge = kFourBlocks;
#endif
// Three warps of Keccak keep a scheduler's logic pipe busy, and may have 168 registers.
inline constexpr Shape kSeedFilter{128, 3};
// The same three, in the six blocks that an H100's shared memory holds. The pipe is then 83% busy.
inline constexpr Shape kSampledMatrix{64, 6};

// Items for each warp where a kernel loads the next item's rows ahead.
inline constexpr size_t kItemsForAWarp = 4;
// With this many items under one key, FrodoKEM's matrix is stored instead of made for each.
inline constexpr size_t kFewestForStoringAMatrix = 8;

// ---- Memory ----

// What one call may take for scratch, over all its streams on a GPU, and what is kept for the next.
inline constexpr size_t kScratchBytes = size_t{1280} << 20;
inline constexpr size_t kIdleScratchBytes = size_t{2048} << 20;
// An idle block serves a request of an eighth of its size, or of this.
inline constexpr size_t kSmallScratchBytes = 1 << 20;
// Large batches ran as fast with a kernel as with a memset.
inline constexpr size_t kMostBytesZeroedByKernel = 1 << 30;
// Up to here kernels write the status straight to the host, which saves 10 µs.
inline constexpr size_t kMostItemsWithHostStatus = 16384;

// ---- Batches that cross the bus ----

// The page-locked memory that one call may use, and that is kept between calls.
inline constexpr size_t kPinnedBytes = size_t{384} << 20;
inline constexpr size_t kChunkBytes = 8 << 20;
inline constexpr size_t kSmallestChunkBytes = 1 << 20;
// Wide rows get larger chunks, as far as that gives kFewItems.
inline constexpr size_t kWideChunkBytes = 32 << 20;
inline constexpr size_t kFewItems = 2048;
// Below this, one staged copy beats several direct ones.
inline constexpr size_t kDirectBytes = 256 << 10;
// The bus carries 25 GB/s each way at once, and one thread stages 5.4 GB/s.
inline constexpr size_t kChannelsForPinned = 6;
inline constexpr size_t kChannelsForPageable = 14;

// ---- Choosing between the CPU and a GPU ----

// No round trip to a GPU is faster: one item takes 80 µs.
inline constexpr double kRoundTripSeconds = 50e-6;
inline constexpr double kStartSeconds = 0.4;

}  // namespace tensorkem::cuda::tuning
