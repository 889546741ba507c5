// A way to watch the stages that a thread runs.
#pragma once

#include <typeinfo>

#include "backend/target.hpp"

namespace tensorkem {

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void stage_begins(Target target, const Batch& batch) = 0;
  // `position` counts the stages of the tile.
  virtual void stage_ended(Target target, const Batch& batch, int position,
                           const std::type_info& stage, size_t permutations) = 0;
};

inline thread_local Observer* observer = nullptr;

// A stage that hashes says how many Keccak permutations an item takes.
template <class Stage>
size_t permutations_of(const Stage& stage) {
  if constexpr (requires { stage.permutations(); }) return stage.permutations();
  return 0;
}

}  // namespace tensorkem
