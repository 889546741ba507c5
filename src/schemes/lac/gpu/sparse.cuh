// LAC's sparse polynomials, for one warp. Positions are secret: they are compared, never followed.
#pragma once

#include "primitives/products/gpu/hankel.cuh"
#include "schemes/lac/parameters.hpp"

namespace tensorkem::cuda {

// The shuffle of lac::SampleSparse.
template <int N, int Weight, int Draws>
struct alignas(16) Shuffle {
  static constexpr int kEach = (Draws + kWarp - 1) / kWarp;
  // A draw, and above it how far it has yet to move down.
  uint32_t slots[kEach * kWarp];

  // Leaves the accepted draws in the first slots. Each moves down by the number skipped before it,
  // one bit of that distance at a time; lowest bit first, no two ever meet.
  TKEM_DEVICE void accept(const uint16_t* draws) {
    uint32_t own[kEach];
    uint32_t fixed = 0;
#pragma unroll
    for (int e = 0; e < kEach; ++e) {
      const int i = e * kWarp + lane_id();
      const uint32_t draw = i < Draws ? draws[i] % N : 0;
      uint32_t before = 0;
#pragma unroll 4
      for (int lane = 0; lane < kWarp; ++lane) {
        before = lane == lane_id() ? fixed : before;
        fixed += (fixed - 1 - __shfl_sync(kAllLanes, draw, lane)) >> 31;
      }
      own[e] = draw | (i - before) * opaque((before - 1 - draw) >> 31) << 16;
    }
#pragma unroll 1
    for (int bit = 0; 1 << bit <= Draws - Weight; ++bit) {
      publish(own);
#pragma unroll
      for (int e = 0; e < kEach; ++e) {
        const int from = e * kWarp + lane_id() + (1 << bit);
        const uint32_t above = from < Draws ? slots[from] : 0;
        const uint32_t arrives = opaque(0U - (above >> (16 + bit) & 1));
        const uint32_t leaves = opaque(0U - (own[e] >> (16 + bit) & 1));
        own[e] = (above & arrives) | (own[e] & ~arrives & ~leaves);
      }
    }
    publish(own);
  }

  // Swap t fixes whatever then stands at the place it drew. Undoing the earlier swaps, last first,
  // leads that back to the place where it began, which is its value.
  TKEM_DEVICE void trace(uint16_t* positions) const {
    constexpr int kRows = Weight / kWarp;
    uint32_t places[kRows];
    unrolled<kRows>([&](auto done) {
      constexpr int kRow = kRows - 1 - done;
      places[kRow] = slots[kRow * kWarp + lane_id()] & 0xFFFF;
#pragma unroll 2
      for (int lane = kWarp - 1; lane >= 0; --lane) {
        const uint32_t near = kRow * kWarp + lane;
        const uint32_t far = slots[near] & 0xFFFF;
#pragma unroll
        for (int row = kRow; row < kRows; ++row) {
          const uint32_t moved = row > kRow || lane < lane_id() ? near : far;
          places[row] ^= (far ^ moved) & opaque(0U - (((places[row] ^ far) - 1) >> 31));
        }
      }
    });
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      positions[row * kWarp + lane_id()] = static_cast<uint16_t>(places[row]);
    }
  }

 private:
  TKEM_DEVICE void publish(const uint32_t (&own)[kEach]) {
    __syncwarp();
#pragma unroll
    for (int e = 0; e < kEach; ++e) slots[e * kWarp + lane_id()] = own[e];
    __syncwarp();
  }
};

// 1 in each byte that equals `value`, and 0 in the others. All are below 128.
TKEM_DEVICE uint32_t bytes_equal_to(uint32_t value, uint32_t bytes) {
  return (0x80808080 - (bytes ^ value * 0x01010101)) >> 7 & 0x01010101;
}

