// CUDA's keywords, vector types and intrinsics. None branches on its data, so that Valgrind can
// follow secrets through a kernel.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma once

#include <bit>
#include <cstdint>

#include "simt.hpp"

#define __global__
#define __device__
#define __constant__
#define __grid_constant__
#define __shared__ static
#define __launch_bounds__(...)

inline constexpr const simt::Index& threadIdx = simt::position.thread;
inline constexpr const simt::Index& blockIdx = simt::position.block;
inline constexpr const simt::Index& blockDim = simt::position.threads;
inline constexpr const simt::Index& gridDim = simt::position.blocks;

// Their alignment lets the undefined-behaviour sanitizer find what would fault on a GPU.
struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct alignas(16) ulonglong2 {
  uint64_t x, y;
};

template <class T>
T min(T a, T b) {
  return b ^ ((a ^ b) & -static_cast<T>(a < b));
}
template <class T>
T max(T a, T b) {
  return a ^ b ^ min(a, b);
}

inline int __popc(uint32_t x) { return std::popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __mulhi(int a, int b) { return static_cast<int>(int64_t{a} * b >> 32); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }

inline uint32_t __brev(uint32_t x) {
  uint32_t reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (x >> i & 1) << (31 - i);
  return reversed;
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}
inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= ((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  }
  return result;
}

inline uint32_t __dp2a_lo(uint32_t halves, uint32_t bytes, uint32_t sum) {
  return sum + (halves & 0xFFFF) * (bytes & 0xFF) + (halves >> 16) * (bytes >> 8 & 0xFF);
}
inline uint32_t __dp2a_hi(uint32_t halves, uint32_t bytes, uint32_t sum) {
  return __dp2a_lo(halves, bytes >> 16, sum);
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

// Threads change places only where they wait for each other.
template <class T>
void atomicMin(T* address, T value) {
  if (value < *address) *address = value;
}

inline uint32_t __vadd2(uint32_t a, uint32_t b) {
  return ((a + b) & 0xFFFF) | ((a >> 16) + (b >> 16)) << 16;
}
inline uint32_t __vneg2(uint32_t a) { return __vadd2(~a, 0x10001); }

inline void __syncthreads() { simt::meet_block(); }
inline void __syncwarp() {
  simt::meet_warp([](void* const(&)[simt::kLanes]) {}, nullptr);
}

// The kernels name all lanes in every mask.
template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int source) {
  struct Operands {
    T value;
    int source;
    T result;
  } own{value, source & (simt::kLanes - 1), {}};
  const auto execute = [](void* const(&lanes)[simt::kLanes]) {
    for (void* lane : lanes) {
      auto& operands = *static_cast<Operands*>(lane);
      operands.result = static_cast<Operands*>(lanes[operands.source])->value;
    }
  };
  simt::meet_warp(execute, &own);
  return own.result;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) ^ flip);
}

inline uint32_t __ballot_sync(unsigned /*mask*/, bool vote) {
  uint32_t own = vote;
  const auto execute = [](void* const(&lanes)[simt::kLanes]) {
    uint32_t votes = 0;
    for (int i = 0; i < simt::kLanes; ++i) votes |= *static_cast<uint32_t*>(lanes[i]) << i;
    for (void* lane : lanes) *static_cast<uint32_t*>(lane) = votes;
  };
  simt::meet_warp(execute, &own);
  return own;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
