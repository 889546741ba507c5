// What one thread or one warp does for one item of the stages made of sponges.
#pragma once

#include "core/declassify.hpp"
#include "primitives/keccak/gpu/sponge.cuh"
#include "primitives/keccak/stages.hpp"

namespace tensorkem::cuda {

inline constexpr int kShake256Rate = keccak::kShake256.rate_words;

struct HashTask {
  static constexpr int kSeedBytes = 32;
  Hash stage;
  uint32_t per_item;  // Sponges.
  int input_bytes;
  int output_bytes;  // Of one sponge.

  static HashTask of(const Hash& stage) {
    const uint32_t per_item = std::max(stage.nonces.count, 1);
    return {stage, per_item, static_cast<int>(total_width(stage.input)),
            static_cast<int>(total_width(stage.output) / per_item)};
  }

  [[nodiscard]] TKEM_INLINE bool has_seed() const {
    return input_bytes == kSeedBytes && !stage.input[1];
  }

  // Sliced sponges need rows at even steps, and outputs of whole 32-bit units.
  [[nodiscard]] bool is_worth_slicing(const Batch& batch) const {
    const auto even = [](const auto& rows) {
      return rows.index == nullptr && rows.stride <= UINT32_MAX;
    };
    const bool can_read =
        has_seed() || (stage.nonces.count == 0 && std::ranges::all_of(stage.input, even));
    return can_read && output_bytes % 4 == 0 && std::ranges::all_of(stage.output, even) &&
           stage.permutations() >= tuning::kFewestSlicedPermutations &&
           batch.count >=
               std::max<size_t>(tuning::kFewestSlicedItems * batch.multiprocessors, kWarp);
  }

  // A sponge that is not `wanted` writes nothing. Spare threads run such ones: with no early return
  // the compiler knows that a warp stays together, which makes each load and store cheaper.
  template <int Rate>
  TKEM_DEVICE void run_in_thread(uint32_t item, int nonce, bool wanted) const {
    // One loop serves both phases, so that the kernel has one copy of the permutation. `at` is
    // where the input, and then the output, starts in the words of the current block.
    ThreadSponge<Rate> sponge;
    bool absorbing = !has_seed();
    if (!absorbing) {  // The commonest input needs no masks.
      const auto* seed = reinterpret_cast<const uint64_t*>(stage.input[0][item]);
      sponge.start_with(std::array{seed[0], seed[1], seed[2], seed[3]});
      sponge.pad(kSeedBytes / 8, last_word(item, nonce));
    }
    for (int at = 0; absorbing || 8 * at + output_bytes > 0;) {
      if (absorbing) {
        absorb(sponge, item, at);
        const int end = at + input_bytes / 8;
        absorbing = end >= Rate;
        if (!absorbing) sponge.pad(end, last_word(item, nonce));
        at = absorbing ? at - Rate : 0;
      }
      sponge.permute();
      if (!absorbing) {
        if (wanted) squeeze(sponge, item, nonce, at);
        at -= Rate;
      }
    }
  }

  // Here latency counts, so each block of the input is loaded a permutation ahead.
  TKEM_DEVICE void run_in_warp(uint32_t item, int nonce) const {
    const int rate = stage.function.rate_words;
    const int second = words_in(stage.input[0].width);
    const int third = second + words_in(stage.input[1].width);
    const int end = input_bytes / 8;
    const uint8_t* const parts[] = {stage.input[0][item], stage.input[1][item],
                                    stage.input[2][item]};
    const auto own_word = [&](int block_start) -> uint64_t {
      const int i = block_start + lane_id();
      if (lane_id() >= rate || i >= end) return 0;
      const auto* words = reinterpret_cast<const uint64_t*>(i < second  ? parts[0]
                                                            : i < third ? parts[1]
                                                                        : parts[2]);
      return words[i < second ? i : i < third ? i - second : i - third];
    };
    WarpSponge sponge(rate);
    uint64_t word = own_word(0);
    const uint64_t last = last_word(item, nonce);
    for (int start = 0, at = 0; 8 * at + output_bytes > 0; start += rate) {
      const bool has_all = end < start + rate;
      sponge.absorb(word);
      if (has_all && start <= end) sponge.pad(end - start, last);
      word = own_word(start + rate);
      sponge.permute();
      if (!has_all) continue;
      squeeze(sponge, item, nonce, at);
      at -= rate;
    }
  }

  template <int Rate>
  TKEM_DEVICE void absorb(ThreadSponge<Rate>& sponge, uint32_t item, int at) const {
#pragma unroll 1
    for (int i = 0; i < 3 && stage.input[i]; ++i) {
      const int words = words_in(stage.input[i].width);
      if (at < Rate && at + words > 0) sponge.absorb(stage.input[i][item], at, words);
      at += words;
    }
  }

  // The nonce or the input's odd bytes, and then the start of the padding.
  [[nodiscard]] TKEM_DEVICE uint64_t last_word(uint32_t item, int nonce) const {
    const uint64_t suffix = stage.function.suffix;
    if (stage.nonces.count != 0)
      return static_cast<uint8_t>(stage.nonces.first + nonce) | suffix << 8;
    const int odd = input_bytes % 8;
    if (odd == 0) return suffix;
    const In& part = stage.input[stage.input[2] ? 2 : stage.input[1] ? 1 : 0];
    return load_bytes(part[item] + part.width - odd, odd) | suffix << 8 * odd;
  }

  template <class Sponge>
  TKEM_DEVICE void squeeze(const Sponge& sponge, uint32_t item, int nonce, int at) const {
#pragma unroll 1
    for (int i = 0; i < 3 && stage.output[i]; ++i) {
      const int bytes = min(static_cast<int>(stage.output[i].width), output_bytes);
      sponge.squeeze(stage.output[i][item] + nonce * bytes, at, bytes);
      at += bytes / 8;
    }
  }
};

// Fills a row with SHAKE256(label || seed || place).
template <class Sponge>
TKEM_DEVICE void draw(Sponge sponge, const CoinSeed& seed, uint64_t place, uint8_t* row,
                      size_t width) {
  sponge.start_with(std::array{seed[0], seed[1], seed[2], seed[3], seed[4], seed[5], place});
  sponge.pad(static_cast<int>(seed.size()) + 1, keccak::kShake256.suffix);
  const auto bytes = static_cast<int>(width);
  for (int at = 0; 8 * at + bytes > 0; at -= kShake256Rate) {
    sponge.permute();
    sponge.squeeze(row, at, bytes);
  }
}

TKEM_DEVICE bool has_failed(const SpoilFailures& stage, uint32_t item) {
  return declassified(*stage.status[item]) != TKEM_ITEM_OK;  // The caller is told.
}

// For a warp.
TKEM_DEVICE void spoil(const SpoilFailures& stage, const CoinSeed& seed, uint64_t first,
                       uint32_t item) {
  draw(WarpSponge(kShake256Rate), seed, first + item, stage.randomised[item],
       stage.randomised.width);
  for (size_t i = lane_id(); i < stage.zeroed.width; i += kWarp) stage.zeroed[item][i] = 0;
}

}  // namespace tensorkem::cuda