// Calls `take(place, coefficient)` for each of N places, dealt to the lanes two at a time. The
// places make tiles of 16 rows by 8 columns. A position's mark is the product of a unit vector for
// its row and one for its tile and column, so tensor cores can add up the marks.
template <int N, int Weight, class Take>
TKEM_DEVICE void write_out(const uint8_t* positions, const Take& take) {
  static_assert(Weight / 2 % hankel::kStep == 0);
  constexpr int kTiles = N / hankel::kTile;
  const int g = lane_id() / 4;
  int counts[kTiles][4] = {};
#pragma unroll 2
  for (int first = 0; first < Weight; first += hankel::kStep) {
    const uint4 own = reinterpret_cast<const uint4*>(positions)[first / 8 + lane_id() % 4];
    Octet rows{own.x, own.y, own.z, own.w};
    Octet columns;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      columns[i] = (rows[i] & in_both_halves(7)) | (rows[i] >> 4 & in_both_halves(8 * kTiles - 8));
      rows[i] = rows[i] >> 3 & in_both_halves(15);
    }
    const uint2 row = hankel::limb_of(rows, 0);
    const uint2 column = hankel::limb_of(columns, 0);
    const uint32_t sign = first < Weight / 2 ? 1 : 0xFF;
    const uint32_t marks[] = {sign * bytes_equal_to(g, row.x), sign * bytes_equal_to(g + 8, row.x),
                              sign * bytes_equal_to(g, row.y), sign * bytes_equal_to(g + 8, row.y)};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      mma_16x8x32<int8_t, uint8_t>(
          counts[tile], marks,
          {bytes_equal_to(8 * tile + g, column.x), bytes_equal_to(8 * tile + g, column.y)});
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kTiles; ++i)
    take(2 * (i / 2 * kWarp + lane_id()) + i % 2, counts[i / 4][i % 4]);
}

// From [0, 2^24).
TKEM_DEVICE uint32_t modulo_251(uint32_t value) {
  return value - lac::kQ * __umulhi(value, 0xFFFFFFFFU / lac::kQ + 1);
}

// Products on tensor cores. The diagonals, reversed, are the Hankel row, and give a product
// reversed.
template <int N, int Weight>
struct alignas(16) SparseProduct {
  static constexpr int kSteps = hankel::steps_for(N);
  static constexpr int kRowBytes = hankel::vector_row_bytes(kSteps);

  uint8_t result[N];
  uint8_t diagonals[2 * N + hankel::kTile + hankel::kStep];
  // A key that repeats a position may pass a signed byte, but each of its halves fits one.
  uint8_t halves[2][kRowBytes];

  TKEM_DEVICE void set_secret(const uint8_t* positions) {
    for (int i = lane_id(); i < kRowBytes - N; i += kWarp) {
      const int at = i < hankel::kMargin ? i : i + N;
      halves[0][at] = halves[1][at] = 0;
    }
    write_out<N, Weight>(positions, [this](int place, int value) {
      halves[0][hankel::kMargin + place] = static_cast<uint8_t>(value >> 1);
      halves[1][hankel::kMargin + place] = static_cast<uint8_t>(value - (value >> 1));
    });
  }

  // result = a * secret modulo q
  TKEM_DEVICE void multiply(const uint8_t* a) {
    constexpr int kTiles = hankel::tiles_for(N);
    __syncwarp();
#pragma unroll 4
    for (int i = lane_id(); i < N; i += kWarp) {
      diagonals[N - 1 - i] = a[i];
      diagonals[2 * N - 1 - i] = static_cast<uint8_t>(lac::kQ - a[i]);
    }
    __syncwarp();
    int sums[1][kTiles][4] = {};
#pragma unroll 1
    for (const uint8_t* half : halves) {
      hankel::accumulate<kSteps>(
          sums, [this](int) { return diagonals; }, half);
    }
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) {
      const int x = hankel::output_at(i / 4, i % 2) + i % 4 / 2;
      result[N - 1 - x] =
          static_cast<uint8_t>(modulo_251(sums[0][i / 4][i % 4] + lac::kQ * Weight));
    }
    __syncwarp();
  }

  // Replaces each coefficient by `change(place, coefficient, error modulo q)`.
  template <class Change>
  TKEM_DEVICE void add_error(const uint8_t* positions, const Change& change) {
    write_out<N, Weight>(positions, [&](int place, int error) {
      result[place] =
          static_cast<uint8_t>(change(place, result[place], modulo_251(error + lac::kQ)));
    });
  }

  TKEM_DEVICE void add_error(const uint8_t* positions) {
    add_error(positions, [](int, uint32_t value, uint32_t e) { return modulo_251(value + e); });
  }
};

}  // namespace tensorkem::cuda
