// The warp-wide matrix instructions: gather the fragments, multiply plainly, and scatter.
#include "backend/cuda/ptx.cuh"

namespace tensorkem::cuda {
namespace {

using simt::kLanes;

template <class Byte>
int16_t byte_at(uint32_t word, int i) {
  return static_cast<Byte>(word >> 8 * i);
}

struct Fragments {
  int* c;
  const uint32_t* a;
  const uint32_t* b;
};

template <class ByteA, class ByteB>
void multiply(void* const (&lanes)[kLanes]) {
  constexpr int kDepth = 32;
  int16_t a[16][kDepth];
  int16_t b[8][kDepth];
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = *static_cast<Fragments*>(lanes[lane]);
    for (int j = 0; j < 2; ++j) {
      for (int i = 0; i < 4; ++i) {
        const int k = 4 * (4 * j + lane % 4) + i;
        a[lane / 4][k] = byte_at<ByteA>(own.a[2 * j], i);
        a[lane / 4 + 8][k] = byte_at<ByteA>(own.a[2 * j + 1], i);
        b[lane / 4][k] = byte_at<ByteB>(own.b[j], i);
      }
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const auto& row = a[lane / 4 + 8 * (i / 2)];
      const auto& column = b[2 * (lane % 4) + i % 2];
      int& result = static_cast<Fragments*>(lanes[lane])->c[i];
      uint32_t sum = result;
      for (int k = 0; k < kDepth; ++k) sum += row[k] * column[k];
      result = static_cast<int>(sum);
    }
  }
}

}  // namespace

template <class ByteA, class ByteB>
void mma_16x8x32(int (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  Fragments own{c, a, b};
  simt::meet_warp(multiply<ByteA, ByteB>, &own);
}

template void mma_16x8x32<int8_t, int8_t>(int (&)[4], const uint32_t (&)[4], const uint32_t (&)[2]);
template void mma_16x8x32<int8_t, uint8_t>(int (&)[4], const uint32_t (&)[4],
                                           const uint32_t (&)[2]);
template void mma_16x8x32<uint8_t, int8_t>(int (&)[4], const uint32_t (&)[4],
                                           const uint32_t (&)[2]);
template void mma_16x8x32<uint8_t, uint8_t>(int (&)[4], const uint32_t (&)[4],
                                            const uint32_t (&)[2]);

}  // namespace tensorkem::cuda
