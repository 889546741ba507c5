// What a thread needs to feed a card: a stream and page-locked memory.
#pragma once

#include "backend/cuda/card.hpp"

namespace tensorkem {

// Both are slow to create, so a lane takes them from a bounded store and returns them there.
class Lane {
 public:
  // The card must be in use. Has at least `pinned_bytes`, or throws TKEM_OUT_OF_MEMORY.
  Lane(const cuda::Card& card, size_t pinned_bytes);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  [[nodiscard]] cuda::Stream stream() const { return parts_.stream; }
  [[nodiscard]] uint8_t* pinned() const { return parts_.pinned; }

  struct Parts {
    const cuda::Card* card = nullptr;
    cuda::Stream stream = nullptr;
    uint8_t* pinned = nullptr;
    size_t bytes = 0;
  };

 private:
  Parts parts_;
};

// The page-locked memory that one call may use, and that the store keeps between calls.
inline constexpr size_t kPinnedBytes = size_t{384} << 20;

}  // namespace tensorkem
