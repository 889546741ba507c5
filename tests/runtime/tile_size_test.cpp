#include "runtime/tile_size.hpp"

#include <gtest/gtest.h>

namespace tensorkem {
namespace {

TEST(TileSize, ABatchThatFitsIsOneTile) { EXPECT_EQ(tile_size(20'000, 20'000, 132), 20'000); }

TEST(TileSize, TilesSmallerThanAWaveAreEven) {
  EXPECT_EQ(tile_size(10'001, 5000, 132), 3334);
  EXPECT_EQ(tile_size(10'001, 5000, 0), 3334);
}

// Three equal tiles would take nine waves.
TEST(TileSize, LargeTilesAreWholeWaves) { EXPECT_EQ(tile_size(131'072, 64'000, 132), 3 * 16'896); }

TEST(TileSize, ATileFitsAndWastesNoWave) {
  constexpr size_t kWave = 256;
  for (size_t fit = kWave; fit < 2000; fit += 37) {
    for (size_t count = 1; count < 9000; count += 61) {
      const size_t size = tile_size(count, fit, 2);
      ASSERT_LE(size, fit);
      ASSERT_EQ(count / size * divide_up(size, kWave) + divide_up(count % size, kWave),
                divide_up(count, kWave));
    }
  }
}

}  // namespace
}  // namespace tensorkem
