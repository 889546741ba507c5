#include "primitives/keccak/stages.hpp"

#include "backend/target.hpp"
#include "core/declassify.hpp"
#include "core/secret.hpp"
#include "primitives/keccak/cpu/sponges.hpp"

namespace tensorkem {

using namespace cpu::TKEM_ISA;

template <>
void execute<Target::TKEM_TARGET>(const Hash& stage, const Batch& batch) {
  const uint32_t per_item = std::max(stage.nonces.count, 1);
  for_sponges(stage.function, 0, batch.count * per_item, [&](auto& sponges, auto job) {
    uint32_t item[kSponges];
    uint32_t slice[kSponges];
    for (size_t lane = 0; lane < sponges.kCount; ++lane) {
      item[lane] = static_cast<uint32_t>(job(lane)) / per_item;
      slice[lane] = static_cast<uint32_t>(job(lane)) % per_item;
    }

    In tail;
    for (const In& part : stage.input) {
      if (!part) break;
      sponges.absorb([&](size_t lane) { return part[item[lane]]; }, part.width / 8);
      tail = part.last(part.width % 8);
    }
    if (stage.nonces.count != 0) {
      const auto nonce = [&](size_t lane) { return (stage.nonces.first + slice[lane]) & 0xFF; };
      sponges.finish(sponges.gather(nonce), 1);
    } else {
      const auto last_bytes = [&](size_t lane) {
        uint64_t word = 0;
        for (size_t i = 0; i < tail.width; ++i) word |= uint64_t{tail[item[lane]][i]} << (8 * i);
        return word;
      };
      sponges.finish(sponges.gather(last_bytes), tail.width);
    }

    for (const Out& part : stage.output) {
      if (!part) break;
      const size_t bytes = static_cast<uint32_t>(part.width) / per_item;
      sponges.squeeze([&](size_t lane) { return part[item[lane]] + slice[lane] * bytes; }, bytes);
    }
  });
}

template <>
void execute<Target::TKEM_TARGET>(const DrawCoins& stage, const Batch& batch) {
  const CoinSeed seed = stage.purpose.with(*batch.seed);
  for_sponges(keccak::kShake256, 0, batch.count, [&](auto& sponges, auto item) {
    for (const uint64_t word : seed) sponges.absorb(sponges.gather([&](size_t) { return word; }));
    sponges.absorb(sponges.gather([&](size_t lane) { return batch.first + item(lane); }));
    sponges.finish();
    sponges.squeeze([&](size_t lane) { return stage.coins[item(lane)]; }, stage.coins.width);
  });
}

template <>
void execute<Target::TKEM_TARGET>(const SpoilFailures& stage, const Batch& batch) {
  for (size_t item = 0; item < batch.count; ++item) {
    declassify(stage.status[item], 1);  // The caller is told.
    if (*stage.status[item] == TKEM_ITEM_OK) continue;
    if (stage.randomised) os_random(stage.randomised[item], stage.randomised.width);
    if (stage.zeroed) std::memset(stage.zeroed[item], 0, stage.zeroed.width);
  }
}

}  // namespace tensorkem
