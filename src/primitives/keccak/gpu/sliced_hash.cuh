// Long hashes of large batches: a warp's 32 items share sliced sponges. Rows are read and written
// 128 bytes at a time, with lane j holding the j-th 32-bit unit of every item, and transposing it.
#pragma once

#include "primitives/bytes/gpu/packing.cuh"
#include "primitives/keccak/gpu/sliced.cuh"
#include "primitives/keccak/gpu/steps.cuh"

namespace tensorkem::cuda {

// One unit of each of a warp's items, or each of its bits for all of them.
struct Units {
  uint32_t at[kWarp];

  TKEM_DEVICE void transpose() {
    unrolled<5>([&](auto step) {
      constexpr int kDistance = 16 >> step;
#pragma unroll
      for (int i = 0; i < kWarp; ++i) {
        if ((i & kDistance) == 0) swap_runs<kDistance>(at[i], at[i + kDistance]);
      }
    });
  }
};

// Transposed units on their way between rows and sponges: whole blocks, with room for any block
// and the 31 units that may follow it.
template <int Rate>
struct alignas(16) UnitRing {
  static constexpr int kBlocks = 1 + divide_up(kWarp - 1, 2 * Rate);
  static constexpr int kUnits = kBlocks * 2 * Rate;
  uint4 rows[kUnits][kWarp / 4 + 1];  // The spare column spreads them over the banks.

  TKEM_DEVICE uint2& slices(int block, int word) {
    const int unit = block % kBlocks * 2 * Rate + lane_id() / 16;
    return reinterpret_cast<uint2*>(rows[unit + 2 * word])[lane_id() % 16];
  }

  TKEM_DEVICE void put(int unit, const Units& units) {
#pragma unroll
    for (int i = 0; i < kWarp; i += 4) {
      rows[unit % kUnits][i / 4] = {units.at[i], units.at[i + 1], units.at[i + 2], units.at[i + 3]};
    }
  }

  [[nodiscard]] TKEM_DEVICE Units get(int unit) const {
    Units units;
#pragma unroll
    for (int i = 0; i < kWarp; i += 4) {
      const uint4 four = rows[unit % kUnits][i / 4];
      units.at[i] = four.x, units.at[i + 1] = four.y;
      units.at[i + 2] = four.z, units.at[i + 3] = four.w;
    }
    return units;
  }
};

// Where a lane finds one byte of parts that lie end to end, in each of the warp's items.
template <class Byte>
struct Column {
  Byte* first;
  uint32_t stride;

  TKEM_DEVICE Column(const Parts<Rows<Byte>>& parts, uint32_t item, int byte) {
    const auto second = static_cast<int>(parts[0].width);
    const int third = second + static_cast<int>(parts[1].width);
    const int which = byte < second ? 0 : byte < third ? 1 : 2;
    stride = static_cast<uint32_t>(parts[which].stride);
    first = parts[which].data + uint64_t{item} * opaque(stride) +
            (byte - (which == 0   ? 0
                     : which == 1 ? second
                                  : third));
  }

  [[nodiscard]] TKEM_DEVICE auto& operator[](uint32_t i) const {
    using Unit = std::conditional_t<std::is_const_v<Byte>, const uint32_t, uint32_t>;
    return *reinterpret_cast<Unit*>(first + uint64_t{i} * stride);
  }
};

template <int Rate>
class SlicedHash {
 public:
  // Hashes the 32 items from `first` on.
  TKEM_DEVICE SlicedHash(const HashTask& task, uint32_t first, UnitRing<Rate>& ring)
      : task_(task), ring_(ring), first_(first) {}

  // For an input of any length, without nonces.
  TKEM_DEVICE void run() {
    const int last = task_.input_bytes / (8 * Rate);
    SlicedStates states;
    int loaded = 0;
    int stored = 0;
    // One loop serves both phases, so that the kernel has one copy of the permutation.
#pragma unroll 1
    for (int block = 0; 4 * stored < task_.output_bytes; ++block) {
      if (block <= last) absorb(states, block, loaded);
      if (block == last) states.add_to_all(Rate - 1, keccak::kLastPaddingBit);
      states.permute();
      if (block >= last) squeeze(states, block - last, 0, stored);
    }
  }

  // For a seed, which is sliced once for all its nonces.
  TKEM_DEVICE void run_from_seed() {
    constexpr int kWords = HashTask::kSeedBytes / 8;
    const uint32_t item = first_ + lane_id();
    const auto* seed = reinterpret_cast<const uint64_t*>(task_.stage.input[0][item]);
    SlicedStates start;
    start.add_own(std::array{seed[0], seed[1], seed[2], seed[3]});
#pragma unroll 1
    for (int nonce = 0; nonce < static_cast<int>(task_.per_item); ++nonce) {
      SlicedStates states = start;
      states.add_to_all(kWords, task_.last_word(item, nonce));
      states.add_to_all(Rate - 1, keccak::kLastPaddingBit);
#pragma unroll 1
      for (int block = 0, stored = 0; 4 * stored < task_.output_bytes; ++block) {
        states.permute();
        squeeze(states, block, nonce * task_.output_bytes, stored);
      }
    }
  }

 private:
  TKEM_DEVICE void absorb(SlicedStates& states, int block, int& loaded) {
    __syncwarp();
#pragma unroll 1
    for (; loaded < 2 * Rate * (block + 1); loaded += kWarp) {
      const int byte = 4 * (loaded + lane_id());
      const Column from(task_.stage.input, first_, min(byte, (task_.input_bytes - 1) & ~3));
      Units units;
#pragma unroll
      for (int i = 0; i < kWarp; ++i) units.at[bit_of_lane(i)] = from[i];
      if (4 * (loaded + kWarp) > task_.input_bytes) pad(units, task_.input_bytes - byte);
      units.transpose();
      ring_.put(loaded + lane_id(), units);
    }
    __syncwarp();
#pragma unroll
    for (int w = 0; w < Rate; ++w) states.add_slices(w, ring_.slices(block, w));
  }

  // `left` bytes of the input remain, from these units on.
  TKEM_DEVICE void pad(Units& units, int left) const {
    const uint32_t kept = low_bits(8 * min(max(left, 0), 4));
    const uint32_t suffix = left >= 0 && left < 4 ? task_.stage.function.suffix << 8 * left : 0;
#pragma unroll
    for (uint32_t& unit : units.at) unit = (unit & kept) | suffix;
  }

  TKEM_DEVICE void squeeze(const SlicedStates& states, int block, int offset, int& stored) {
    __syncwarp();
#pragma unroll
    for (int w = 0; w < Rate; ++w) ring_.slices(block, w) = states.slices(w);
    __syncwarp();
    const int wanted = task_.output_bytes / 4;
    const int made = 2 * Rate * (block + 1);
#pragma unroll 1
    for (; stored < wanted && min(stored + kWarp, wanted) <= made; stored += kWarp) {
      Units units = ring_.get(stored + lane_id());
      units.transpose();
      if (stored + lane_id() >= wanted) continue;
      const Column to(task_.stage.output, first_, offset + 4 * (stored + lane_id()));
#pragma unroll
      for (int i = 0; i < kWarp; ++i) to[i] = units.at[bit_of_lane(i)];
    }
  }

  const HashTask& task_;
  UnitRing<Rate>& ring_;
  uint32_t first_;
};

}  // namespace tensorkem::cuda
