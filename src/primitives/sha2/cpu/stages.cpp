#include "primitives/sha2/stages.hpp"

#include "backend/cpu/simd.hpp"
#include "backend/target.hpp"
#include "primitives/bytes/order.hpp"
#include "primitives/sha2/sha2.hpp"

namespace tensorkem {

using namespace cpu::TKEM_ISA;

namespace {

// One block of an item's padded message: where it lies if it is whole, or else put together in
// `room`.
template <class Unit>
const uint8_t* block_of(uint8_t* room, const Parts<In>& input, size_t item, size_t block) {
  using Sha = sha2::Function<Unit>;
  const size_t begin = block * Sha::kBlockBytes;
  const size_t end = begin + Sha::kBlockBytes;
  std::memset(room, 0, Sha::kBlockBytes);
  size_t bytes = 0;
  for (const In& part : input) {
    const size_t from = std::max(begin, bytes);
    const size_t to = std::min(end, bytes + part.width);
    if (from == begin && to == end) return part[item] + (from - bytes);
    if (from < to) std::memcpy(room + (from - begin), part[item] + (from - bytes), to - from);
    bytes += part.width;
  }
  if (bytes >= begin && bytes < end) room[bytes - begin] = 0x80;
  if (block + 1 == Sha::blocks(bytes)) {
    store(room + Sha::kBlockBytes - 8, reversed(uint64_t{8} * bytes));
  }
  return room;
}

// Hashes `count` items from `first` on, one in each lane of Word.
template <class Unit, class Word>
[[gnu::noinline]] void hash_items(const Sha2& stage, size_t first, size_t count) {
  using Sha = sha2::Function<Unit>;
  constexpr size_t kItems = sizeof(Word) / sizeof(Unit);
  Word state[8];
  Sha::start(state);
  Unit columns[16][kItems] = {};
  for (size_t block = 0; block < Sha::blocks(total_width(stage.input)); ++block) {
    for (size_t lane = 0; lane < count; ++lane) {
      uint8_t room[Sha::kBlockBytes];
      const uint8_t* bytes = block_of<Unit>(room, stage.input, first + lane, block);
      for (size_t i = 0; i < 16; ++i) {
        columns[i][lane] = reversed(load<Unit>(bytes + i * sizeof(Unit)));
      }
    }
    Word words[16];
    std::memcpy(words, columns, sizeof words);
    Sha::compress(state, words, sha2::kRoundConstants.data());
  }
  std::memcpy(columns, state, sizeof state);
  for (size_t lane = 0; lane < count; ++lane) {
    Unit digest[8];
    for (size_t i = 0; i < 8; ++i) digest[i] = reversed(columns[i][lane]);
    const auto* from = reinterpret_cast<const uint8_t*>(digest);
    for (const Out& part : stage.output) {
      if (part) std::memcpy(part[first + lane], from, part.width);
      from += part.width;
    }
  }
}

template <class Unit, class Vector>
void hash_all(const Sha2& stage, size_t items) {
  constexpr size_t kItems = sizeof(Vector) / sizeof(Unit);
  size_t first = 0;
  for (; first + 1 < items; first += kItems) {
    hash_items<Unit, Vector>(stage, first, std::min(kItems, items - first));
  }
  if (first < items) hash_items<Unit, Unit>(stage, first, 1);
}

}  // namespace

template <>
void execute<Target::TKEM_TARGET>(const Sha2& stage, const Batch& batch) {
  if (stage.bits == 256) return hash_all<uint32_t, U32>(stage, batch.count);
  hash_all<uint64_t, U64>(stage, batch.count);
}

}  // namespace tensorkem
