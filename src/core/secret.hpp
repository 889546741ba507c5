// Host memory that holds secrets, and the source of new ones.
#pragma once

#include <memory>

#include "core/portable.hpp"

namespace tensorkem {

// Zeroes memory, even if it is never read again.
void wipe(void* data, size_t bytes);

// CPU stages keep their temporaries on the stack, within this many bytes. Wiping those takes a
// tenth of the time of one ML-KEM item, so a stage may declare that it needs only the shallow part.
inline constexpr size_t kStageStackBytes = 88 << 10;
inline constexpr size_t kShallowStackBytes = 32 << 10;

// Zeroes the stack that the caller's stages have used, spilled registers included.
void wipe_stack(bool shallow);

// Fills memory from the operating system's generator.
void os_random(void* data, size_t bytes);

// Uninitialised memory that starts on a cache line, and is wiped when it is freed.
class SecretBuffer {
 public:
  SecretBuffer() = default;
  explicit SecretBuffer(size_t bytes);
  [[nodiscard]] uint8_t* data() const { return memory_.get(); }

 private:
  struct Release {
    size_t bytes;
    void operator()(uint8_t* data) const;
  };
  std::unique_ptr<uint8_t, Release> memory_{nullptr, Release{0}};
};

}  // namespace tensorkem
