// Unlike sponges in one vector, each in the next lane that falls free. This is for a lone item,
// which has too few of any one kind to fill the lanes.
#pragma once

#include <span>

#include "primitives/keccak/cpu/sponges.hpp"
#include "primitives/keccak/stages.hpp"

namespace tensorkem::cpu::TKEM_ISA {

// The input and the output are whole words.
struct SpongeJob {
  int rate;
  std::array<std::span<const uint8_t>, 3> input;
  uint64_t last_word;  // The input's odd bytes, and the start of the padding.
  std::span<uint8_t> output;

  static SpongeJob of(const Hash& hash, size_t item, int nonce) {
    const auto row = [&](const In& rows) { return std::span(rows[item], rows.width); };
    const uint64_t suffix = hash.function.suffix;
    const size_t bytes = hash.output[0].width / std::max(hash.nonces.count, 1);
    return {hash.function.rate_words,
            {row(hash.input[0]), row(hash.input[1]), row(hash.input[2])},
            hash.nonces.count == 0 ? suffix : ((hash.nonces.first + nonce) & 0xFF) | suffix << 8,
            {hash.output[0][item] + nonce * bytes, bytes}};
  }

  [[nodiscard]] int words() const {
    return static_cast<int>((input[0].size() + input[1].size() + input[2].size()) / 8);
  }
};

// One lane of the states, and its job.
class SpongeLane {
 public:
  [[nodiscard]] SpongeJob* job() const { return job_; }

  void start(SpongeJob* job, U64* states, size_t lane) {
    job_ = job;
    words_ = reinterpret_cast<uint64_t*>(states) + lane;
    taken_ = 0;
    for (int w = 0; w < keccak::kWords && job != nullptr; ++w) word(w) = 0;
  }

  // Comes before each permutation.
  void absorb() {
    const int rate = job_->rate;
    int at = -taken_;
    if (at + job_->words() < 0) return;
    for (const auto& part : job_->input) {
      const auto size = static_cast<int>(part.size() / 8);
      for (int w = std::max(at, 0), end = std::min(at + size, rate); w < end; ++w) {
        word(w) ^= load<uint64_t>(part.data() + ptrdiff_t{8} * (w - at));
      }
      at += size;
    }
    taken_ += rate;
    if (at >= rate) return;
    word(at) ^= job_->last_word;
    word(rate - 1) ^= keccak::kLastPaddingBit;
  }

  // Comes after it, and shortens the job's output by what it writes.
  void squeeze() {
    if (taken_ <= job_->words()) return;
    const std::span output = job_->output;
    const int words = std::min(job_->rate, static_cast<int>(output.size() / 8));
    const uint64_t* const from = words_;  // A store of bytes could change the member.
#pragma GCC unroll 8
    for (ptrdiff_t w = 0; w < words; ++w) store(output.data() + 8 * w, from[w * kSponges]);
    job_->output = output.subspan(size_t{8} * words);
  }

  void permute_alone() {
    uint64_t state[keccak::kWords];
    for (int w = 0; w < keccak::kWords; ++w) state[w] = word(w);
    permute(state);
    for (int w = 0; w < keccak::kWords; ++w) word(w) = state[w];
  }

 private:
  [[nodiscard]] uint64_t& word(int w) const { return words_[w * kSponges]; }

  SpongeJob* job_ = nullptr;
  uint64_t* words_ = nullptr;
  int taken_ = 0;  // Words of the padded input.
};

// Starts the jobs in order, so the longest should stand first. `done(job)` is called when one has
// filled its output, and may give it another if that ended with a block.
template <class Done>
void run_in_lanes(std::span<SpongeJob> jobs, const Done& done) {
  U64 states[keccak::kWords] = {};
  std::array<SpongeLane, kSponges> lanes;
  for (size_t started = 0;;) {
    size_t busy = 0;
    SpongeLane* last_busy = nullptr;
    for (size_t i = 0; i < kSponges; ++i) {
      SpongeLane& lane = lanes[i];
      if (lane.job() == nullptr || lane.job()->output.empty()) {
        lane.start(started < jobs.size() ? &jobs[started++] : nullptr, states, i);
      }
      if (lane.job() == nullptr) continue;
      lane.absorb();
      last_busy = &lane;
      ++busy;
    }
    if (busy == 0) return;
    busy == 1 ? last_busy->permute_alone() : permute(states);
    for (SpongeLane& lane : lanes) {
      if (lane.job() == nullptr) continue;
      lane.squeeze();
      if (lane.job()->output.empty()) done(*lane.job());
    }
  }
}

}  // namespace tensorkem::cpu::TKEM_ISA
