// What a back end provides: one specialisation of `execute` for each stage.
#pragma once

#include <array>

#include "core/error.hpp"
#include "core/portable.hpp"

namespace tensorkem {

namespace ring {
enum class Method : uint8_t;
}

enum class Target : uint8_t { kBaseline, kAvx2, kAvx512, kNeon, kCuda };

// How a kernel follows the kernel before it in the stream.
enum class Order : uint8_t {
  kAfter,      // It is launched when that one has ended.
  kChained,    // It is launched early, and waits on the GPU: a shorter gap.
  kAlongside,  // It needs nothing from that one, and works at the same time.
};

using CallSeed = std::array<uint64_t, 4>;

inline constexpr size_t kRowAlignment = 16;

// What differs from one run of a stage to the next. Every view in the stage has a row for each
// item.
struct Batch {
  size_t count = 0;                // At least 1.
  uint64_t first = 0;              // Where item 0 stands in the whole call.
  const CallSeed* seed = nullptr;  // The call's fresh randomness.
  size_t table_rows = 0;           // Of the call's prepared keys.
  ring::Method method{};           // For the stages that multiply without an NTT.

  void* stream = nullptr;
  int multiprocessors = 0;
  bool can_overlap = false;  // Whether the GPU can run kernels alongside each other.
  // Of the next kernel. A stage's later kernels need its first, so each launch lowers this.
  mutable Order order = Order::kAfter;
  mutable bool has_launched = false;
};

// A stage is a plain struct of parameters and views. `views()` ties all the views together, and
// `validate()` refuses wrong sizes. It reads its `In` views, and may read and write its `Out`
// views.
//
// On the CPU rows have any alignment, and nothing past their end may be touched. On a GPU each
// operand of the call and each scratch row starts on a 16-byte boundary, unless its scheme asks for
// less, and may be read up to the next one; the stage queues its kernels and does not wait.
template <Target On, class Stage>
void execute(const Stage& stage, const Batch& batch);

template <class Stage>
void execute_on(Target target, const Stage& stage, const Batch& batch) {
  switch (target) {
    case Target::kBaseline: return execute<Target::kBaseline>(stage, batch);
#ifdef __x86_64__
    case Target::kAvx2: return execute<Target::kAvx2>(stage, batch);
#ifndef TENSORKEM_WITHOUT_AVX512
    case Target::kAvx512: return execute<Target::kAvx512>(stage, batch);
#endif
#elif defined(__aarch64__)
    case Target::kNeon: return execute<Target::kNeon>(stage, batch);
#endif
#ifdef TENSORKEM_WITH_CUDA
    case Target::kCuda: return execute<Target::kCuda>(stage, batch);
#endif
    default: expect(false, "a target of this build");
  }
}

}  // namespace tensorkem
