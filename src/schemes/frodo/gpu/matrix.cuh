// FrodoKEM's matrix A, made by a warp in tiles that go straight into a tensor-core product. Each
// lane makes one row. The seed is public, and so is everything that a generator does.
#pragma once

#include "core/declassify.hpp"
#include "primitives/aes/gpu/table.cuh"
#include "primitives/keccak/gpu/sliced.cuh"
#include "primitives/products/gpu/fixed.cuh"
#include "schemes/frodo/parameters.hpp"

namespace tensorkem::cuda::lwe {

using Seed = std::array<uint32_t, frodo::kSeedABytes / 4>;

// Two adjacent entries of each of the rows 8t to 8t + 7, for lane 4g + t. The bytes are sorted: the
// low ones of the first entry, its high ones, and then those of the second.
using TwoColumns = std::array<uint2, 4>;

// 32 rows of A in shared memory. Entries beyond those of the generator, or of A, are arbitrary.
template <int Columns>
struct RowTile {
  static constexpr int kColumns = Columns;
  static constexpr int kPadded = round_up(Columns, 32);
  uint64_t rows[kWarp][kPadded / 4 + 1];  // An odd stride spreads the rows over the banks.

  // Of the 32, the one that this lane makes.
  TKEM_DEVICE static int own_row() { return lane_id(); }

  template <class Rows>
  TKEM_DEVICE void take_next(Rows& generator) {
    generator.next(rows[lane_id()]);
  }

  // Eight adjacent entries of a row, from a multiple of four on.
  [[nodiscard]] TKEM_DEVICE Octet along(int row, int column) const {
    const uint64_t* words = rows[row] + column / 4;
    return {low_word(words[0]), high_word(words[0]), low_word(words[1]), high_word(words[1])};
  }

  [[nodiscard]] TKEM_DEVICE TwoColumns down(int column) const {
    const auto four_from = [&](int row) {
      const auto pair = [&](int i) {
        return reinterpret_cast<const uint32_t*>(rows[row + i])[column / 2];
      };
      return hankel::transpose_bytes(pair(0), pair(1), pair(2), pair(3));
    };
    const Octet early = four_from(8 * (lane_id() % 4));
    const Octet late = four_from(8 * (lane_id() % 4) + 4);
    return {{{early[0], late[0]}, {early[1], late[1]}, {early[2], late[2]}, {early[3], late[3]}}};
  }
};

// The same by columns, which is how sliced sponges give their bytes most cheaply.
template <int Columns>
struct ColumnTile {
  static constexpr int kColumns = Columns;
  // By a byte's place in a pair of entries, the pair, and t. An odd stride spreads the banks.
  uint2 bytes[4][round_up(Columns, 16) / 2 + 1][4];

  // The state in bit 8y + 2t + h makes row 8t + 4h + y.
  TKEM_DEVICE static int own_row() {
    const int bit = bit_of_lane(lane_id());
    return 4 * (bit % 8) + bit / 8;
  }

  template <class Rows>
  TKEM_DEVICE void take_next(Rows& generator) {
    const int g = lane_id() / 4;
    generator.next_bytes(
        [&](int word, uint2 eight) { bytes[g % 4][2 * word + g / 4][lane_id() % 4] = eight; });
  }

  [[nodiscard]] TKEM_DEVICE TwoColumns down(int column) const {
    const auto at = [&](int place) { return bytes[place][column / 2][lane_id() % 4]; };
    return {at(0), at(1), at(2), at(3)};
  }
};

// A generator is told a row, and then writes that row's next `kColumns` entries on each call. All
// lanes call together.
class ShakeRows {
  static constexpr int kRate = keccak::kShake128.rate_words;

 public:
  static constexpr int kColumns = 4 * kRate;
  using LeftTile = ColumnTile<kColumns>;  // For a product from the left.
  struct Shared {
    TKEM_DEVICE void fill() {}
  };

  TKEM_DEVICE ShakeRows(const Shared& /*unused*/, const Seed& seed) : seed_(seed) {}

  TKEM_DEVICE void start(uint32_t row) {
    const uint64_t low = join_words(seed_[0], seed_[1]);
    const uint64_t high = join_words(seed_[2], seed_[3]);
    states_ = {};
    states_.add_own(std::array{uint64_t{row}});
    states_.add_to_all(0, low << 16);
    states_.add_to_all(1, low >> 48 | high << 16);
    states_.add_to_all(2, high >> 48 | uint64_t{keccak::kShake128.suffix} << 16);
    states_.add_to_all(kRate - 1, keccak::kLastPaddingBit);
  }

  TKEM_DEVICE void next(uint64_t* entries) {
    states_.permute();
#pragma unroll
    for (int w = 0; w < kRate; w += 3) {
      const auto words = states_.own<3>(w);
#pragma unroll
      for (int i = 0; i < 3; ++i) entries[w + i] = join_words(words[i].x, words[i].y);
    }
  }

  template <class Put>
  TKEM_DEVICE void next_bytes(const Put& put) {
    states_.permute();
    const auto words = states_.bytes<kRate>();
#pragma unroll
    for (int w = 0; w < kRate; ++w) put(w, words[w]);
  }

 private:
  Seed seed_;
  SlicedStates states_;
};

class AesRows {
 public:
  static constexpr int kColumns = 32;
  using LeftTile = RowTile<kColumns>;
  using Shared = AesTable;

  TKEM_DEVICE AesRows(const AesTable& table, const Seed& seed) : cipher_(table, as_key(seed)) {}

