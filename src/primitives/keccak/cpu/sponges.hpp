// Keccak sponges side by side, one in each 64-bit lane (FIPS 202).
#pragma once

#include "backend/cpu/simd.hpp"
#include "primitives/keccak/parameters.hpp"

namespace tensorkem::cpu::TKEM_ISA {

inline constexpr size_t kSponges = kVectorBytes / 8;

// Keccak-f[1600], on one state or on one in each lane.
void permute(uint64_t* state);
void permute(U64* state);

// Exchanges rows and lanes, of the vectors `Distance` apart and then of those further apart.
template <size_t Distance = 1>
TKEM_INLINE void transpose(U64 (&rows)[kSponges]) {
  if constexpr (Distance < kSponges) {
    TKEM_UNROLL
    for (size_t i = 0; i < kSponges; ++i) {
      if ((i & Distance) == 0) zip<Distance, 2 * Distance>(rows[i], rows[i + Distance]);
    }
    transpose<2 * Distance>(rows);
  }
}

// Word is U64, or uint64_t for a lone sponge. All lanes take and give equally many bytes.
template <class Word>
class Sponges {
 public:
  static constexpr size_t kCount = sizeof(Word) / 8;

  explicit Sponges(keccak::Sponge function) : rate_(function.rate_words), suffix_(function.suffix) {
    TKEM_UNROLL
    for (Word& word : state_) word = Word{};
  }

  // The word that has `lane(i)` in lane i.
  template <class Lane>
  TKEM_INLINE static Word gather(Lane lane) {
    return [&]<size_t... I>(std::index_sequence<I...>) __attribute__((always_inline)) {
      return Word{static_cast<uint64_t>(lane(I))...};
    }
    (std::make_index_sequence<kCount>{});
  }

  void absorb(Word word) {
    state_[position_] ^= word;
    if (++position_ == rate_) next_block();
  }

  // Absorbs `words` whole words from `row(lane)` for each lane.
  template <class Row>
  void absorb(Row row, size_t words) {
    const auto rows = rows_of<const uint8_t>(row);
    for (size_t word = 0; word < words;) {
      if constexpr (kCount > 1) {
        if (word + kCount <= words && position_ + kCount < rate_) {
          U64 square[kCount];
          TKEM_UNROLL
          for (size_t i = 0; i < kCount; ++i) square[i] = load<U64>(rows[i] + 8 * word);
          transpose(square);
          TKEM_UNROLL
          for (size_t i = 0; i < kCount; ++i) state_[position_ + i] ^= square[i];
          position_ += kCount;
          word += kCount;
          continue;
        }
      } else {
        const size_t at = position_;
        const size_t run = std::min(words - word, rate_ - at) - 1;
        for (size_t i = 0; i < run; ++i) state_[at + i] ^= load<uint64_t>(rows[0] + 8 * (word + i));
        position_ += run;
        word += run;
      }
      absorb(gather([&](size_t lane) { return load<uint64_t>(rows[lane] + 8 * word); }));
      ++word;
    }
  }

  // Ends the input with the fewer than eight `bytes` in `tail`.
  void finish(Word tail = Word{}, size_t bytes = 0) {
    state_[position_] ^= tail ^ (uint64_t{suffix_} << (8 * bytes));
    state_[rate_ - 1] ^= keccak::kLastPaddingBit;
    position_ = rate_;
  }

  // Writes the next `bytes` to `row(lane)` for each lane. Only the last call may end inside a word.
  template <class Row>
  void squeeze(Row row, size_t bytes) {
    const auto rows = rows_of<uint8_t>(row);
    for (size_t done = 0; done < bytes;) {
      if (position_ == rate_) next_block();
      if constexpr (kCount > 1) {
        if (done + sizeof(Word) <= bytes && position_ + kCount <= rate_) {
          U64 square[kCount];
          TKEM_UNROLL
          for (size_t i = 0; i < kCount; ++i) square[i] = state_[position_ + i];
          transpose(square);
          TKEM_UNROLL
          for (size_t i = 0; i < kCount; ++i) store(rows[i] + done, square[i]);
          position_ += kCount;
          done += sizeof(Word);
          continue;
        }
      } else if (const size_t whole = 8 * (rate_ - position_); done + whole <= bytes) {
        std::memcpy(rows[0] + done, state_ + position_, whole);
        position_ = rate_;
        done += whole;
        continue;
      }
      const auto* word = reinterpret_cast<const uint8_t*>(&state_[position_++]);
      if (done + 8 <= bytes) {
        TKEM_UNROLL
        for (size_t i = 0; i < kCount; ++i) std::memcpy(rows[i] + done, word + 8 * i, 8);
      } else {
        for (size_t i = 0; i < kCount; ++i) std::memcpy(rows[i] + done, word + 8 * i, bytes - done);
      }
      done += 8;
    }
  }

 private:
  template <class Byte, class Row>
  TKEM_INLINE static std::array<Byte*, kCount> rows_of(Row row) {
    std::array<Byte*, kCount> rows;
    TKEM_UNROLL
    for (size_t lane = 0; lane < kCount; ++lane) rows[lane] = row(lane);
    return rows;
  }

  void next_block() {
    permute(state_);
    position_ = 0;
  }

  Word state_[keccak::kWords];
  size_t position_ = 0;
  size_t rate_;
  uint8_t suffix_;
};

// Calls `body(sponges, job)` with fresh sponges until jobs `first` to `end - 1` are done. Lane i
// has job `job(i)`; spare lanes repeat the last one, and so write the same bytes to the same place.
template <class Body>
TKEM_INLINE void for_sponges(keccak::Sponge function, size_t first, size_t end, Body body) {
  for (; first + 1 < end; first += kSponges) {
    Sponges<U64> sponges(function);
    body(sponges, [=](size_t lane) { return std::min(first + lane, end - 1); });
  }
  if (first < end) {
    Sponges<uint64_t> sponge(function);
    body(sponge, [=](size_t /*lane*/) { return first; });
  }
}

}  // namespace tensorkem::cpu::TKEM_ISA
