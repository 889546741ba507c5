#include "primitives/keccak/stages.hpp"

#include "backend/target.hpp"
#include "core/declassify.hpp"
#include "core/secret.hpp"
#include "primitives/aes/cpu/cipher.hpp"
#include "primitives/keccak/cpu/sponges.hpp"

namespace tensorkem {

using namespace cpu::TKEM_ISA;

namespace {

// Writes the start of each item's stream.
void draw(const CoinSeed& seed, Out coins, size_t first, size_t count) {
  for_sponges(keccak::kShake256, 0, count, [&](auto& sponges, auto item) {
    for (const uint64_t word : seed) sponges.absorb(sponges.gather([&](size_t) { return word; }));
    sponges.absorb(sponges.gather([&](size_t lane) { return first + item(lane); }));
    sponges.finish();
    sponges.squeeze([&](size_t lane) { return coins[item(lane)]; }, coins.width);
  });
}

#ifdef __AES__
constexpr bool kHasAes = true;
#else
constexpr bool kHasAes = false;
#endif

// Fills the rows from one stream of AES-256-CTR, which is many times as fast as a sponge.
void stretch(const uint8_t* key, Out coins, size_t count) {
  const Aes<8> aes(key);
  uint8_t stream[kAesGroupBytes];
  for (size_t item = 0, group = 0, used = sizeof stream; item < count; ++item) {
    for (size_t done = 0; done < coins.width;) {
      if (used == sizeof stream) write_aes_stream(stream, aes, 0, group++), used = 0;
      const size_t run = std::min(coins.width - done, sizeof stream - used);
      std::memcpy(coins[item] + done, stream + used, run);
      done += run;
      used += run;
    }
  }
}

}  // namespace

template <>
void execute<Target::TKEM_TARGET>(const Hash& stage, const Batch& batch) {
  const uint32_t per_item = std::max(stage.nonces.count, 1);
  for_sponges(stage.function, 0, batch.count * per_item, [&](auto& sponges, auto job) {
    uint32_t item[kSponges];
    uint32_t slice[kSponges];
    item[0] = static_cast<uint32_t>(job(0)) / per_item;
    slice[0] = static_cast<uint32_t>(job(0)) % per_item;
    for (size_t lane = 1; lane < sponges.kCount; ++lane) {
      const auto next = static_cast<uint32_t>(slice[lane - 1] + job(lane) - job(lane - 1));
      item[lane] = item[lane - 1] + (next == per_item ? 1 : 0);
      slice[lane] = next == per_item ? 0 : next;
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
  uint8_t key[32];
  const bool stretched = kHasAes && batch.count * stage.coins.width > 2 * sizeof key;
  const Out drawn = stretched ? Out{key, sizeof key} : stage.coins;
  if (batch.seed == nullptr) {
    expect(batch.count == 1, "a seed for several items");
    os_random(drawn[0], drawn.width);
  } else {
    draw(stage.purpose.with(*batch.seed), drawn, batch.first, stretched ? 1 : batch.count);
  }
  if (stretched) stretch(key, stage.coins, batch.count);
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
