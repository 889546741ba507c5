// The choice among the builds of the CPU stages.
#pragma once

#include <string_view>
#include <vector>

#include "backend/target.hpp"

namespace tensorkem::cpu {

// "baseline", "avx2", "avx512" or "neon".
const char* name_of(Target target);

// The builds that both the processor and the operating system support, best last.
const std::vector<Target>& usable_targets();

// The usable build of this name, in any letter case. Any other name is an error that lists them.
Target target_named(std::string_view name);

// The best usable build, unless the variable TENSORKEM_CPU names another.
Target default_target();

}  // namespace tensorkem::cpu
