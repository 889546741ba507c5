// The one exception of the library. The C ABI turns it into a result code and a message.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "tensorkem/tensorkem.h"

namespace tensorkem {

class Error : public std::runtime_error {
 public:
  Error(tkem_result code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] tkem_result code() const { return code_; }

 private:
  tkem_result code_;
};

// Joins text and integers. No secret may be among them.
template <class... Pieces>
std::string join(const Pieces&... pieces) {
  std::string text;
  const auto append = [&text](const auto& piece) {
    if constexpr (std::is_integral_v<std::remove_cvref_t<decltype(piece)>>) {
      text += std::to_string(piece);
    } else {
      text += piece;
    }
  };
  (append(pieces), ...);
  return text;
}

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void fail(tkem_result code, const Pieces&... pieces) {
  throw Error(code, join(pieces...));
}

// For what only a fault in the library itself can make false.
inline void expect(bool holds, std::string_view what) {
  if (!holds) fail(TKEM_INTERNAL_ERROR, "internal error: expected ", what);
}

}  // namespace tensorkem
