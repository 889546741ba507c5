// The passes that decide which steps run together.
#pragma once

#include "plan/fuser.hpp"
#include "plan/recorder.hpp"

namespace tensorkem {

// One step, or several in a fused kernel.
struct Launch {
  std::vector<FusedStep> steps;
  const Fuser* fuser = nullptr;
};

// Launches that need nothing from each other, and may run side by side.
using Level = std::vector<Launch>;
using Levels = std::vector<Level>;

enum class Arrangement : uint8_t {
  kInOrder,  // A level for each step.
  kEarly,    // Each step in the first level that has all its inputs.
  kFused,    // The same, but steps that can share a kernel also join those that they depend on.
  kLate,     // Each step in the last level before its results are needed.
};

Levels levels_of(const Steps& steps, Arrangement arrangement);

}  // namespace tensorkem
