// Exact inner products in Z[x] / (x^256 + 1), by transforms modulo two primes.
#pragma once

#include "schemes/mlkem/cpu/transform.hpp"

namespace tensorkem::cpu::TKEM_ISA::transform {

// Holds K small polynomials, to multiply many others by.
template <size_t K>
class TwoPrimes {
  static constexpr int kFirst = 3329;
  static constexpr int kSecond = 7681;

 public:
  // No coefficient of a product may be larger. Operands are signed, and within 2^12.
  static constexpr int kLargestSum = kFirst * (kSecond / 2 - 3);

  void set(size_t j, const Polynomial& small) {
    hold<kFirst>(first_[j], small);
    hold<kSecond>(second_[j], small);
  }

  // The sum of a[j] * small[j], modulo 2^16.
  void multiply(uint16_t* sum, const Polynomial (&a)[K]) const {
    static constexpr Factors<kSecond> kOverFirst = [] {
      Factors<kSecond> factors{};
      for (size_t i = 0; i < kLanes; ++i) factors.set(i, power(kFirst, kSecond - 2, kSecond));
      return factors;
    }();
    Polynomial x;
    Polynomial y;
    residue<kFirst>(x, a, first_);
    residue<kSecond>(y, a, second_);
    for (size_t i = 0; i < kVectors; ++i) {  // Garner's form of the Chinese remainder theorem.
      const U16 multiple = transform::multiply(y.at[i] - x.at[i], kOverFirst);
      const U16 centred = reduce<kSecond>(multiple + splat(kSecond / 2)) - splat(kSecond / 2);
      store(sum + i * kLanes, x.at[i] + centred * splat(kFirst));
    }
  }

 private:
  template <int Q>
  static void hold(Multiplier& multiplier, const Polynomial& small) {
    Transformed transformed;
    ntt<Q>(&transformed, &small);
    prepare<Q, kInverseOf128<Q>>(multiplier, transformed);
  }

  template <int Q>
  static void residue(Polynomial& sum, const Polynomial (&a)[K], const Multiplier (&small)[K]) {
    Transformed a_hat[K];
    std::array<const void*, K> row;
    ntt<Q, K>(a_hat, a);
    for (size_t j = 0; j < K; ++j) row[j] = &a_hat[j];
    Transformed product;
    dot<Q>(product, row, small);
    for (U16& vector : product.at) vector = reduce<Q>(vector);
    inverse_ntt<Q>(&sum, &product);
  }

  Multiplier first_[K];
  Multiplier second_[K];
};

}  // namespace tensorkem::cpu::TKEM_ISA::transform
