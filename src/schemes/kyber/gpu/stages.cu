// The matrix of Kyber-90s.
#include "core/declassify.hpp"
#include "primitives/aes/gpu/table.cuh"
#include "primitives/bytes/gpu/packing.cuh"
#include "schemes/kyber/stages.hpp"

namespace tensorkem {
namespace cuda {

// A warp for each entry in turn, and a block in each lane. That is enough for 499 entries in 500.
struct AesMatrixKernel {
  static constexpr int kThreads = tuning::kAesTable.threads;
  static constexpr int kBlocks = tuning::kAesTable.blocks;
  static constexpr int kCandidates = kWarp * 128 / 12;
  // Further rounds start where a block and a candidate both do, and skip what they have seen.
  static constexpr int kAdvance = 30;
  static constexpr int kSeen = kCandidates - kAdvance * 128 / 12;
  mlkem::ExpandMatrixWithAes stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ AesTable table;
    __shared__ uint4 streams[kThreads / kWarp][kWarp];
    table.fill();
    uint4* const stream = streams[warp_in_block()];
    const ItemRange items = items_of_warp(count);
    for (uint32_t item = items.begin; item < items.end; ++item) {
      const auto* rho = reinterpret_cast<const uint32_t*>(stage.rho[item]);
      declassify(rho, mlkem::kSeedBytes);  // It is part of the public key.
      const PublicAes<8> aes(table, rho);
      auto* entry = reinterpret_cast<uint16_t*>(stage.entries[item]);
      for (int place = 0; place < stage.k * stage.k; ++place, entry += mlkem::kN) {
        const uint32_t nonce = place % stage.k | place / stage.k << 8;
        for (int kept = 0, block = 0; kept < mlkem::kN; block += kAdvance) {
          const auto words =
              aes.encrypt({nonce, 0, 0, reversed(static_cast<uint32_t>(block + lane_id()))});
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
void execute<Target::kCuda>(const mlkem::ExpandMatrixWithAes& stage, const Batch& batch) {
  const bool few = batch.count <= tuning::kMostFusedItems * batch.multiprocessors;
  launch_warps(AesMatrixKernel{stage, count_of(batch)}, batch, few ? 1 : tuning::kItemsForAWarp);
}

}  // namespace tensorkem
