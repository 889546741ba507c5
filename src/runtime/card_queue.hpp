// Queues work on a card, for rows that are already there.
#pragma once

#include "backend/cuda/card.hpp"
#include "runtime/crew.hpp"

namespace tensorkem {

// Pool memory for up to `items` items, in the order of a stream. Low memory gives room for fewer.
class CardScratch {
 public:
  // Each item takes one footprint. The secret part of each comes first, and is wiped in the end.
  CardScratch(const cuda::Card& card, cuda::Stream stream, size_t items, const Footprint& each);
  CardScratch(const CardScratch&) = delete;
  CardScratch& operator=(const CardScratch&) = delete;
  ~CardScratch();

  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t items() const { return items_; }

 private:
  const cuda::Card& card_;
  cuda::Stream stream_;
  size_t items_;
  size_t secret_bytes_each_;
  uint8_t* data_ = nullptr;
};

// `views` and `status` start at the range's first item. `status` may be absent if no item can fail.
// Scratch stays within `scratch_limit` bytes, or one item's needs.
void queue_on_card(const Job& job, const Range& range, const Views& views, Out status,
                   const cuda::Card& card, cuda::Stream stream, size_t scratch_limit);

// What one call may take for scratch, over all its streams on a card.
inline constexpr size_t kCardScratchBytes = size_t{1280} << 20;

}  // namespace tensorkem
