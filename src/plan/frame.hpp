// How a recorded stage names its rows, and finds them when it runs.
//
// While a recipe is recorded its views point nowhere. The top bits of each address are the number
// of a buffer, and the rest is a column, so views can be sliced as usual.
#pragma once

#include <array>

#include "core/rows.hpp"

namespace tensorkem {

inline constexpr size_t kMostBuffers = 48;

struct Symbol {
  static constexpr int kShift = 48;
  size_t buffer;
  size_t column;

  static Symbol of(const void* address) {
    const auto bits = reinterpret_cast<uintptr_t>(address);
    return {(bits >> kShift) - 1, bits & ((uintptr_t{1} << kShift) - 1)};
  }
  [[nodiscard]] uint8_t* address() const {
    return reinterpret_cast<uint8_t*>((buffer + 1) << kShift | column);  // NOLINT(*-no-int-to-ptr)
  }
};

// Calls `visit` with each view that is present in a stage, or in one of its members.
template <class Holder, class Visit>
void for_each_view(Holder& holder, const Visit& visit) {
  const auto visit_all = [&](auto&... member) { (for_each_view(member, visit), ...); };
  if constexpr (std::is_same_v<Holder, In> || std::is_same_v<Holder, Out>) {
    if (holder) visit(holder);
  } else if constexpr (requires { holder.views(); }) {
    std::apply(visit_all, holder.views());
  } else {
    std::apply(visit_all, holder);
  }
}

// Where a plan's buffers lie, for one tile of items.
struct Frame {
  struct Place {
    uint8_t* data;
    size_t stride;
  };
  std::array<Place, kMostBuffers> buffers;

  template <class Stage>
  [[nodiscard]] Stage bind(const Stage& recorded) const {
    Stage stage = recorded;
    for_each_view(stage, [this](auto& view) {
      const auto [buffer, column] = Symbol::of(view.data);
      view.data = buffers[buffer].data + column;
      if (view.stride != 0) view.stride = buffers[buffer].stride;
      if (view.index == nullptr) return;
      view.index = reinterpret_cast<const uint32_t*>(buffers[Symbol::of(view.index).buffer].data);
    });
    return stage;
  }
};

}  // namespace tensorkem
