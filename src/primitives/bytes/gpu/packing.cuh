// Polynomials as streams of fields, least significant bit first, read and written by a warp.
#pragma once

#include "backend/cuda/launch.cuh"
#include "primitives/bytes/order.hpp"
#include "primitives/bytes/stages.hpp"

namespace tensorkem::cuda {

TKEM_INLINE constexpr uint32_t low_bits(int count) { return count >= 32 ? ~0U : (1U << count) - 1; }
TKEM_INLINE constexpr uint32_t in_both_halves(uint32_t value) { return value * 0x10001U; }

// The low halves of two words, as one.
TKEM_DEVICE uint32_t join_halves(uint32_t low, uint32_t high) {
  return __byte_perm(low, high, 0x5410);
}

// The `group`-th run of `Bits` bits of a stream that starts on a word, in the low bits of the
// result; the other bits are arbitrary. It reads only words that hold some of them.
template <int Bits>
TKEM_DEVICE std::array<uint32_t, (Bits + 31) / 32> load_bits(const uint8_t* stream, int group) {
  constexpr int kWords = (Bits + 31) / 32;
  constexpr int kLargestShift = 32 - std::min(Bits & -Bits, 32);
  const uint32_t start = static_cast<uint32_t>(group) * Bits;
  const uint32_t* words = reinterpret_cast<const uint32_t*>(stream) + start / 32;
  uint32_t loaded[kWords + 1] = {};
#pragma unroll
  for (int i = 0; i < kWords; ++i) loaded[i] = words[i];
  if (kLargestShift + Bits > 32 * kWords && start % 32 + Bits > 32 * kWords) {
    loaded[kWords] = words[kWords];
  }
  std::array<uint32_t, kWords> bits;
#pragma unroll
  for (int i = 0; i < kWords; ++i) bits[i] = __funnelshift_r(loaded[i], loaded[i + 1], start);
  return bits;
}

// The 32 bits from a constant position on, as far as there are any.
template <size_t Words>
TKEM_DEVICE uint32_t bits_from(const std::array<uint32_t, Words>& bits, int position) {
  const size_t word = position / 32;
  return __funnelshift_r(bits[word], word + 1 < Words ? bits[word + 1] : 0, position);
}

// The `group`-th run of `Count` fields of `Bits` bits, two to a word.
template <int Bits, int Count>
TKEM_DEVICE std::array<uint32_t, Count / 2> load_fields(const uint8_t* stream, int group) {
  const auto bits = load_bits<Bits * Count>(stream, group);
  std::array<uint32_t, Count / 2> pairs;
#pragma unroll
  for (int i = 0; i < Count / 2; ++i) {
    const uint32_t both = bits_from(bits, 2 * Bits * i);
    pairs[i] = join_halves(both, both >> Bits) & in_both_halves(low_bits(Bits));
  }
  return pairs;
}

// Eight 16-bit values, two to a word.
using Octet = std::array<uint32_t, 4>;

// Writes four pairs of fields, which make `Bits` bytes, to shared memory. A pair has no other bits.
template <int Bits>
TKEM_DEVICE void store_pairs(uint8_t* stream, int group, const std::array<uint32_t, 4>& pairs) {
  uint32_t words[5] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int shift = 2 * Bits * i % 32;
    words[2 * Bits * i / 32] += pairs[i] << shift;
    if (shift + 2 * Bits > 32) words[2 * Bits * i / 32 + 1] = pairs[i] >> (32 - shift);
  }
  using Unit = std::conditional_t<Bits % 4 == 0, uint32_t,
                                  std::conditional_t<Bits % 2 == 0, uint16_t, uint8_t>>;
#pragma unroll
  for (int byte = 0; byte < Bits; byte += sizeof(Unit)) {
    *reinterpret_cast<Unit*>(stream + group * Bits + byte) =
        static_cast<Unit>(words[byte / 4] >> 8 * (byte % 4));
  }
}

// The same for the low `Bits` bits of each value.
template <int Bits>
TKEM_DEVICE void store_octet(uint8_t* stream, int group, Octet values) {
  constexpr uint32_t kField = low_bits(Bits);
#pragma unroll
  for (uint32_t& pair : values) pair = (pair & kField) | (pair >> (16 - Bits) & kField << Bits);
  store_pairs<Bits>(stream, group, values);
}

// Takes an item's output from shared memory, piece by piece, and stores it or compares it with what
// is expected. All lanes of a warp call together.
class Writer {
 public:
  TKEM_DEVICE explicit Writer(uint8_t* row) : row_(row), comparing_(false) {}
  TKEM_DEVICE Writer(const CiphertextSink& sink, uint32_t item)
      : row_(sink.bytes ? sink.bytes[item] : const_cast<uint8_t*>(sink.expected[item])),
        comparing_(!sink.bytes) {}

