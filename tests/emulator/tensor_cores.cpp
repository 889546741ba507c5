// The warp-wide matrix instructions: gather the fragments, multiply plainly, and scatter.
#include "backend/cuda/ptx.cuh"

namespace tensorkem::cuda {
namespace {

using simt::kLanes;

template <class Sum>
struct Fragments {
  Sum* c;
  const uint32_t* a;
  const uint32_t* b;
};

// A word holds `PerWord` values of k, and a lane has `Words` of B. `value_a(word, i)` and
// `value_b(word, i)` read one.
template <class Sum, class Value, int PerWord, int Words>
void multiply(void* const (&lanes)[kLanes], auto value_a, auto value_b) {
  constexpr int kDepth = 4 * PerWord * Words;
  Value a[16][kDepth];
  Value b[8][kDepth];
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = *static_cast<Fragments<Sum>*>(lanes[lane]);
    for (int j = 0; j < Words; ++j) {
      for (int i = 0; i < PerWord; ++i) {
        const int k = PerWord * (4 * j + lane % 4) + i;
        a[lane / 4][k] = value_a(own.a[2 * j], i);
        a[lane / 4 + 8][k] = value_a(own.a[2 * j + 1], i);
        b[lane / 4][k] = value_b(own.b[j], i);
      }
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const auto& row = a[lane / 4 + 8 * (i / 2)];
      const auto& column = b[2 * (lane % 4) + i % 2];
      Sum sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += row[k] * column[k];
      static_cast<Fragments<Sum>*>(lanes[lane])->c[i] += sum;
    }
  }
}

template <class Byte>
int16_t byte_at(uint32_t word, int i) {
  return static_cast<Byte>(word >> 8 * i);
}

}  // namespace

uint32_t transpose_8x8(uint32_t halves) {
  const auto execute = [](void* const(&lanes)[kLanes]) {
    uint32_t transposed[kLanes] = {};
    for (int i = 0; i < 64; ++i) {
      const int j = i % 8 * 8 + i / 8;
      const uint32_t half = *static_cast<uint32_t*>(lanes[i / 2]) >> 16 * (i % 2) & 0xFFFF;
      transposed[j / 2] |= half << 16 * (j % 2);
    }
    for (int lane = 0; lane < kLanes; ++lane)
      *static_cast<uint32_t*>(lanes[lane]) = transposed[lane];
  };
  simt::meet_warp(execute, &halves);
  return halves;
}

void mma_16x8x8(float (&c)[4], const uint32_t (&a)[2], uint32_t b) {
  Fragments<float> own{c, a, &b};
  simt::meet_warp(
      [](void* const(&lanes)[kLanes]) { multiply<float, float, 2, 1>(lanes, half_at, half_at); },
      &own);
}

template <class ByteA, class ByteB>
void mma_16x8x32(int (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  Fragments<uint32_t> own{reinterpret_cast<uint32_t*>(c), a, b};
  const auto execute = [](void* const(&lanes)[kLanes]) {
    multiply<uint32_t, int16_t, 4, 2>(lanes, byte_at<ByteA>, byte_at<ByteB>);
  };
  simt::meet_warp(execute, &own);
}

template void mma_16x8x32<int8_t, int8_t>(int (&)[4], const uint32_t (&)[4], const uint32_t (&)[2]);
template void mma_16x8x32<int8_t, uint8_t>(int (&)[4], const uint32_t (&)[4],
                                           const uint32_t (&)[2]);
template void mma_16x8x32<uint8_t, int8_t>(int (&)[4], const uint32_t (&)[4],
                                           const uint32_t (&)[2]);
template void mma_16x8x32<uint8_t, uint8_t>(int (&)[4], const uint32_t (&)[4],
                                            const uint32_t (&)[2]);

}  // namespace tensorkem::cuda
