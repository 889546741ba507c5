#include <new>

#include "primitives/aes/aes.hpp"
#include "primitives/aes/stages.hpp"
#include "primitives/bytes/gpu/packing.cuh"

namespace tensorkem {
namespace cuda {

// A block's first warp slices a key in each lane. Then its threads share out the pairs of blocks.
struct AesStreamKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  using Key = aes::SlicedKey<8>;
  AesStream stage;
  uint32_t count;
  uint32_t streams;
  uint32_t stream_bytes;

  struct alignas(16) Keys {
    uint32_t words[kWarp][sizeof(Key) / 4 + 1];  // An odd stride gives each key a bank of its own.
  };

  TKEM_DEVICE void operator()() const {
    __shared__ Keys keys;
    const uint32_t first = blockIdx.x * kWarp;
    const uint32_t items = min(count - first, uint32_t{kWarp});
    if (threadIdx.x < items) {
      uint32_t key[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        key[i] = reinterpret_cast<const uint32_t*>(stage.key[first + threadIdx.x])[i];
      }
      new (keys.words[threadIdx.x]) Key(key);
    }
    __syncthreads();
    const uint32_t pairs = (stream_bytes + 31) / 32;
    for (uint32_t job = threadIdx.x; job < items * streams * pairs; job += kThreads) {
      const uint32_t item = job / pairs / streams;
      write_pair(*reinterpret_cast<const Key*>(keys.words[item]), first + item,
                 job / pairs % streams, 2 * (job % pairs));
    }
    __syncthreads();
    if (threadIdx.x < kWarp) wipe_shared(keys);
  }

  TKEM_DEVICE void write_pair(const Key& key, uint32_t item, uint32_t stream,
                              uint32_t block) const {
    const uint32_t nonce = stage.nonces.count == 0 ? 0 : (stage.nonces.first + stream) & 0xFF;
    uint32_t w[8] = {nonce, nonce, 0, 0, 0, 0, reversed(block), reversed(block + 1)};
    key.encrypt(w);
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const uint32_t at = 16 * (block + k);
      uint8_t* const to = stage.output[item] + stream * stream_bytes + at;
      if (at + 16 <= stream_bytes) {
        *reinterpret_cast<uint4*>(to) = {w[k], w[2 + k], w[4 + k], w[6 + k]};
        continue;
      }
#pragma unroll
      for (uint32_t i = 0; i < 16; ++i) {
        if (at + i < stream_bytes) to[i] = static_cast<uint8_t>(w[i / 4 * 2 + k] >> 8 * (i % 4));
      }
    }
  }
};

}  // namespace cuda

using namespace cuda;

template <>
void execute<Target::kCuda>(const AesStream& stage, const Batch& batch) {
  const uint32_t streams = std::max(stage.nonces.count, 1);
  const auto bytes = static_cast<uint32_t>(stage.output.width / streams);
  launch(AesStreamKernel{stage, count_of(batch), streams, bytes},
         divide_up(batch.count, kWarp) * AesStreamKernel::kThreads, batch);
}

}  // namespace tensorkem
