#include "primitives/bytes/gpu/packing.cuh"
#include "primitives/sha2/gpu/constants.cuh"
#include "primitives/sha2/stages.hpp"

namespace tensorkem {
namespace cuda {

// The rows of an item's parts, as one run of words.
template <class Word>
class JoinedWords {
 public:
  template <class View>
  TKEM_DEVICE JoinedWords(const Parts<View>& parts, uint32_t item) {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      rows_[i] = reinterpret_cast<Word*>(parts[i][item]);
      starts_[i + 1] = starts_[i] + static_cast<uint32_t>(parts[i].width / 4);
    }
  }

  [[nodiscard]] TKEM_DEVICE uint32_t size() const { return starts_[3]; }
  TKEM_DEVICE Word& operator[](uint32_t i) const {
    if (i < starts_[1]) return rows_[0][i];
    return i < starts_[2] ? rows_[1][i - starts_[1]] : rows_[2][i - starts_[2]];
  }

 private:
  Word* rows_[3];
  uint32_t starts_[4] = {};
};

// A thread for each item.
template <class Unit>
struct Sha2Kernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  Sha2 stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    using Sha = sha2::Function<Unit>;
    constexpr int kWords = sizeof(Unit) / 4;
    const uint32_t item = thread_in_grid();
    if (item >= count) return;
    const JoinedWords<const uint32_t> input(stage.input, item);
    const auto end = static_cast<uint32_t>(Sha::blocks(4 * input.size())) * 16 * kWords;
    const auto padded = [&](uint32_t i) -> Unit {
      if (i < input.size()) return reversed(input[i]);
      return i == input.size() ? 0x80000000U : i + 1 == end ? 32 * input.size() : 0;
    };
    Unit state[8];
    Sha::start(state);
#pragma unroll 1
    for (uint32_t first = 0; first < end; first += 16 * kWords) {
      Unit block[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        block[i] = padded(first + kWords * i);
        if constexpr (kWords == 2) block[i] = block[i] << 32 | padded(first + 2 * i + 1);
      }
      Sha::compress(state, block, kSha2Constants.data());
    }
    const JoinedWords<uint32_t> output(stage.output, item);
#pragma unroll
    for (uint32_t i = 0; i < 8 * kWords; ++i) {
      const auto word = static_cast<uint32_t>(state[i / kWords] >> 32 * (kWords - 1 - i % kWords));
      if (i < output.size()) output[i] = reversed(word);
    }
  }
};

}  // namespace cuda

using namespace cuda;

template <>
void execute<Target::kCuda>(const Sha2& stage, const Batch& batch) {
  for (size_t i = 0; i < stage.input.size(); ++i) {
    expect((stage.input[i].width | stage.output[i].width) % 4 == 0, "whole 32-bit words");
  }
  if (stage.bits == 256) {
    launch(Sha2Kernel<uint32_t>{stage, count_of(batch)}, batch.count, batch);
  } else {
    launch(Sha2Kernel<uint64_t>{stage, count_of(batch)}, batch.count, batch);
  }
}

}  // namespace tensorkem
