#include "runtime/lane.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

namespace tensorkem {
namespace {

constexpr size_t kSmallestBuffer = 256 << 10;
constexpr size_t kMostIdleLanes = 64;

void destroy(const Lane::Parts& parts) noexcept {
  if (parts.pinned != nullptr) parts.card->release(parts.pinned, 0, cuda::Memory::kPinned);
  parts.card->destroy_stream(parts.stream);
}

class Store {
 public:
  Store() { idle_.reserve(kMostIdleLanes + 1); }

  // The smallest idle lane that is large enough, if there is one.
  Lane::Parts take(const cuda::Card& card, size_t bytes) {
    const std::lock_guard lock(mutex_);
    auto best = idle_.end();
    for (auto lane = idle_.begin(); lane != idle_.end(); ++lane) {
      if (lane->card != &card || lane->bytes < bytes) continue;
      if (best == idle_.end() || lane->bytes <= best->bytes) best = lane;
    }
    if (best == idle_.end()) return {};
    const Lane::Parts parts = *best;
    idle_.erase(best);
    idle_bytes_ -= parts.bytes;
    return parts;
  }

  // Makes room by destroying the lanes that have been idle for longest.
  void put(const Lane::Parts& parts) noexcept {
    const std::lock_guard lock(mutex_);
    idle_.push_back(parts);
    idle_bytes_ += parts.bytes;
    while (idle_bytes_ > kPinnedBytes || idle_.size() > kMostIdleLanes) {
      idle_bytes_ -= idle_.front().bytes;
      destroy(idle_.front());
      idle_.erase(idle_.begin());
    }
  }

 private:
  std::mutex mutex_;
  std::vector<Lane::Parts> idle_;
  size_t idle_bytes_ = 0;
};

// Never destroyed: at exit the driver may have gone first.
Store& store() {
  static Store& lanes = *new Store;
  return lanes;
}

}  // namespace

Lane::Lane(const cuda::Card& card, size_t pinned_bytes) : parts_(store().take(card, pinned_bytes)) {
  if (parts_.card != nullptr) return;
  parts_ = {&card, card.create_stream(), nullptr,
            std::bit_ceil(std::max(pinned_bytes, kSmallestBuffer))};
  try {
    parts_.pinned = card.allocate(parts_.bytes, cuda::Memory::kPinned);
  } catch (...) {
    destroy(parts_);
    throw;
  }
}

Lane::~Lane() { store().put(parts_); }

}  // namespace tensorkem
