// The SIMT emulator: CUDA's threads as fibers on one host thread.
//
// A thread runs alone until it meets a barrier or a warp-wide instruction. Blocks, warps and lanes
// take their turns in a shuffled order, so code that relies on lockstep gives wrong answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace simt {

inline constexpr int kLanes = 32;
inline constexpr size_t kSharedBytes = 48 << 10;  // What a block gets without asking for more.

struct Index {
  unsigned x = 0;
};

struct Position {
  Index thread;
  Index block;
  Index threads;
  Index blocks;
};
extern Position position;  // Of the thread that is running.

// Runs a grid to its end. Returns false if threads were left waiting for each other.
[[nodiscard]] bool run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);

// Each lane of the warp brings the operands of one instruction. When all have come, `execute` is
// called once with all of them, and leaves each lane's result among its operands.
using Instruction = void (*)(void* const (&operands)[kLanes]);
void meet_warp(Instruction execute, void* operands);

// Many shuffles at one meeting. A lane's `to[i]` gets `from[i]` of the lane `below[i]` under it,
// with the bits of `flip` changed in that lane's number.
void shuffle(uint32_t* to, const uint32_t* from, int count, const int* below, int flip);

// Waits for the threads of the block that have not ended.
void meet_block();

// Waits until this many threads are at the barrier with this number.
void meet_group(int barrier, size_t threads);

}  // namespace simt
