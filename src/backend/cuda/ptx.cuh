// Each PTX instruction that the kernels use, wrapped once. The emulator has a twin of this file.
//
// In a matrix fragment, lane 4g + t holds row g (and g + 8) of A and C, and column g of B.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

#include "core/portable.hpp"

namespace tensorkem::cuda {

// Starts to bring a line of global memory into the multiprocessor's cache.
TKEM_DEVICE void prefetch_if(bool wanted, const uint8_t* row, uint32_t at) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p prefetch.global.L1 [%1]; }" ::"r"(uint32_t{wanted}),
      "l"(row + at));
}

// Zeroes the thread's local memory, where the compiler puts what it cannot keep in registers. It
// must be the last thing that a kernel does.
TKEM_DEVICE void wipe_local_memory(uint32_t bytes) {
  uint32_t start;
  asm volatile("stacksave.u32 %0;" : "=r"(start)::"memory");
#pragma unroll 1
  for (uint32_t at = 0; at < bytes; at += 4)
    asm volatile("st.local.u32 [%0], 0;" ::"r"(start + at) : "memory");
}

// The compiler cannot tell that two calls agree, so it keeps nothing that follows from the first.
TKEM_DEVICE int lane_id_anew() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

TKEM_DEVICE uint64_t nanoseconds_now() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// __syncthreads for the whole warps, `threads` threads in all, that name this barrier: 1 to 15.
TKEM_DEVICE void sync_group(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// ---- Shared memory ----

// The block's memory of a size that the launch gives, on a 16-byte boundary.
TKEM_DEVICE uint8_t* dynamic_shared() {
  extern __shared__ uint4 dynamic_memory[];
  return reinterpret_cast<uint8_t*>(dynamic_memory);
}

// For a function that is not inlined, which would otherwise use generic loads.
template <class... T>
TKEM_DEVICE void assume_shared(const T*... pointers) {
  (__builtin_assume(__isShared(pointers)), ...);
}

// The compiler would keep a pointer that moves as 64 bits, and select where it could predicate.
using SharedAddress = uint32_t;

TKEM_DEVICE SharedAddress shared_address(void* data) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(data));
}

// The store stays, though nothing reads it.
TKEM_DEVICE void zero_16_bytes(SharedAddress address) {
  asm volatile("st.volatile.shared.v4.u32 [%0], {0, 0, 0, 0};" ::"r"(address) : "memory");
}

// Stores the low half of `value`, and moves past it if the high half of `key` is below `Bound`.
// Two dot products stand for the comparison, since they do not use the logic pipe: the first
// subtracts, and the second adds twice the negated sign byte.
template <int Bound>
TKEM_DEVICE void append_if_below(SharedAddress& cursor, uint32_t value, uint32_t key) {
  asm volatile(
      "{ .reg .s32 d; st.shared.u16 [%0], %1; dp2a.lo.u32.u32 d, %2, 0x0100, %3; "
      "dp4a.s32.s32 %0, d, 0xFE000000, %0; }"
      : "+r"(cursor)
      : "r"(value), "r"(key), "r"(-Bound)
      : "memory");
}

// ---- Integers ----

// Spelled out, since the compiler would share a two-input XOR and need more instructions in all.
TKEM_DEVICE uint32_t xor3(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x96;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// The bits of `ones` where the mask has a one, and the others of `zeros`.
TKEM_DEVICE uint32_t pick_bits(uint32_t mask, uint32_t ones, uint32_t zeros) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xE4;" : "=r"(result) : "r"(ones), "r"(zeros), "r"(mask));
  return result;
}

