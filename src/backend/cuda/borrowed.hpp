// Pool memory that a stage needs beyond its tile's rows.
#pragma once

#include "backend/cuda/card.hpp"
#include "backend/target.hpp"

namespace tensorkem::cuda {

// It lasts for the kernels that are queued while this lives, and is then wiped.
class Borrowed {
 public:
  Borrowed(size_t bytes, const Batch& batch)
      : card_(current_card()),
        stream_(batch.stream),
        bytes_(bytes),
        data_(card_.borrow(bytes, stream_)) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    if (data_ != nullptr) card_.give_back(data_, bytes_, stream_);
  }

  // Null if the card has too little left.
  [[nodiscard]] uint8_t* data() const { return data_; }

 private:
  const Card& card_;
  Stream stream_;
  size_t bytes_;
  uint8_t* data_;
};

}  // namespace tensorkem::cuda
