// A context starts each fiber. Later switches are jumps, which unlike swapcontext make no system
// call. They are the compiler's own, since sanitizers take a longjmp to stay on one stack.
#include "fiber.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <new>
#include <utility>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif

// Defined only under the address sanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** state, const void* stack, size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* state, const void** stack, size_t* bytes);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace simt {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kGuardBytes = 64 << 10;

Fiber* leaving = nullptr;
Fiber* arriving = nullptr;

// The built-in may not be in the function that set the target.
[[noreturn, gnu::noinline, gnu::no_sanitize_address]] void jump(void** target) {
  __builtin_longjmp(target, 1);
}

}  // namespace

Fiber::Fiber(void (*entry)()) : entry_(entry), stack_bytes_(kStackBytes) {
  void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE) != 0) throw std::bad_alloc();
  char* const stack = static_cast<char*>(memory) + kGuardBytes;
  stack_ = stack;
#ifdef VALGRIND_STACK_REGISTER
  static_cast<void>(VALGRIND_STACK_REGISTER(stack, stack + kStackBytes));
#endif
}

void Fiber::arrive() {
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(sanitizer_state_, &leaving->stack_, &leaving->stack_bytes_);
  }
}

void Fiber::begin() {
  arriving->arrive();
  std::exchange(arriving->entry_, nullptr)();
}

[[gnu::no_sanitize_address]] void Fiber::switch_to(Fiber& next) {
  leaving = this;
  arriving = &next;
  if (__builtin_setjmp(registers_) != 0) return arriving->arrive();
  if (__sanitizer_start_switch_fiber != nullptr) {
    __sanitizer_start_switch_fiber(&sanitizer_state_, next.stack_, next.stack_bytes_);
  }
  if (next.entry_ == nullptr) jump(next.registers_);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {const_cast<void*>(next.stack_), 0, next.stack_bytes_};
  makecontext(&context, begin, 0);
  setcontext(&context);
}

}  // namespace simt
