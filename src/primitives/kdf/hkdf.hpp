// HKDF (RFC 5869) and HMAC (FIPS 198-1), for an item in each lane of a word.
#pragma once

#include "primitives/bytes/order.hpp"
#include "primitives/kdf/window.hpp"
#include "primitives/sha2/sha2.hpp"

namespace tensorkem::kdf {

// `Unit` is the word of the hash: uint32_t for SHA-256, and uint64_t for the others.
template <class Unit, class Word>
class HkdfLanes {
 public:
  static constexpr size_t kItems = sizeof(Word) / sizeof(Unit);

  // `constants` is as sha2::Function::compress wants it.
  TKEM_INLINE HkdfLanes(const Hkdf& stage, size_t first, size_t count, Room* rooms,
                        const uint64_t* constants)
      : stage_(stage), first_(first), count_(count), rooms_(rooms), constants_(constants) {}

  TKEM_INLINE void run() const {
    for (uint32_t done = 0, i = 1; done < stage_.output.width; done += stage_.digest_bytes, ++i) {
      TKEM_LOOP
      for (int outer = 0; outer < 2; ++outer) hash(outer != 0, done, i);
      const auto left = static_cast<uint32_t>(stage_.output.width) - done;
      for (size_t lane = 0; lane < count_; ++lane) {
        copy_bytes(stage_.output[first_ + lane] + done, digest_of(lane),
                   left < stage_.digest_bytes ? left : stage_.digest_bytes);
      }
    }
  }

 private:
  using Sha = sha2::Function<Unit>;
  static constexpr uint32_t kBlockBytes = Sha::kBlockBytes;
  static constexpr int kWordsInUnit = sizeof(Unit) / 4;

  // H((key ^ ipad) || message) or H((key ^ opad) || that digest), into the rooms' digests. The
  // message is that of block `i` of the output, of which `done` bytes are written.
  TKEM_INLINE void hash(bool outer, uint32_t done, uint32_t i) const {
    Word state[8];
    start(state);
    uint32_t blocks[kItems] = {};  // Known once an item's input has been through a window.
    for (uint32_t block = 0, most = 2; block < most; ++block) {
      Word words[16] = {};
      for (size_t lane = 0; lane < count_; ++lane) {
        if (block == 0) {
          fill_with_key(lane);
        } else {
          blocks[lane] = fill_with_message(lane, block, outer, done, i);
          most = blocks[lane] > most ? blocks[lane] : most;
        }
        TKEM_UNROLL
        for (int w = 0; w < 16; ++w) set_lane(words[w], lane, read_unit(rooms_[lane].block, w));
      }
      const Unit pad = block != 0 ? 0 : ~Unit{0} / 0xFF * (outer ? 0x5C : 0x36);
      TKEM_UNROLL
      for (Word& word : words) word ^= pad;
      Sha::compress(state, words, constants_);
      for (size_t lane = 0; lane < count_; ++lane) {
        if (block + 1 == blocks[lane]) keep_digest(lane, state);
      }
    }
  }

  TKEM_INLINE void start(Word (&state)[8]) const {
    Sha::start(state);
    if (sizeof(Unit) == 4 || stage_.digest_bytes != 48) return;
    constexpr auto kRoots = sha2::root_fractions<16>(2);  // FIPS 180-4, section 5.3.4.
    TKEM_UNROLL
    for (int w = 0; w < 8; ++w) state[w] = Word{} + static_cast<Unit>(kRoots[8 + w]);
  }

  TKEM_INLINE void fill_with_key(size_t lane) const {
    Window window = Window::cleared<kBlockBytes / 4>(rooms_[lane], 0, kBlockBytes);
    if (stage_.key) window.add(stage_.key[first_ + lane], static_cast<uint32_t>(stage_.key.width));
  }

  // Returns the number of blocks, with the key's.
  [[nodiscard]] TKEM_INLINE uint32_t fill_with_message(size_t lane, uint32_t block, bool outer,
                                                       uint32_t done, uint32_t i) const {
    Room& room = rooms_[lane];
    Window window = Window::cleared<kBlockBytes / 4>(room, (block - 1) * kBlockBytes, kBlockBytes);
    if (outer) {
      window.add(digest_of(lane), stage_.digest_bytes);
    } else {
      const uint32_t previous = done != 0 ? stage_.digest_bytes : 0;
      window.add(stage_.output[first_ + lane] + (done - previous), previous);
      window.add(stage_.input, first_ + lane);
      if (stage_.step == Hkdf::Step::kExpand) window.add_byte(i);
    }
    const uint32_t bytes = kBlockBytes + window.size();
    window.add_byte(0x80);
    const auto blocks = static_cast<uint32_t>(Sha::blocks(bytes));
    if (block + 1 == blocks)
      room.block[kBlockBytes / 4 - 1] = reversed(static_cast<uint32_t>(8 * bytes));
    return blocks;
  }

  TKEM_INLINE void keep_digest(size_t lane, const Word (&state)[8]) const {
    TKEM_UNROLL
    for (int w = 0; w < 8 * kWordsInUnit; ++w) {
      const Unit unit = lane_of<Unit>(state[w / kWordsInUnit], lane);
      const int shift = 32 * (kWordsInUnit - 1 - w % kWordsInUnit);
      rooms_[lane].digest[w] = reversed(static_cast<uint32_t>(unit >> shift));
    }
  }

  [[nodiscard]] TKEM_INLINE const uint8_t* digest_of(size_t lane) const {
    return reinterpret_cast<const uint8_t*>(rooms_[lane].digest);
  }

  TKEM_INLINE static Unit read_unit(const uint32_t* words, int w) {
    if constexpr (kWordsInUnit == 1) {
      return reversed(words[w]);
    } else {
      return uint64_t{reversed(words[2 * w])} << 32 | reversed(words[2 * w + 1]);
    }
  }

  const Hkdf& stage_;
  size_t first_;
  size_t count_;
  Room* rooms_;
  const uint64_t* constants_;
};

}  // namespace tensorkem::kdf
