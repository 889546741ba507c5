// The twin of src/backend/cuda/ptx.cuh, which describes each function.
#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <type_traits>

#include "core/portable.hpp"

namespace tensorkem::cuda {

inline void prefetch_if(bool /*wanted*/, const uint8_t* /*row*/, uint32_t /*at*/) {}
inline void wipe_local_memory(uint32_t /*bytes*/) {}

inline int lane_id_anew() { return static_cast<int>(threadIdx.x % simt::kLanes); }

inline uint64_t nanoseconds_now() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

inline void sync_group(int barrier, int threads) { simt::meet_group(barrier, threads); }

inline uint8_t* dynamic_shared() {
  alignas(16) static uint8_t memory[simt::kSharedBytes];
  return memory;
}

template <class... T>
void assume_shared(const T*... /*pointers*/) {}

using SharedAddress = uintptr_t;

inline SharedAddress shared_address(void* data) { return reinterpret_cast<SharedAddress>(data); }

inline void zero_16_bytes(SharedAddress address) {
  *reinterpret_cast<uint4*>(address) = {};  // NOLINT(performance-no-int-to-ptr)
}

template <int Bound>
void append_if_below(SharedAddress& cursor, uint32_t value, uint32_t key) {
  *reinterpret_cast<uint16_t*>(cursor) = value;  // NOLINT(performance-no-int-to-ptr)
  cursor += static_cast<int>(key >> 16) < Bound ? 2 : 0;
}

inline uint32_t xor3(uint32_t a, uint32_t b, uint32_t c) { return a ^ b ^ c; }

inline uint32_t pick_bits(uint32_t mask, uint32_t ones, uint32_t zeros) {
  return (ones & mask) | (zeros & ~mask);
}

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  return __byte_perm(low, high, selector);
}

inline int dot_low_bytes(uint32_t halves, uint32_t bytes, int sum) {
  return static_cast<int>(sum + (halves & 0xFFFF) * (bytes & 0xFF) +
                          (halves >> 16) * (bytes >> 8 & 0xFF));
}

inline int dot_high_bytes(uint32_t halves, uint32_t bytes, int sum) {
  return static_cast<int>(sum + (halves & 0xFFFF) * static_cast<int8_t>(bytes >> 16) +
                          (halves >> 16) * static_cast<int8_t>(bytes >> 24));
}

class CarryChain {
 public:
  template <bool First>
  void add_product(uint32_t& low, uint32_t& high, uint32_t a, uint32_t b) {
    const uint64_t product = uint64_t{a} * b;
    add<First>(low, static_cast<uint32_t>(product));
    add<false>(high, static_cast<uint32_t>(product >> 32));
  }
  template <bool First>
  void add(uint32_t& sum, uint32_t value) {
    keep(sum, uint64_t{sum} + value + (First ? 0 : carry_));
  }
  template <bool First>
  void subtract(uint32_t& rest, uint32_t value) {
    keep(rest, uint64_t{rest} - value - (First ? 0 : carry_));
  }
  void add_carry(uint32_t& sum) const { sum += carry_; }
  [[nodiscard]] uint32_t borrow_mask() const { return 0 - carry_; }

 private:
  void keep(uint32_t& result, uint64_t wide) {
    result = static_cast<uint32_t>(wide);
    carry_ = wide >> 32 & 1;
  }
  uint32_t carry_ = 0;
};

template <int Count>
void rotate_lanes(uint32_t (&to)[Count], const uint32_t (&from)[Count], const int (&lanes)[Count]) {
  simt::shuffle(to, from, Count, lanes, 0);
}

template <int Count>
void swap_lanes(uint32_t (&to)[Count], const uint32_t (&from)[Count], int flip) {
  static constexpr int kNone[Count] = {};
  simt::shuffle(to, from, Count, kNone, flip);
}

template <class ByteA, class ByteB>
void mma_16x8x32(int (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);

inline void mma_16x8x16(int (&c)[4], const uint32_t (&a)[2], uint32_t b) {
  mma_16x8x32<int8_t, int8_t>(c, {a[0], a[1], 0, 0}, {b, 0});
}

// The emulated stream sees to the order of kernels.
inline void wait_for_previous_kernel() {}
inline void let_next_kernel_start() {}

}  // namespace tensorkem::cuda
