// Each family appends its parameter sets, in the order in which users see them.
#pragma once

#include "schemes/scheme.hpp"

namespace tensorkem {

void add_ml_kem(SchemeList& schemes);
void add_hybrids(SchemeList& schemes);
void add_kyber(SchemeList& schemes);
void add_saber(SchemeList& schemes);
void add_ntru(SchemeList& schemes);
void add_frodo(SchemeList& schemes);
void add_lac(SchemeList& schemes);

inline constexpr void (*kFamilies[])(SchemeList&) = {
    add_ml_kem, add_hybrids, add_kyber, add_saber, add_ntru, add_frodo, add_lac,
};

}  // namespace tensorkem
