// The kernels' reductions, over the whole of each domain. Random items seldom reach the ends.
#include <gtest/gtest.h>

#include "../math/curve_fields.hpp"
#include "primitives/x25519/gpu/field.cuh"
#include "schemes/mlkem/gpu/polynomial.cuh"
#include "schemes/ntru/gpu/polynomial.cuh"

namespace tensorkem::cuda {
namespace {

using mlkem::kQ;

int residue(int value, int modulus) { return (value % modulus + modulus) % modulus; }

TEST(KernelArithmetic, ReducesEveryResultOfATransform) {
  for (int x = -ntt::kLargestValue; x <= ntt::kLargestValue; ++x) {
    const int reduced = ntt::reduce(x);
    if ((x - reduced) % kQ != 0 || reduced <= -kQ || reduced >= 2 * kQ) FAIL() << x;
  }
}

// Key generation encodes sums of products, which stay below 2^29.
TEST(KernelArithmetic, FindsEveryCanonicalResidue) {
  uint32_t expected = residue(-ntt::kLargestValue, kQ);
  for (int x = -ntt::kLargestValue; x < 1 << 29; ++x) {
    if (ntt::canonical(x) != expected) FAIL() << x;
    if (++expected == kQ) expected = 0;
  }
}

template <int Bits>
void expect_exact_compression() {
  for (int r = 0; r < kQ; ++r) {
    const uint32_t expected = ((r << Bits) + kQ / 2) / kQ % (1 << Bits);
    for (int x = r - (ntt::kLargestValue / kQ + 1) * kQ; x <= ntt::kLargestValue; x += kQ) {
      if (ntt::compress<Bits>(x) >> (32 - Bits) != expected) FAIL() << x;
    }
  }
  for (uint32_t y = 0; y < 1U << Bits; ++y) {
    ASSERT_EQ(ntt::decompressed<Bits>(y | ~low_bits(Bits)) >> 16, ((2 * y * kQ >> Bits) + 1) / 2);
  }
}

TEST(KernelArithmetic, CompressesAndDecompressesEveryValue) {
  expect_exact_compression<1>();
  expect_exact_compression<4>();
  expect_exact_compression<5>();
  expect_exact_compression<10>();
  expect_exact_compression<11>();
}

TEST(KernelArithmetic, ReducesEveryValueModulo3And6) {
  for (int x = -(1 << 14); x <= 1 << 15; ++x) {
    ASSERT_EQ(cyclic::modulo_3(x), residue(x, 3)) << x;
    ASSERT_EQ(cyclic::modulo_6(x), residue(x, 6)) << x;
  }
}

struct CurveLimbs {
  static int start(int i) { return 32 * i; }

  // Below 2^255, or up to 2^23 above it.
  static CurveField tight(std::mt19937_64& random) {
    CurveField made;
    const uint64_t mostly = random() % 4;
    if (mostly == 3)
      return {{(1U << 23) - 1 - static_cast<uint32_t>(random() % 2), 0, 0, 0, 0, 0, 0, 1U << 31}};
    for (uint32_t& limb : made.limb) {
      const uint32_t choices[] = {0, ~0U, static_cast<uint32_t>(random())};
      limb = choices[random() % 8 == 0 ? random() % 3 : mostly];
    }
    made.limb[0] -= random() % 20;
    return CurveField::decode(made.limb);
  }
};

TEST(KernelArithmetic, TheCurvesFieldIsExact) {
  curve_fields::expect_exact_at_bounds<CurveField>(CurveLimbs{});
  curve_fields::expect_rfc_7748<CurveField>(1000);
  curve_fields::expect_table_agrees_with_ladder<CurveField>();
}

}  // namespace
}  // namespace tensorkem::cuda
