// Views of a batch: one row of bytes for each item, in host or GPU memory.
#pragma once

#include <tuple>
#include <type_traits>

#include "core/portable.hpp"

namespace tensorkem {

// The rows of an absent view lie nowhere, and a null pointer must not be moved.
template <class Byte>
TKEM_INLINE Byte* advanced(Byte* data, size_t bytes) {
  return data != nullptr ? data + bytes : nullptr;
}

template <class Byte>
struct Rows {
  Byte* data = nullptr;
  size_t width = 0;                 // A view of width 0 is absent.
  size_t stride = 0;                // With 0, all items share one row.
  const uint32_t* index = nullptr;  // If set, item i has row index[i].

  // A kernel's items have 32 bits, which halves the work.
  template <class Item>
  TKEM_INLINE Byte* operator[](Item item) const {
    return data + (index != nullptr ? index[item] : item) * stride;
  }
  TKEM_INLINE explicit operator bool() const { return width != 0; }

  // Columns of every row.
  [[nodiscard]] TKEM_INLINE Rows slice(size_t offset, size_t bytes) const {
    return {advanced(data, offset), bytes, stride, index};
  }
  [[nodiscard]] TKEM_INLINE Rows first(size_t bytes) const { return slice(0, bytes); }
  [[nodiscard]] TKEM_INLINE Rows last(size_t bytes) const { return slice(width - bytes, bytes); }
  [[nodiscard]] TKEM_INLINE Rows from(size_t offset) const { return last(width - offset); }

  // The rows of the items from `item` on.
  [[nodiscard]] TKEM_INLINE Rows skip(size_t item) const {
    if (index != nullptr) return {data, width, stride, index + item};
    return {advanced(data, item * stride), width, stride};
  }

  template <class Const, class = std::enable_if_t<std::is_same_v<Const, const Byte>>>
  TKEM_INLINE operator Rows<Const>() const {  // NOLINT(google-explicit-constructor)
    return {data, width, stride, index};
  }
};

using In = Rows<const uint8_t>;
using Out = Rows<uint8_t>;

}  // namespace tensorkem