  // Appends what the lanes have just written to `staged`, which they may then reuse. Every piece
  // is a whole number of units.
  template <int Bytes, class Unit = uint4>
  TKEM_DEVICE void append(const uint8_t* staged) {
    static_assert(Bytes % sizeof(Unit) == 0);
    constexpr int kUnits = Bytes / sizeof(Unit);
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kUnits; first += kWarp) {
      const int i = first + lane_id();
      if (i >= kUnits) break;
      const Unit made = reinterpret_cast<const Unit*>(staged)[i];
      Unit& target = reinterpret_cast<Unit*>(row_)[i];
      if (comparing_) {
        difference_ |= differing_bits(made, target);
      } else {
        target = made;
      }
    }
    row_ += Bytes;
    __syncwarp();
  }

  // Starts to fetch what the next piece is compared with.
  template <int Bytes>
  TKEM_DEVICE void look_ahead() const {
    prefetch_if(comparing_ && lane_id() < 4, row_, (Bytes - 1) / 3 * lane_id());
  }

  // Goes on at another place in the row.
  TKEM_DEVICE void move_by(int bytes) { row_ += bytes; }

  TKEM_DEVICE void finish(const CiphertextSink& sink, uint32_t item) const {
    if (!comparing_) return;
    const uint32_t differs = nonzero_mask(or_across_warp(difference_));
    if (lane_id() == 0) *sink.differs[item] = static_cast<uint8_t>(differs);
  }

 private:
  TKEM_DEVICE static uint32_t differing_bits(uint32_t a, uint32_t b) { return a ^ b; }
  TKEM_DEVICE static uint32_t differing_bits(uint2 a, uint2 b) { return (a.x ^ b.x) | (a.y ^ b.y); }
  TKEM_DEVICE static uint32_t differing_bits(uint4 a, uint4 b) {
    return (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w);
  }

  uint8_t* row_;
  bool comparing_;
  uint32_t difference_ = 0;
};

// Fails a warp's item if any lane has a bit set. Only that outcome becomes public.
TKEM_DEVICE void fail_if(uint32_t faults, const Out& status, uint32_t item, tkem_item_status why) {
  const uint32_t failed = nonzero_mask(or_across_warp(faults));
  if (lane_id() != 0) return;
  const uint8_t before = *status[item];  // An earlier failure stands.
  *status[item] = static_cast<uint8_t>(before | (failed & ~nonzero_mask(before) & why));
}

// Zeroes a warp's shared memory, which the next kernel could otherwise read.
TKEM_DEVICE void wipe_shared(void* memory, size_t bytes) {
  __syncwarp();
  for (uint32_t at = 16 * lane_id(); at < bytes; at += 16 * kWarp)
    zero_16_bytes(shared_address(memory) + at);
}

template <class Workspace>
TKEM_DEVICE void wipe_shared(Workspace& workspace) {
  static_assert(alignof(Workspace) % 16 == 0);
  wipe_shared(&workspace, sizeof workspace);
}

// Zeroes a row of scratch that all lanes have finished reading.
template <size_t Bytes>
TKEM_DEVICE void wipe_spent(const uint8_t* row) {
  static_assert(Bytes % sizeof(uint4) == 0);
  auto* const own = reinterpret_cast<uint4*>(const_cast<uint8_t*>(row)) + lane_id();
#pragma unroll
  for (size_t first = 0; first < Bytes / sizeof(uint4); first += kWarp) {
    if (first + lane_id() < Bytes / sizeof(uint4)) own[first] = {};
  }
}

inline constexpr uint32_t kPrefetchedAtOnce = 128 * kWarp;

// Starts to fetch rows that the warp will need soon: a line for each lane, from `first` on,
template <class... Views>
TKEM_DEVICE void prefetch_lines(uint32_t item, uint32_t first, const Views&... views) {
  const uint32_t at = first + kPrefetchedAtOnce / kWarp * lane_id();
  // A prefetch always asks the second-level cache, where those of a shared row would queue up.
  (prefetch_if(views.stride != 0 && at < static_cast<uint32_t>(views.width), views[item], at), ...);
}

// or a whole row of any width.
TKEM_DEVICE void prefetch_row(const In& rows, uint32_t item) {
#pragma unroll 1
  for (uint32_t at = 0; at < static_cast<uint32_t>(rows.width); at += kPrefetchedAtOnce) {
    prefetch_lines(item, at, rows);
  }
}

}  // namespace tensorkem::cuda
