// Between 16-bit lanes and fields of 1 to 16 bits, packed least significant bit first.
// Eight fields of D bits fill D bytes, so each block of a vector is packed on its own.
#pragma once

#include "backend/cpu/simd.hpp"
#include "primitives/bytes/stages.hpp"

namespace tensorkem::cpu::TKEM_ISA {

// What one vector of D-bit fields packs into.
template <int D>
inline constexpr size_t kPackedBytes = D* kBlocks;

template <int D>
inline constexpr size_t kTouchedBytes = kBlocksAreExact ? kPackedBytes<D> : kVectorBytes;

// The fields that start at `from`, where a whole vector's bytes may be read.
template <int D>
requires(!kShufflesBytes) TKEM_INLINE U16 read_fields(const uint8_t* from) {
  const U64 fours = {load<uint64_t>(from), load<uint64_t>(from + D / 2) >> (D % 2 * 4)};
  const U32 pairs = as<U32>((fours & 0xFFFFFFFFU) | fours >> (2 * D) << 32);
  return lower_halves(pairs, pairs >> D) & splat((1 << D) - 1);
}

template <int D>
requires kShufflesBytes TKEM_INLINE U16 read_fields(const uint8_t* from) {
  // A field is cut from the bytes that end with its last one, and first moved to the lane's top.
  constexpr auto kEnd = [](size_t lane) { return divide_up(D * (lane % 8 + 1), 8); };
  constexpr auto kSlack = [](size_t lane) { return (8 - D * (lane % 8 + 1) % 8) % 8; };
  using End = decltype(kEnd);
  using Slack = decltype(kSlack);
  const U8 blocks = load_blocks<D>(from);
  const U16 lift = generate<U16>([](size_t lane) { return 1 << Slack{}(lane); });
  const U8 last_two = generate<U8>(
      [](size_t i) { return End{}(i / 2) + i % 2 < 2 ? kZeroByte : End{}(i / 2) + i % 2 - 2; });
  U16 top = as<U16>(shuffle_blocks(blocks, last_two)) * lift;
  if constexpr (kBlocks == 4) {  // There one shuffle crosses the blocks too.
    const U8 run = load_first(from, kPackedBytes<D>);
    top = lift * as<U16>(shuffle(run, run, [](size_t i) {
            return (i / kBlockBytes * D + End{}(i / 2) + i % 2 - 2) % kVectorBytes;
          }));
  }
  if constexpr (D == 11 || (D > 12 && D < 16)) {  // Some fields touch three bytes.
    const U8 third_last = generate<U8>(
        [](size_t i) { return i % 2 == 0 || End{}(i / 2) < 3 ? kZeroByte : End{}(i / 2) - 3; });
    top |= multiply_high(as<U16>(shuffle_blocks(blocks, third_last)), lift);
  }
  return top >> (16 - D);
}

// Packs pairs of fields, for an even D: four fields then fill whole bytes.
template <int D>
TKEM_INLINE void write_pairs(uint8_t* to, U32 pairs) {
  constexpr int kGap = 32 - 2 * D;
  const U32 closed = pairs << generate<U32>([](size_t i) { return i % 2 == 0 ? kGap : 0; });
  const U8 fours = as<U8>(as<U64>(closed) >> kGap);
  static constexpr auto kSource = [](size_t i) { return i / (D / 2) * 8 + i % (D / 2); };
  if constexpr (kBlocks == 4) {
    const U8 run = shuffle(fours, fours, [](size_t i) { return kSource(i) % kVectorBytes; });
    store_first(to, run, kPackedBytes<D>);
  } else {
    const U8 order = generate<U8>([](size_t i) { return kSource(i % kBlockBytes) % kBlockBytes; });
    store_blocks<D>(to, shuffle_blocks(fours, order));
  }
}

// Packs the low D bits of each lane at `to`, where a whole vector's bytes may be written.
template <int D>
TKEM_INLINE void write_fields(uint8_t* to, U16 values) {
  if constexpr (D == 16) {
    store(to, values);
  } else {
    const U16 fields = values & splat((1 << D) - 1);
    U32 pairs;
    if constexpr (D == 15) {  // 2^15 is no signed factor.
      pairs = (as<U32>(fields) & 0xFFFFU) | as<U32>(fields) >> 16 << D;
    } else {
      pairs = add_pair_products(U32{}, fields, as<U16>(U32{} + (1U | 1U << (16 + D))));
    }
    if constexpr (kShufflesBytes && D % 2 == 0) return write_pairs<D>(to, pairs);
    U64 fours = (as<U64>(pairs) & 0xFFFFFFFFU) | as<U64>(pairs) >> 32 << (2 * D);
    if constexpr (!kShufflesBytes) {
      return store(to, U64{fours[0] | fours[1] << (4 * D), fours[1] >> (64 - 4 * D)});
    }
    // A block's second four fields start in the middle of a byte.
    fours <<= generate<U64>([](size_t i) { return i % 2 * 4; });
    const U8 second = generate<U8>([](size_t i) {
      const size_t byte = i % kBlockBytes - D / 2;
      return byte < 8 ? 8 + byte : kZeroByte;
    });
    const U64 first = fours & generate<U64>([](size_t i) { return i % 2 - uint64_t{1}; });
    store_blocks<D>(to, as<U8>(first) | shuffle_blocks(as<U8>(fours), second));
  }
}

// Calls `take(i, fields)` for each vector i of the fields in `bytes` bytes. The last is filled
// with zeros.
template <int D, class Take>
TKEM_INLINE void unpack_each(const uint8_t* from, size_t bytes, Take take) {
  size_t i = 0;
  for (; bytes >= kTouchedBytes<D>; ++i, from += kPackedBytes<D>, bytes -= kPackedBytes<D>) {
    take(i, read_fields<D>(from));
  }
  if (bytes == 0) return;
  const U8 rest[2] = {load_first(from, bytes)};
  for (size_t done = 0; done < bytes; ++i, done += kPackedBytes<D>) {
    take(i, read_fields<D>(reinterpret_cast<const uint8_t*>(rest) + done));
  }
}

// Fills `bytes` bytes with the fields of `give(0)`, `give(1)`, and so on.
template <int D, class Give>
TKEM_INLINE void pack_each(uint8_t* to, size_t bytes, Give give) {
  size_t i = 0;
  for (; bytes >= kTouchedBytes<D>; ++i, to += kPackedBytes<D>, bytes -= kPackedBytes<D>) {
    write_fields<D>(to, give(i));
  }
  if (bytes == 0) return;
  U8 rest[2] = {};
  for (size_t done = 0; done < bytes; ++i, done += kPackedBytes<D>) {
    write_fields<D>(reinterpret_cast<uint8_t*>(rest) + done, give(i));
  }
  store_first(to, rest[0], bytes);
}

// The same for a width known only at run time. `values` is a whole number of vectors long.
void unpack(uint16_t* values, const uint8_t* from, size_t bytes, int bits);
void pack(uint8_t* to, size_t bytes, const uint16_t* values, int bits);

// The centred binomial sample of each lane's 2 * eta bits: the low half's weight less the high's.
TKEM_INLINE U16 binomial(U16 bits, int eta) {
  U16 weights{};
  for (int i = 0; i < eta; ++i) weights += bits >> i & splat(1 | 1 << eta);
  return (weights & splat((1 << eta) - 1)) - (weights >> eta);
}

// Zero if the two runs of bytes agree, in constant time.
inline uint32_t difference(const uint8_t* left, const uint8_t* right, size_t bytes) {
  U8 differing{};
  for (size_t at = 0; at < bytes; at += kVectorBytes) {
    differing |= load_first(left + at, bytes - at) ^ load_first(right + at, bytes - at);
  }
  return fold_or(differing);
}

// Fails an item if `fault` is not zero and the stage has a status. The fault may come from a
// secret, of which only the status becomes public.
inline void fail_if(uint32_t fault, const Out& status, size_t item,
                    tkem_item_status cause = TKEM_ITEM_INVALID_KEY) {
  if (status) *status[item] ^= (*status[item] ^ cause) & nonzero_mask(fault);
}

// Has `write` make an item's ciphertext, and stores it, or compares it once it is made in `room`.
template <class Write>
TKEM_INLINE void deliver(const CiphertextSink& sink, size_t item, uint8_t* room, Write write) {
  write(sink.bytes ? sink.bytes[item] : room);
  if (sink.bytes) return;
  *sink.differs[item] = static_cast<uint8_t>(
      nonzero_mask(difference(room, sink.expected[item], sink.expected.width)));
}

// The same with room on the stack.
template <size_t MaxBytes, class Write>
TKEM_INLINE void deliver(const CiphertextSink& sink, size_t item, Write write) {
  alignas(U8) uint8_t room[MaxBytes];
  deliver(sink, item, room, write);
}

}  // namespace tensorkem::cpu::TKEM_ISA
