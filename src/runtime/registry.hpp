// The schemes of this build.
#pragma once

#include <string_view>

#include "schemes/scheme.hpp"

namespace tensorkem {

const SchemeList& all_schemes();

// Ignores case, hyphens and underscores. The error for an unknown name suggests the nearest.
const Scheme& find_scheme(std::string_view name);

}  // namespace tensorkem
