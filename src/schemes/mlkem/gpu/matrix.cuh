// The two sources of ML-KEM's matrix. Each hands a warp the rows of its items in turn: call
// `next_row`, then `entry` for each column.
#pragma once

#include "core/declassify.hpp"
#include "primitives/keccak/gpu/warp_permutation.cuh"
#include "schemes/mlkem/gpu/polynomial.cuh"
#include "schemes/mlkem/stages.hpp"

namespace tensorkem::cuda::ntt {

enum class Orientation : uint8_t { kPlain, kTransposed };

// Some rows of the matrices, numbered through the whole batch.
struct MatrixRows {
  uint32_t begin;
  uint32_t end;
};

TKEM_DEVICE Pairs load_pairs(const uint16_t* coefficients) {
  const uint2 low = reinterpret_cast<const uint2*>(coefficients)[lane_id()];
  const uint2 high = reinterpret_cast<const uint2*>(coefficients)[kWarp + lane_id()];
  return {low.x, low.y, high.x, high.y};
}

// A matrix that a prepared key has kept.
template <int K, Orientation Way>
class StoredMatrix {
 public:
  static constexpr int kThreads = tuning::kFourBlocks.threads;
  static constexpr int kBlocks = tuning::kFourBlocks.blocks;
  static constexpr int kItemsEach = tuning::kItemsForAWarp;
  struct Workspace {};

  TKEM_DEVICE StoredMatrix(const mlkem::Matrix& matrix, ItemRange items, Workspace /*unused*/ = {})
      : entries_(matrix.entries), end_(items.end) {}

  TKEM_DEVICE void next_row(uint32_t item, int row) {
    if (row == 0) {
      if (entries_.stride != 0 && item + 1 < end_) prefetch_row(entries_, item + 1);
      row_ = reinterpret_cast<const uint16_t*>(entries_[item]);
    } else {
      row_ += (Way == Orientation::kPlain ? K : 1) * mlkem::kN;
    }
  }

  [[nodiscard]] TKEM_DEVICE Pairs entry(int column) const {
    return load_pairs(row_ + column * (Way == Orientation::kPlain ? 1 : K) * mlkem::kN);
  }

 private:
  const In& entries_;
  uint32_t end_;
  const uint16_t* row_ = nullptr;
};

// A matrix that is sampled as it is needed (Algorithm 7), and never reaches global memory. The
// entries of all the warp's items form one queue. When that runs short, each lane samples one more
// with a sponge of its own. Warps drift apart, so one's arithmetic overlaps another's hashing.
//
// The seed is public, and so is everything here.
template <int K, Orientation Way>
class SampledMatrix {
  static constexpr int kSlots = kWarp + (kWarp % K == 0 ? 0 : K - 1);
  static constexpr int kRate = keccak::kShake128.rate_words;
  static constexpr int kCandidates = kRate * 64 / 12;  // In a block.
  static constexpr int kOverrun = 4;  // Candidates that may be stored past a full entry.

 public:
  static constexpr int kThreads = tuning::kSampledMatrix.threads;
  static constexpr int kBlocks = tuning::kSampledMatrix.blocks;
  static constexpr int kItemsEach = 2 * kWarp / (K * K);  // They fill two rounds of sponges.

  struct alignas(16) Workspace {
    uint16_t slots[kSlots][mlkem::kN + kOverrun];  // The top four bits of each are arbitrary.
    KeccakExchange exchange;
  };

  TKEM_DEVICE SampledMatrix(const mlkem::Matrix& matrix, ItemRange items, Workspace& workspace)
      : SampledMatrix(matrix.rho, MatrixRows{K * items.begin, K * items.end}, workspace) {}
  TKEM_DEVICE SampledMatrix(const In& rho, MatrixRows rows, Workspace& workspace)
      : rho_(rho), workspace_(workspace), next_(rows.begin * K), end_(rows.end * K) {}

  TKEM_DEVICE void next_row(uint32_t /*item*/, int /*row*/) {
    head_ = wrapped(head_ + K);
    queued_ -= K;
    if (queued_ < K) sample_more();
  }

  [[nodiscard]] TKEM_DEVICE Pairs entry(int column) const {
    Pairs pairs = load_pairs(workspace_.slots[wrapped(head_ + column)]);
#pragma unroll
    for (uint32_t& pair : pairs) pair &= in_both_halves(0xFFF);
    return pairs;
  }

 private:
  TKEM_DEVICE static int wrapped(int slot) { return slot >= kSlots ? slot - kSlots : slot; }

