// The vector arithmetic over its whole domains. This file is compiled for each width of vector.
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "core/sets.hpp"
#include "schemes/mlkem/cpu/ring.hpp"
#include "schemes/ntru/cpu/ring.hpp"
#include "schemes/saber/cpu/two_primes.hpp"

namespace tensorkem::cpu::TKEM_ISA {
namespace {

using namespace mlkem_ring;

// Compares each lane of `tuned` with `plain`, from `first` to `last`.
template <class Tuned, class Plain>
void expect_equal_on(int first, int last, Tuned tuned, Plain plain) {
  for (int x = first; x <= last; ++x) {
    for (const uint16_t lane : as<std::array<uint16_t, kLanes>>(tuned(splat(x)))) {
      ASSERT_EQ(lane, plain(x)) << "at " << x;
    }
  }
}

template <size_t Count, class Body>
void with_each_of(Body body) {
  for (size_t i = 0; i < Count; ++i) with_set<Count>(i, body);
}

int canonical(int64_t x) { return static_cast<int>((x % kQ + kQ) % kQ); }

TEST(MlKemRing, ReducesEveryLane) {
  expect_equal_on(
      -32768, 32767, [](U16 x) { return subtract_if_reached(reduce<kQ>(x), kQ); }, canonical);
}

TEST(MlKemRing, CompressesAndDecompressesEveryValue) {
  with_each_of<11>([](auto less) {
    constexpr int kD = less + 1;
    expect_equal_on(
        -32768, 32767, [](U16 x) { return compress<kD>(x) & splat((1 << kD) - 1); },
        [](int x) { return ((canonical(x) << kD) + kQ / 2) / kQ % (1 << kD); });
    expect_equal_on(
        0, (1 << kD) - 1, [](U16 y) { return decompress<kD>(y); },
        [](int y) { return (y * kQ + (1 << (kD - 1))) >> kD; });
  });
}

// Operands of the largest size, with random signs, come nearest to an overflow.
TEST(MlKemRing, MultipliesAsTheSchoolbookDoes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::array<int16_t, kN> a;
    std::array<int16_t, kN> b;
    for (int16_t& value : a) value = trial == 0 || random() % 2 == 0 ? kQ - 1 : 1 - kQ;
    for (int16_t& value : b) value = trial == 0 || random() % 2 == 0 ? kQ / 2 : -kQ / 2;
    const Polynomial factors[] = {as<Polynomial>(a), as<Polynomial>(b)};
    Transformed transformed[2];
    ntt<kQ, 2>(transformed, factors);
    auto& [a_hat, b_hat] = transformed;
    for (U16& vector : b_hat.at) vector = reduce<kQ>(vector);
    Multiplier multipliers[4];
    for (Multiplier& multiplier : multipliers) prepare<kQ, kInverseOf128<kQ>>(multiplier, a_hat);
    dot<kQ, 4>(a_hat, {&b_hat, &b_hat, &b_hat, &b_hat}, multipliers);
    Polynomial product;
    inverse_ntt<kQ>(&product, &a_hat);
    const auto got = as<std::array<int16_t, kN>>(product);
    for (int i = 0; i < kN; ++i) {
      int64_t sum = 0;
      for (int j = 0; j < kN; ++j) sum += (j <= i ? 4 : -4) * a[j] * b[(i - j + kN) % kN];
      ASSERT_EQ(canonical(got[i]), canonical(sum)) << "coefficient " << i;
    }
  }
}

TEST(MlKemRing, TransformsSeveralAsEachAlone) {
  constexpr size_t kCount = 5;  // A pair and then three, where they go together.
  std::mt19937 random(1);
  std::array<int16_t, kCount * kN> values;
  for (int16_t& value : values) value = static_cast<int16_t>(random() % kQ);
  const auto f = as<std::array<Polynomial, kCount>>(values);
  const auto g_hat = as<std::array<Transformed, kCount>>(values);
  Transformed f_hat[2][kCount];
  Polynomial g[2][kCount];
  ntt<kQ, kCount>(f_hat[0], f.data());
  inverse_ntt<kQ, kCount>(g[0], g_hat.data());
  for (size_t i = 0; i < kCount; ++i) {
    ntt<kQ>(&f_hat[1][i], &f[i]);
    inverse_ntt<kQ>(&g[1][i], &g_hat[i]);
  }
  EXPECT_EQ(load<decltype(values)>(f_hat[0]), load<decltype(values)>(f_hat[1]));
  EXPECT_EQ(load<decltype(values)>(g[0]), load<decltype(values)>(g[1]));
}

// FireSaber's extremes, which only a search for a seed could reach. Trials 0 and 1 are at the
// limit.
TEST(TwoPrimes, MultipliesExactly) {
  expect_equal_on(
      -32768, 32767, [](U16 x) { return subtract_if_reached(reduce<7681>(x), 7681); },
      [](int x) { return (x % 7681 + 7681) % 7681; });
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::array<int16_t, kN> a;
    std::array<int16_t, kN> s;
    for (int16_t& value : a) value = trial < 2 || random() % 2 == 0 ? -4096 : 4095;
    for (int16_t& value : s) value = (trial < 2 ? trial : random()) % 2 == 0 ? 3 : -3;
    TwoPrimes<4> product;
    for (size_t j = 0; j < 4; ++j) product.set(j, as<Polynomial>(s));
    const auto same = as<Polynomial>(a);
    uint16_t got[kN];
    product.multiply(got, {same, same, same, same});
    for (int i = 0; i < kN; ++i) {
      int sum = 0;
      for (int j = 0; j < kN; ++j) sum += (j <= i ? 4 : -4) * a[j] * s[(i - j + kN) % kN];
      ASSERT_EQ(got[i], static_cast<uint16_t>(sum)) << "coefficient " << i;
    }
  }
}