// __byte_perm, for a selector that is known to have no nibble over 7, and so needs no mask.
TKEM_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// sum + the dot product of two unsigned halves with bytes 0 and 1, unsigned,
TKEM_DEVICE int dot_low_bytes(uint32_t halves, uint32_t bytes, int sum) {
  asm("dp2a.lo.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(halves), "r"(bytes));
  return sum;
}

// or with bytes 2 and 3, signed.
TKEM_DEVICE int dot_high_bytes(uint32_t halves, uint32_t bytes, int sum) {
  asm("dp2a.hi.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(halves), "r"(bytes));
  return sum;
}

// A chain of sums through the carry flag. No other chain may run between its calls.
struct CarryChain {
  // (high, low) += a * b. Each pair of instructions becomes one wide multiplication.
  template <bool First>
  TKEM_DEVICE void add_product(uint32_t& low, uint32_t& high, uint32_t a, uint32_t b) {
    if constexpr (First) {
      asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                   : "+r"(low), "+r"(high)
                   : "r"(a), "r"(b));
    } else {
      asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                   : "+r"(low), "+r"(high)
                   : "r"(a), "r"(b));
    }
  }

  template <bool First>
  TKEM_DEVICE void add(uint32_t& sum, uint32_t value) {
    if constexpr (First)
      asm volatile("add.cc.u32 %0, %0, %1;" : "+r"(sum) : "r"(value));
    else
      asm volatile("addc.cc.u32 %0, %0, %1;" : "+r"(sum) : "r"(value));
  }

  template <bool First>
  TKEM_DEVICE void subtract(uint32_t& rest, uint32_t value) {
    if constexpr (First)
      asm volatile("sub.cc.u32 %0, %0, %1;" : "+r"(rest) : "r"(value));
    else
      asm volatile("subc.cc.u32 %0, %0, %1;" : "+r"(rest) : "r"(value));
  }

  // These two end a chain.
  TKEM_DEVICE void add_carry(uint32_t& sum) { asm volatile("addc.u32 %0, %0, 0;" : "+r"(sum)); }
  TKEM_DEVICE uint32_t borrow_mask() {
    uint32_t mask;
    asm volatile("subc.u32 %0, 0, 0;" : "=r"(mask));
    return mask;
  }
};

// ---- Shuffles of many values, which the emulator makes in one step ----

// Each value moves up by its own number of lanes, around the warp. The numbers are constants.
template <int Count>
TKEM_DEVICE void rotate_lanes(uint32_t (&to)[Count], const uint32_t (&from)[Count],
                              const int (&lanes)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    // Both factors are 1. Since the compiler cannot know, it keeps the sources in registers.
    const auto source = static_cast<int>(threadIdx.x * blockDim.y - lanes[i] * blockDim.z);
    to[i] = lanes[i] % 32 == 0 ? from[i] : __shfl_sync(~0U, from[i], source);
  }
}

// Lanes whose numbers differ by the bits of `flip` give each other their values.
template <int Count>
TKEM_DEVICE void swap_lanes(uint32_t (&to)[Count], const uint32_t (&from)[Count], int flip) {
#pragma unroll
  for (int i = 0; i < Count; ++i) to[i] = __shfl_xor_sync(~0U, from[i], flip);
}

// ---- Tensor cores. All lanes of a warp call these together. ----

#if __CUDA_ARCH__ >= 800
#define TKEM_MMA_BYTES(types)                                               \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types               \
               ".s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#else  // Compute capability 7.5 has only the 8x8x16 shape.
#define TKEM_MMA_BYTES(types)                                                              \
  _Pragma("unroll") for (int i = 0; i < 4; ++i) asm volatile(                              \
      "mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0,%1}, {%2}, {%3}, {%0,%1};" : \
      "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1]) : "r"(a[i]), "r"(b[i / 2]))
#endif

// C (16x8 integers) += A (16x32 bytes) B (32x8 bytes), exactly, modulo 2^32. `a[h + 2j]` is row
// g + 8h, and `b[j]` is column g, at the four values of k from 16j + 4t on.
template <class ByteA, class ByteB>
TKEM_DEVICE void mma_16x8x32(int (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  if constexpr (std::is_signed_v<ByteA> && std::is_signed_v<ByteB>) {
    TKEM_MMA_BYTES("s8.s8");
  } else if constexpr (std::is_signed_v<ByteA>) {
    TKEM_MMA_BYTES("s8.u8");
  } else if constexpr (std::is_signed_v<ByteB>) {
    TKEM_MMA_BYTES("u8.s8");
  } else {
    TKEM_MMA_BYTES("u8.u8");
  }
}
#undef TKEM_MMA_BYTES

// The first half of that, for signed bytes.
TKEM_DEVICE void mma_16x8x16(int (&c)[4], const uint32_t (&a)[2], uint32_t b) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
#else
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+r"(c[2 * h]), "+r"(c[2 * h + 1])
                 : "r"(a[h]), "r"(b));
  }
#endif
}

// ---- Kernels that overlap in a stream. Without the launch attribute these do nothing. ----

TKEM_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

TKEM_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace tensorkem::cuda
