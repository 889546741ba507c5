// A stack of its own, to which a host thread can switch.
#pragma once

#include <cstddef>

namespace simt {

class Fiber {
 public:
  // Stands for whichever stack first switches away from it.
  Fiber() = default;
  // Starts in `entry`, which never returns, when it is first switched to.
  explicit Fiber(void (*entry)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Called on this fiber. Returns when another switches back.
  void switch_to(Fiber& next);

 private:
  static void begin();
  void arrive();

  void (*entry_)() = nullptr;  // Null once it has begun.
  const void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
  void* sanitizer_state_ = nullptr;
  void* registers_[5] = {};
};

}  // namespace simt
