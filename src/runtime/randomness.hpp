// A call's fresh randomness: one seed from the operating system, expanded where the work is done.
#pragma once

#include <algorithm>
#include <string_view>

#include "backend/stages/hash.hpp"
#include "backend/tile.hpp"
#include "core/secret.hpp"

namespace tensorkem {

class Randomness {
 public:
  // `purpose` is "keygen", "encaps" or another word of six letters.
  explicit Randomness(std::string_view purpose) {
    label(coins_, purpose);
    label(rejection_, "reject");
  }
  Randomness(const Randomness&) = delete;
  Randomness& operator=(const Randomness&) = delete;
  ~Randomness() {
    wipe(&coins_, sizeof coins_);
    wipe(&rejection_, sizeof rejection_);
  }

  // Needed even if the caller gives coins: a failed item's secret must be unpredictable.
  void draw_seed() {
    os_random(&coins_[kLabelWords], sizeof coins_ - kLabelBytes);
    std::copy(coins_.begin() + kLabelWords, coins_.end(), rejection_.begin() + kLabelWords);
  }

  // The `given` coins, or fresh ones if those are absent.
  In coins(Tile& tile, In given, size_t width) const {
    if (given || width == 0) return given;
    const Out drawn = tile.scratch(width);
    tile.run(DrawCoins{&coins_, drawn});
    return drawn;
  }

  // Ends a recipe whose items can fail.
  void spoil_failures(Tile& tile, Out randomised, Out zeroed) const {
    tile.run(SpoilFailures{&rejection_, tile.status(), randomised, zeroed});
  }

 private:
  static constexpr size_t kLabelBytes = 16;
  static constexpr size_t kLabelWords = kLabelBytes / sizeof(uint64_t);

  static void label(CoinSeed& seed, std::string_view purpose) {
    constexpr std::string_view kPrefix = "tensorkem ";
    expect(kPrefix.size() + purpose.size() == kLabelBytes, "a label of 16 bytes");
    auto* const text = reinterpret_cast<char*>(seed.data());
    purpose.copy(text + kPrefix.copy(text, kPrefix.size()), purpose.size());
  }

  CoinSeed coins_{};
  CoinSeed rejection_{};
};

}  // namespace tensorkem