TEST(NtruRing, ReducesEveryValue) {
  expect_equal_on(
      0, 32767, [](U16 x) { return ntru_ring::modulo_3(x); }, [](int x) { return x % 3; });
}

TEST(Packing, SamplesEveryBinomial) {
  for (int eta = 1; eta <= 5; ++eta) {
    const auto plain = [eta](unsigned bits) -> uint16_t {
      return std::popcount(bits % (1 << eta)) - std::popcount(bits >> eta);
    };
    expect_equal_on(
        0, (1 << 2 * eta) - 1, [eta](U16 bits) { return binomial(bits, eta); }, plain);
  }
}

TEST(Packing, TakesEveryWidthAndLength) {
  std::mt19937 random(1);
  with_each_of<16>([&](auto less) {
    constexpr int kD = less + 1;
    for (size_t bytes = 1; bytes <= 3 * kVectorBytes; ++bytes) {
      std::vector<uint8_t> packed(bytes);
      for (uint8_t& byte : packed) byte = random();
      std::vector<uint16_t> plain(8 * bytes + kLanes);
      for (size_t bit = 0; bit < 8 * bytes; ++bit) {
        plain[bit / kD] |= (packed[bit / 8] >> bit % 8 & 1) << bit % kD;
      }
      std::vector<uint16_t> fields(plain.size());
      unpack_each<kD>(packed.data(), bytes,
                      [&](size_t i, U16 vector) { store(&fields[i * kLanes], vector); });
      ASSERT_EQ(fields, plain) << kD << " bits, " << bytes << " bytes";

      packed.resize(bytes + kVectorBytes, 0xA5);
      std::vector<uint8_t> again(packed.size(), 0xA5);
      pack_each<kD>(again.data(), bytes,
                    [&](size_t i) { return load(&fields[i * kLanes]) | splat(0xFFFF << kD); });
      ASSERT_EQ(again, packed) << kD << " bits, " << bytes << " bytes";
    }
  });
}

}  // namespace
}  // namespace tensorkem::cpu::TKEM_ISA
