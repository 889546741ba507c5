#include "backend/stages/search.hpp"

#include "backend/cpu/packing.hpp"
#include "backend/cpu/sponges.hpp"
#include "backend/target.hpp"

namespace tensorkem {

using namespace cpu::TKEM_ISA;
using namespace search;

namespace {

// Puts a vector of an item's seeds at a time into sponges. `finish(sponges)` takes over from there,
// and then `passes(lane)` judges each.
template <class Finish, class Passes>
void sift(const Seeds& seeds, size_t item, keccak::Sponge function, Finish finish, Passes passes) {
  const Seed base = load<Seed>(seeds.bases[item]);
  Candidate candidate(seeds.ranking, base, seeds.first);
  uint64_t lowest = kNoRank;
  for (uint64_t first = seeds.first; first < seeds.end; first += kSponges) {
    const size_t count = std::min<uint64_t>(kSponges, seeds.end - first);
    Seed group[kSponges];
    for (size_t lane = 0; lane < kSponges; ++lane) {
      group[lane] = candidate.seed();
      if (first + lane + 1 < seeds.end && !candidate.advance(seeds.ranking)) {
        candidate = Candidate(seeds.ranking, base, first + lane + 1);
      }
    }
    Sponges<U64> sponges(function);
    for (size_t w = 0; w < base.size(); ++w) {
      sponges.absorb(Sponges<U64>::gather([&](size_t lane) { return group[lane][w]; }));
    }
    finish(sponges);
    for (size_t lane = 0; lane < count; ++lane) {
      if (passes(lane)) lowest = std::min(lowest, first + lane);
    }
    if (lowest != kNoRank && !seeds.to_the_end) break;
  }
  store(seeds.lowest[item], lowest);
}

template <size_t Set>
void sift_saber(const SiftSaber& stage, size_t item) {
  static constexpr saber::Parameters kP = saber::kSets[Set];
  constexpr int kCoefficients = kP.rank * kP.n;
  constexpr size_t kBytes = kP.vector_bytes(kP.mu);

  alignas(U16) uint16_t weights[kCoefficientsTested][kCoefficients];
  int weighed = 0;
  alignas(U8) uint8_t streams[kSponges][kBytes + kVectorBytes] = {};
  const auto finish = [&](Sponges<U64>& sponges) {
    sponges.finish();
    sponges.squeeze([&](size_t lane) { return streams[lane]; }, kBytes);
  };
  const auto passes = [&, clue = load<uint64_t>(stage.seeds.clues[item])](size_t lane) {
    for (int k = 0; k < kCoefficientsTested; ++k) {
      if (k == weighed) {
        for (int i = 0; i < kCoefficients; ++i)
          weights[k][i] = weight_of(kP, stage.matrix[item], k, i);
        ++weighed;
      }
      U16 sums{};
      for (size_t i = 0; i < kCoefficients / kLanes; ++i) {
        const U16 bits = read_fields<kP.mu>(streams[lane] + i * kPackedBytes<kP.mu>);
        sums += binomial(bits, kP.mu / 2) * load(weights[k] + i * kLanes);
      }
      if (!rounds_to(kP, fold_sum(sums), clue, k)) return false;
    }
    return true;
  };
  sift(stage.seeds, item, keccak::kShake128, finish, passes);
}

}  // namespace

template <>
void execute<Target::TKEM_TARGET>(const SiftMlKem& stage, const Batch& batch) {
  uint8_t starts[kSponges][8];
  const auto finish = [&](Sponges<U64>& sponges) {
    sponges.finish(U64{} + static_cast<uint64_t>(stage.k), 1);
    sponges.squeeze([&](size_t lane) { return starts[lane]; }, 8);
  };
  for (size_t item = 0; item < batch.count; ++item) {
    const auto clue = load<uint64_t>(stage.seeds.clues[item]);
    sift(stage.seeds, item, keccak::kSha3_512, finish,
         [&](size_t lane) { return load<uint64_t>(starts[lane]) == clue; });
  }
}

template <>
void execute<Target::TKEM_TARGET>(const SiftSaber& stage, const Batch& batch) {
  with_set<SiftSaber::kSets>(stage.set, [&](auto set) {
    for (size_t item = 0; item < batch.count; ++item) sift_saber<set>(stage, item);
  });
}

}  // namespace tensorkem
