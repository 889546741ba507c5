// SHA-2 and AES.
#include <new>

#include "backend/cuda/aes_table.cuh"
#include "backend/cuda/packing.cuh"
#include "backend/cuda/sha2.cuh"
#include "backend/stages/mlkem.hpp"
#include "backend/stages/symmetric.hpp"
#include "core/declassify.hpp"

namespace tensorkem {
namespace cuda {

TKEM_DEVICE uint32_t swap_bytes(uint32_t word) { return __byte_perm(word, 0, 0x0123); }

// The rows of an item's parts, as one run of words.
template <class Word>
class JoinedWords {
 public:
  template <class View>
  TKEM_DEVICE JoinedWords(const Parts<View>& parts, uint32_t item) {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      rows_[i] = reinterpret_cast<Word*>(parts[i][item]);
      starts_[i + 1] = starts_[i] + static_cast<uint32_t>(parts[i].width / 4);
    }
  }

  [[nodiscard]] TKEM_DEVICE uint32_t size() const { return starts_[3]; }
  TKEM_DEVICE Word& operator[](uint32_t i) const {
    if (i < starts_[1]) return rows_[0][i];
    return i < starts_[2] ? rows_[1][i - starts_[1]] : rows_[2][i - starts_[2]];
  }

 private:
  Word* rows_[3];
  uint32_t starts_[4] = {};
};

// A thread for each item.
template <class Unit>
struct Sha2Kernel {
  static constexpr int kThreads = 128;
  Sha2 stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    using Sha = sha2::Function<Unit>;
    constexpr int kWords = sizeof(Unit) / 4;
    const uint32_t item = thread_in_grid();
    if (item >= count) return;
    const JoinedWords<const uint32_t> input(stage.input, item);
    const auto end = static_cast<uint32_t>(Sha::blocks(4 * input.size())) * 16 * kWords;
    const auto padded = [&](uint32_t i) -> Unit {
      if (i < input.size()) return swap_bytes(input[i]);
      return i == input.size() ? 0x80000000U : i + 1 == end ? 32 * input.size() : 0;
    };
    Unit state[8];
    Sha::start(state);
#pragma unroll 1
    for (uint32_t first = 0; first < end; first += 16 * kWords) {
      Unit block[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        block[i] = padded(first + kWords * i);
        if constexpr (kWords == 2) block[i] = block[i] << 32 | padded(first + 2 * i + 1);
      }
      Sha::compress(state, block, kSha2Constants.data());
    }
    const JoinedWords<uint32_t> output(stage.output, item);
#pragma unroll
    for (uint32_t i = 0; i < 8 * kWords; ++i) {
      const auto word = static_cast<uint32_t>(state[i / kWords] >> 32 * (kWords - 1 - i % kWords));
      if (i < output.size()) output[i] = swap_bytes(word);
    }
  }
};

// A block's first warp slices a key in each lane. Then its threads share out the pairs of blocks.
struct AesStreamKernel {
  static constexpr int kThreads = 128;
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
    uint32_t w[8] = {nonce, nonce, 0, 0, 0, 0, swap_bytes(block), swap_bytes(block + 1)};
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

// A warp for each entry in turn, and a block in each lane. That is enough for 499 entries in 500.
struct AesMatrixKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocks = 2;
  static constexpr int kCandidates = kWarp * 128 / 12;
  // Further rounds start where a block and a candidate both do, and skip what they have seen.
  static constexpr int kAdvance = 30;
  static constexpr int kSeen = kCandidates - kAdvance * 128 / 12;
  mlkem::ExpandMatrix stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ AesTable table;
    __shared__ uint4 streams[kThreads / kWarp][kWarp];
    table.fill();
    uint4* const stream = streams[warp_in_block()];
    const Share share = share_of_warp(count);
    for (uint32_t item = share.begin; item < share.end; ++item) {
      const auto* rho = reinterpret_cast<const uint32_t*>(stage.rho[item]);
      declassify(rho, mlkem::kSeedBytes);  // It is part of the public key.
      const PublicAes<8> aes(table, rho);
      auto* entry = reinterpret_cast<uint16_t*>(stage.entries[item]);
      for (int place = 0; place < stage.k * stage.k; ++place, entry += mlkem::kN) {
        const uint32_t nonce = place % stage.k | place / stage.k << 8;
        for (int kept = 0, block = 0; kept < mlkem::kN; block += kAdvance) {
          const auto words = aes.encrypt({nonce, 0, 0, swap_bytes(block + lane_id())});
          __syncwarp();
          stream[lane_id()] = {words[0], words[1], words[2], words[3]};
          __syncwarp();
          kept =
              accept(entry, kept, reinterpret_cast<const uint8_t*>(stream), block == 0 ? 0 : kSeen);
        }
      }
    }
  }

  TKEM_DEVICE static int accept(uint16_t* entry, int kept, const uint8_t* stream, int first) {
    for (; first < kCandidates && kept < mlkem::kN; first += kWarp) {
      const int c = first + lane_id();
      const uint32_t candidate = c < kCandidates ? load_bits<12>(stream, c)[0] & 0xFFF : mlkem::kQ;
      const uint32_t votes = __ballot_sync(kAllLanes, candidate < mlkem::kQ);
      const int place = kept + __popc(votes & low_bits(lane_id()));
      if (candidate < mlkem::kQ && place < mlkem::kN)
        entry[place] = static_cast<uint16_t>(candidate);
      kept += __popc(votes);
    }
    return kept;
  }
};

}  // namespace cuda

using namespace cuda;

template <>
void execute<Target::kCuda>(const Sha2& stage, const Batch& batch) {
  if (stage.bits == 256) {
    launch(Sha2Kernel<uint32_t>{stage, count_of(batch)}, batch.count, batch);
  } else {
    launch(Sha2Kernel<uint64_t>{stage, count_of(batch)}, batch.count, batch);
  }
}

template <>
void execute<Target::kCuda>(const AesStream& stage, const Batch& batch) {
  const uint32_t streams = std::max(stage.nonces.count, 1);
  const auto bytes = static_cast<uint32_t>(stage.output.width / streams);
  launch(AesStreamKernel{stage, count_of(batch), streams, bytes},
         divide_up(batch.count, kWarp) * AesStreamKernel::kThreads, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::ExpandMatrixWithAes& stage, const Batch& batch) {
  launch_warps(AesMatrixKernel{stage, count_of(batch)}, batch, batch.underfilled ? 1 : 4);
}

}  // namespace tensorkem
