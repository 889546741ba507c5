// Decides which thread of a block runs next.
#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

#include "fiber.hpp"
#include "simt.hpp"

namespace simt {

Position position;

namespace {

struct Warp {
  void* operands[kLanes] = {};
  Instruction instruction = nullptr;
  int arrived = 0;
};

void thread_main();

class Scheduler {
 public:
  bool run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
    while (fibers_.size() < threads) fibers_.emplace_back(thread_main);
    kernel_ = &kernel;
    std::vector<unsigned> order(blocks);
    std::iota(order.begin(), order.end(), 0U);
    std::shuffle(order.begin(), order.end(), random_);
    return std::all_of(order.begin(), order.end(), [&](unsigned block) {
      position = {.block = {block}, .threads = {threads}, .blocks = {blocks}};
      return run_block(threads);
    });
  }

  [[noreturn]] void serve() {
    while (true) {
      (*kernel_)();
      --alive_;
      open_barrier_if_full();
      pass_on();
    }
  }

  void meet_warp(Instruction execute, void* operands) {
    const unsigned thread = position.thread.x;
    Warp& warp = warps_[thread / kLanes];
    // Lanes at different instructions never complete a count, which ends as a deadlock.
    if (warp.arrived == 0) warp.instruction = execute;
    if (warp.instruction == execute) ++warp.arrived;
    warp.operands[thread % kLanes] = operands;
    if (warp.arrived == kLanes) {
      warp.arrived = 0;
      execute(warp.operands);
      for (unsigned lane = 0; lane < kLanes; ++lane)
        ready_.push_back(thread / kLanes * kLanes + lane);
    }
    pass_on();
  }

  void meet_block() {
    at_barrier_.push_back(position.thread.x);
    open_barrier_if_full();
    pass_on();
  }

  void meet_group(int barrier, size_t threads) {
    std::vector<unsigned>& waiting = at_group_barriers_.at(barrier);
    waiting.push_back(position.thread.x);
    if (waiting.size() == threads) {
      ready_.insert(ready_.end(), waiting.begin(), waiting.end());
      waiting.clear();
    }
    pass_on();
  }

 private:
  bool run_block(unsigned threads) {
    warps_.assign((threads + kLanes - 1) / kLanes, {});
    at_barrier_.clear();
    at_group_barriers_ = {};
    ready_.resize(threads);
    std::iota(ready_.begin(), ready_.end(), 0U);
    alive_ = threads;
    host_.switch_to(pick());
    if (alive_ != 0) fibers_.clear();  // They are stuck in the middle of the kernel.
    return alive_ == 0;
  }

  void open_barrier_if_full() {
    if (at_barrier_.size() != alive_) return;
    ready_.insert(ready_.end(), at_barrier_.begin(), at_barrier_.end());
    at_barrier_.clear();
  }

  // Mostly one of the latest threads to become ready, so that a warp can get far ahead of others.
  Fiber& pick() {
    if (ready_.empty()) return host_;
    const auto draw = static_cast<uint32_t>(random_());
    const size_t window =
        draw % 1024 == 0 ? ready_.size() : std::min<size_t>(ready_.size(), kLanes);
    std::swap(ready_[ready_.size() - 1 - ((draw >> 15) * window >> 16)], ready_.back());
    position.thread.x = ready_.back();
    ready_.pop_back();
    return fibers_[position.thread.x];
  }

  void pass_on() {
    Fiber& current = fibers_[position.thread.x];
    if (Fiber& next = pick(); &next != &current) current.switch_to(next);
  }

  Fiber host_;
  std::deque<Fiber> fibers_;
  const std::function<void()>* kernel_ = nullptr;
  std::vector<Warp> warps_;
  std::vector<unsigned> ready_;
  std::vector<unsigned> at_barrier_;
  std::array<std::vector<unsigned>, 16> at_group_barriers_;
  size_t alive_ = 0;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): runs are repeatable.
};

Scheduler& scheduler = *new Scheduler;  // NOLINT(cert-err58-cpp)

void thread_main() { scheduler.serve(); }

}  // namespace

bool run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
  static std::mutex one_at_a_time;  // Shared memory is static, so there is one block in all.
  const std::lock_guard lock(one_at_a_time);
  return scheduler.run_grid(blocks, threads, kernel);
}

void meet_warp(Instruction execute, void* operands) { scheduler.meet_warp(execute, operands); }

// NOLINTNEXTLINE(readability-non-const-parameter): written through `own`.
void shuffle(uint32_t* to, const uint32_t* from, int count, const int* below, int flip) {
  struct Operands {
    uint32_t* to;
    const uint32_t* from;
    int count;
    const int* below;
    int flip;
  } own{to, from, count, below, flip};
  const auto execute = [](void* const(&lanes)[kLanes]) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto& taker = *static_cast<Operands*>(lanes[lane]);
      for (int i = 0; i < taker.count; ++i) {
        const int source = ((lane - taker.below[i]) ^ taker.flip) & (kLanes - 1);
        taker.to[i] = static_cast<Operands*>(lanes[source])->from[i];
      }
    }
  };
  meet_warp(execute, &own);
}

void meet_block() { scheduler.meet_block(); }
void meet_group(int barrier, size_t threads) { scheduler.meet_group(barrier, threads); }

}  // namespace simt
