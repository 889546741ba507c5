// Sliced sponges against the CPU's, at lengths around every boundary of blocks and of units.
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <random>

#include "primitives/keccak/gpu/steps.cuh"

namespace tensorkem {
namespace {

constexpr size_t kItems = 37;  // The second warp overlaps the first.

// Random rows with gaps between them.
struct Table {
  std::vector<uint8_t> bytes;
  size_t stride;

  explicit Table(size_t width) : stride(round_up(width, kRowAlignment) + kRowAlignment) {
    std::mt19937 random(width);
    std::generate_n(std::back_inserter(bytes), kItems * stride, random);
  }

  // Up to three views, of which the first two have these widths.
  template <class View>
  Parts<View> split(size_t width, size_t first = 0, size_t second = 0) {
    const View all{bytes.data(), width, stride};
    if (first == 0) return {all};
    return {all.first(first), all.slice(first, second), all.from(first + second)};
  }
};

void expect_agreement(keccak::Sponge function, size_t in, size_t out, Nonces nonces = {},
                      size_t first = 0, size_t second = 0) {
  Table input(in);
  Table expected(out);
  Table sliced = expected;
  const Batch batch{.count = kItems};
  Hash stage{function, input.split<In>(in, first, second), expected.split<Out>(out, second, first),
             nonces};
  execute<Target::kBaseline>(stage, batch);
  stage.output = sliced.split<Out>(out, second, first);
  ASSERT_TRUE(cuda::HashTask::of(stage).is_worth_slicing(batch)) << in << " to " << out;
  execute<Target::kCuda>(stage, batch);
  ASSERT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  EXPECT_TRUE(sliced.bytes == expected.bytes) << in << " to " << out;
}

TEST(SlicedHash, AgreesAtEveryBoundary) {
  for (const keccak::Sponge function : {keccak::kShake128, keccak::kShake256}) {
    const size_t rate = size_t{8} * function.rate_words;
    for (const size_t around : {size_t{384}, 3 * rate}) {
      for (size_t in = around - 5; in <= around + 1; ++in) expect_agreement(function, in, 32);
      for (size_t out = around - 4; out <= around + 4; out += 4) {
        expect_agreement(function, 32, out);
        expect_agreement(function, 17, out);
      }
    }
    expect_agreement(function, 32, 7 * size_t{128}, {.first = 3, .count = 7});
    expect_agreement(function, 32, 2 * size_t{192}, {.first = 0, .count = 2});
    expect_agreement(function, 1123, 700, {}, 32, 136);
  }
  expect_agreement(keccak::kSha3_256, 1184, 32);
}

}  // namespace
}  // namespace tensorkem
