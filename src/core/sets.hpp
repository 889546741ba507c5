// Tables of parameter sets, in which a stage names its set by position.
#pragma once

#include <array>
#include <utility>

#include "core/error.hpp"

namespace tensorkem {

template <class Parameters, size_t Count>
const Parameters& set_at(const std::array<Parameters, Count>& sets, size_t set) {
  expect(set < Count, "a parameter set of the family");
  return sets[set];
}

// Calls `body(std::integral_constant<size_t, set>)`, for code that is compiled once for each set.
template <size_t Count, class Body>
void with_set(size_t set, Body&& body) {
  if constexpr (Count > 0) {
    if (set == Count - 1) return body(std::integral_constant<size_t, Count - 1>{});
    with_set<Count - 1>(set, std::forward<Body>(body));
  }
}

}  // namespace tensorkem
