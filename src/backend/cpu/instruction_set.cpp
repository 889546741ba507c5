#include "backend/cpu/instruction_set.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>

#include "core/error.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tensorkem::cpu {
namespace {

#ifdef __x86_64__
#ifdef TENSORKEM_WITHOUT_AVX512
constexpr bool kHasAvx512Stages = false;
#else
constexpr bool kHasAvx512Stages = true;
#endif

// The features that cmake/cpu.cmake lets each build use.
std::vector<Target> detect() {
  struct Leaf {
    unsigned a = 0, b = 0, c = 0, d = 0;
    explicit Leaf(unsigned leaf) { __get_cpuid_count(leaf, 0, &a, &b, &c, &d); }
  };
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  const Leaf basic(1);
  const Leaf structured(7);
  const Leaf extended(0x80000001);

  std::vector<Target> targets{Target::kBaseline};
  if (!has(basic.c, bit_OSXSAVE)) return targets;
  unsigned saved = 0;  // The registers that the operating system keeps across a task switch.
  asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  constexpr unsigned kYmmState = 0x06;
  constexpr unsigned kZmmState = 0xE0;

  if (!has(saved, kYmmState) ||
      !has(basic.c, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_MOVBE |
                        bit_FMA | bit_F16C | bit_AVX | bit_AES | bit_PCLMUL) ||
      !has(structured.b, bit_AVX2 | bit_BMI | bit_BMI2) || !has(extended.c, bit_LZCNT)) {
    return targets;
  }
  targets.push_back(Target::kAvx2);
  if (kHasAvx512Stages && has(saved, kZmmState) &&
      has(structured.b, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL |
                            bit_AVX512IFMA) &&
      has(structured.c, bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_VAES)) {
    targets.push_back(Target::kAvx512);
  }
  return targets;
}
#elif defined(__aarch64__)
std::vector<Target> detect() { return {Target::kBaseline, Target::kNeon}; }
#else
std::vector<Target> detect() { return {Target::kBaseline}; }
#endif

Target find(std::string_view name, std::string_view source) {
  const auto same_letter = [](unsigned char given, char known) {
    return std::tolower(given) == known;
  };
  std::string choices;
  for (const Target target : usable_targets()) {
    const std::string_view known = name_of(target);
    if (std::equal(name.begin(), name.end(), known.begin(), known.end(), same_letter)) {
      return target;
    }
    choices += join(choices.empty() ? "" : ", ", known);
  }
  fail(TKEM_INVALID_ARGUMENT, "this machine has no instruction set \"", name, "\"", source,
       "; it has ", choices);
}

}  // namespace

const char* name_of(Target target) {
  switch (target) {
    case Target::kAvx2: return "avx2";
    case Target::kAvx512: return "avx512";
    case Target::kNeon: return "neon";
    default: return "baseline";
  }
}

const std::vector<Target>& usable_targets() {
  static const std::vector<Target> targets = detect();
  return targets;
}

Target target_named(std::string_view name) { return find(name, ""); }

Target default_target() {
  const char* name = std::getenv("TENSORKEM_CPU");  // NOLINT(concurrency-mt-unsafe)
  if (name == nullptr || *name == '\0') return usable_targets().back();
  return find(name, ", which TENSORKEM_CPU names");
}

}  // namespace tensorkem::cpu
