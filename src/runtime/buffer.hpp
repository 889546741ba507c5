// Long-lived memory on the host or on a card, and copies between any two places.
#pragma once

#include <memory>

#include "backend/cuda/card.hpp"
#include "core/secret.hpp"

namespace tensorkem {

// Uninitialised. Freeing it waits for the card's work, and wipes it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(tkem_place place, size_t bytes);
  [[nodiscard]] uint8_t* data() const { return on_card_ ? on_card_.get() : on_host_.data(); }

 private:
  struct Release {
    const cuda::Card* card;
    size_t bytes;
    void operator()(uint8_t* data) const { card->release(data, bytes, cuda::Memory::kThisCard); }
  };
  SecretBuffer on_host_;
  std::unique_ptr<uint8_t, Release> on_card_{nullptr, Release{nullptr, 0}};
};

// Follows the work on `stream`, and waits for the copy.
void copy_between(Out to, tkem_place to_place, In from, tkem_place from_place, size_t rows,
                  cuda::Stream stream);

}  // namespace tensorkem
