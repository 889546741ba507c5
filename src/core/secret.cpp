#include "core/secret.hpp"

#include <sys/random.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include "core/error.hpp"

namespace tensorkem {
namespace {

constexpr std::align_val_t kCacheLine{64};

template <size_t Bytes>
[[gnu::noinline, gnu::no_sanitize_address]] void wipe_below() {
  uint8_t stack[Bytes];
  wipe(stack, sizeof stack);
}

}  // namespace

void wipe(void* data, size_t bytes) {
  if (bytes != 0) explicit_bzero(data, bytes);
}

void wipe_stack(bool shallow) {
  shallow ? wipe_below<kShallowStackBytes>() : wipe_below<kStageStackBytes>();
}

void os_random(void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = getrandom(static_cast<uint8_t*>(data) + done, bytes - done, 0);
    if (got >= 0) {
      done += static_cast<size_t>(got);
    } else if (errno != EINTR) {
      fail(TKEM_NO_RANDOMNESS,
           "the operating system gave no random bytes: ", std::generic_category().message(errno));
    }
  }
}

SecretBuffer::SecretBuffer(size_t bytes)
    : memory_(static_cast<uint8_t*>(::operator new(bytes, kCacheLine)), Release{bytes}) {}

void SecretBuffer::Release::operator()(uint8_t* data) const {
  wipe(data, bytes);
  ::operator delete(data, kCacheLine);
}

}  // namespace tensorkem
