// What a back end provides: one specialisation of `execute` for each stage.
#pragma once

#include "core/portable.hpp"
#include "math/ring.hpp"

namespace tensorkem {

enum class Target : uint8_t { kBaseline, kAvx2, kAvx512, kNeon, kCuda };

// How a stage's first kernel follows the kernel before it in the stream.
enum class Order : uint8_t {
  kAfter,      // It is launched when that one has ended.
  kChained,    // It is launched early, and waits on the card: a shorter gap.
  kAlongside,  // It needs nothing from that one, and works at the same time.
};

// The items that a stage works on. Every view in the stage has a row for each.
struct Batch {
  size_t count = 0;                           // At least 1.
  uint64_t first = 0;                         // Where item 0 stands in the whole call.
  void* stream = nullptr;                     // The card's stream.
  int multiprocessors = 0;                    // The card's size.
  ring::Method method = ring::Method::kAuto;  // For the stages that multiply without an NTT.
  Order order = Order::kAfter;
  bool underfilled = false;  // The same for a rehearsal and all the tiles that follow it.
};

// A stage is a plain struct of parameters and views, with a `validate()` that refuses wrong sizes.
//
// On the CPU rows have any alignment, and nothing past their end may be touched. On a card each
// operand of the call and each scratch row starts on a 16-byte boundary, unless its scheme asks for
// less, and may be read up to the next one; the stage queues its kernels and does not wait.
template <Target On, class Stage>
void execute(const Stage& stage, const Batch& batch);

}  // namespace tensorkem