  // Stores every candidate, and moves on only from those below q. Comparing a candidate in the top
  // bits of a word saves a mask, and the shift that puts it there runs on the multiplier.
  TKEM_DEVICE static void keep_candidates(const KeccakState& state, SharedAddress& cursor,
                                          SharedAddress full) {
    const auto word = [&](int i) {
      return opaque(i % 2 == 0 ? low_word(state[i / 2]) : high_word(state[i / 2]));
    };
#pragma unroll
    for (int c = 0; c < kCandidates; ++c) {
      const int shift = 12 * c % 32;
      const uint32_t first = word(12 * c / 32);
      const uint32_t bits =
          shift > 20 ? __funnelshift_r(first, word(12 * c / 32 + 1), shift) : first >> shift;
      append_if_below<kQ << 4>(cursor, bits, shift > 20 ? bits << 20 : first << (20 - shift));
      if (c % kOverrun == kOverrun - 1) cursor = min(cursor, full);
    }
  }

  TKEM_DEVICE void sample_more() {
    const uint32_t id = min(next_ + lane_id(), end_ - 1);
    const uint64_t row = id / K % K;
    const uint64_t column = id % K;
    const auto* rho = reinterpret_cast<const uint64_t*>(rho_[id / (K * K)]);
    declassify(rho, mlkem::kSeedBytes);  // It is part of the public key.
    const uint64_t indices = Way == Orientation::kPlain ? column | row << 8 : row | column << 8;
    KeccakState state = {rho[0], rho[1], rho[2], rho[3],
                         indices | uint64_t{keccak::kShake128.suffix} << 16};
    state[kRate - 1] = keccak::kLastPaddingBit;

    const int slot = wrapped(wrapped(head_ + queued_) + lane_id());
    const SharedAddress start = shared_address(workspace_.slots[slot]);
    const SharedAddress full = start + sizeof(uint16_t) * mlkem::kN;
    SharedAddress cursor = start;
    __syncwarp();
#pragma unroll 1
    for (int block = 0; block < 3; ++block) {
      permute(state);
      keep_candidates(state, cursor, full);
    }

    // About one entry in 120 needs a fourth block, which is cheaper for the warp to make together.
    uint32_t short_lanes = __ballot_sync(kAllLanes, cursor < full && next_ + lane_id() < end_);
    for (; short_lanes != 0; short_lanes &= short_lanes - 1) {
      const int owner = __ffs(static_cast<int>(short_lanes)) - 1;
      if (lane_id() == owner) {
#pragma unroll
        for (int w = 0; w < keccak::kWords; ++w) workspace_.exchange.words[w] = state[w];
      }
      const int kept = static_cast<int>(cursor - start) / 2;
      finish_together(workspace_.slots[__shfl_sync(kAllLanes, slot, owner)],
                      __shfl_sync(kAllLanes, kept, owner));
    }
    __syncwarp();
    next_ += kWarp;
    queued_ += kWarp;
  }

  // Goes on from the sponge in the workspace, for as many blocks as it takes. The rounds are not
  // unrolled, since the kernel barely fits the instruction cache.
  TKEM_DEVICE void finish_together(uint16_t* slot, int kept) {
    uint64_t& own_word = workspace_.exchange.words[lane_id()];
    const auto* block = reinterpret_cast<const uint8_t*>(workspace_.exchange.words);
    while (kept < mlkem::kN) {
      __syncwarp();
      own_word = permute_across_warp<1>(own_word, workspace_.exchange);
      __syncwarp();
#pragma unroll 1
      for (int first = 0; first < kCandidates && kept < mlkem::kN; first += kWarp) {
        const int c = first + lane_id();
        const uint32_t candidate = load_bits<12>(block, c)[0] & 0xFFF;
        const bool good = c < kCandidates && candidate < kQ;
        const uint32_t votes = __ballot_sync(kAllLanes, good);
        const int place = kept + __popc(votes & low_bits(lane_id()));
        if (good && place < mlkem::kN) slot[place] = static_cast<uint16_t>(candidate);
        kept += __popc(votes);
      }
    }
    __syncwarp();
  }

  const In& rho_;
  Workspace& workspace_;
  uint32_t next_;  // Entries are numbered through the whole batch.
  uint32_t end_;
  int head_ = 0;    // The slot of the current row's first entry.
  int queued_ = K;  // From that one on. At first the current row is an imaginary one.
};

}  // namespace tensorkem::cuda::ntt