  TKEM_DEVICE void start(uint32_t row) { counter_ = row; }

  TKEM_DEVICE void next(uint64_t* entries) {
#pragma unroll 2
    for (int w = 0; w < kColumns / 4; w += 2, counter_ += 8 << 16) {
      const auto block = cipher_.encrypt({counter_, 0, 0, 0});
      entries[w] = join_words(block[0], block[1]);
      entries[w + 1] = join_words(block[2], block[3]);
    }
  }

 private:
  TKEM_DEVICE static const uint32_t* as_key(const Seed& seed) {
    declassify(seed.data(), sizeof seed);  // It is part of the public key.
    return seed.data();
  }

  PublicAes<4> cipher_;
  uint32_t counter_ = 0;  // The row, and above it the column.
};

// Calls `use(first_row, first_column)` for each tile of an item's matrix.
template <class Rows, class Tile, class Use>
TKEM_DEVICE void for_each_tile(Rows& rows, Tile& tile, int n, const Use& use) {
#pragma unroll 1
  for (int row = 0; row < n; row += kWarp) {
    rows.start(row + Tile::own_row());
#pragma unroll 1
    for (int column = 0; column < n; column += Rows::kColumns) {
      tile.take_next(rows);
      __syncwarp();
      use(row, column);
      __syncwarp();
    }
  }
}

// Entries `first` to `first + 7` of a row of small numbers, as signed bytes, with zeros from `end`
// on. Both are even.
TKEM_DEVICE uint2 small_entries(const uint16_t* row, int first, int end) {
  Octet words;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    words[i] = first + 2 * i < end ? reinterpret_cast<const uint32_t*>(row + first)[i] : 0;
  }
  return hankel::limb_of(words, 0);
}

// sums (rows x n) += small (rows x n) * A, for one tile. The instruction's rows are A's columns.
template <class Tile>
TKEM_DEVICE void add_left_product(uint16_t* sums, const uint16_t* small, int rows, int n,
                                  const Tile& tile, int first_row, int first_column) {
  constexpr int kBands = (Tile::kColumns + 15) / 16;
  const int g = lane_id() / 4;
  const int t = lane_id() % 4;
  const int end = min(Tile::kColumns, n - first_column);
#pragma unroll 1
  for (int base = 0; base < rows; base += 8) {
    const uint2 b =
        small_entries(small + (base + g) * n, first_row + 8 * t, base + g < rows ? n : 0);
    auto* const pairs = reinterpret_cast<uint32_t*>(sums + (base + 2 * t) * n + first_column) + g;
    const auto wanted = [&](int band, int e) {
      return 16 * band + 2 * g < end && base + 2 * t + e < rows;
    };
    // The next eight rows, which with many rows have left the caches: three lines of each one's
    // sums, and one of its small entries.
    const int ahead = (base + 8 + g) * n;
    prefetch_if(base + 8 + g < rows, reinterpret_cast<const uint8_t*>(t == 3 ? small : sums),
                2 * (ahead + (t == 3 ? first_row : first_column + t * (end - 1) / 2)));
    uint32_t before[kBands][2];
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      before[i / 2][i % 2] = wanted(i / 2, i % 2) ? pairs[8 * (i / 2) + i % 2 * n / 2] : 0;
    }
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const TwoColumns a = tile.down(16 * band + 2 * g);
      int low[4] = {};
      int high[4] = {};
      mma_16x8x32<uint8_t, int8_t>(low, {a[0].x, a[2].x, a[0].y, a[2].y}, {b.x, b.y});
      mma_16x8x32<uint8_t, int8_t>(high, {a[1].x, a[3].x, a[1].y, a[3].y}, {b.x, b.y});
#pragma unroll
      for (int e = 0; e < 2; ++e) {
        const uint32_t both = join_halves(low[e] + 256 * high[e], low[2 + e] + 256 * high[2 + e]);
        if (wanted(band, e)) pairs[8 * band + e * n / 2] = __vadd2(before[band][e], both);
      }
    }
  }
}

// sums (n x columns) += A * the transpose of small (columns x n), for one tile.
template <int Columns>
TKEM_DEVICE void add_right_product(uint16_t* sums, const uint16_t* small, int columns, int n,
                                   const RowTile<Columns>& tile, int first_row, int first_column) {
  const int g = lane_id() / 4;
  const int t = lane_id() % 4;
  const int end = min(first_column + Columns, n);
#pragma unroll 1
  for (int base = 0; base < columns; base += 8) {
    int products[2][2][4] = {};  // By band of 16 rows, and by limb.
#pragma unroll
    for (int k = 0; k < Columns; k += 32) {
      const uint2 b = small_entries(small + (base + g) * n, first_column + k + 8 * t,
                                    base + g < columns ? end : 0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint2 upper = hankel::limb_of(tile.along(16 * (i / 2) + g, k + 8 * t), i % 2);
        const uint2 lower = hankel::limb_of(tile.along(16 * (i / 2) + g + 8, k + 8 * t), i % 2);
        mma_16x8x32<uint8_t, int8_t>(products[i / 2][i % 2], {upper.x, lower.x, upper.y, lower.y},
                                     {b.x, b.y});
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int row = first_row + 8 * (i / 2) + g;
      const int column = base + 2 * t + i % 2;
      const int product = products[i / 4][0][i % 4] + 256 * products[i / 4][1][i % 4];
      if (row < n && column < columns)
        sums[row * columns + column] += static_cast<uint16_t>(product);
    }
  }
}

}  // namespace tensorkem::cuda::lwe
