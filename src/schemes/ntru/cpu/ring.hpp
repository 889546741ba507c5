// Arithmetic in NTRU's ring. A ternary polynomial is held either as digits 0, 1 and 2, or signed.
#pragma once

#include "primitives/bytes/cpu/packing.hpp"
#include "primitives/products/cpu/products.hpp"
#include "schemes/ntru/parameters.hpp"

namespace tensorkem::cpu::TKEM_ISA::ntru_ring {

inline constexpr int kLargestN = std::ranges::max(ntru::kSets, {}, &ntru::Parameters::n).n;
inline constexpr size_t kRoom = padded_room(kLargestN) + kLanes;

// Products are right modulo this, which every q divides, and which no product of digits reaches.
inline constexpr int kProductModulus = 1 << 13;
static_assert(4 * kLargestN < kProductModulus);

// From [0, 2^15).
TKEM_INLINE U16 modulo_3(U16 a) { return a - multiply_high(a, splat((1 << 16) / 3 + 1)) * 3; }
TKEM_INLINE U16 signed_digit(U16 digit) { return (digit & 1) - (digit >> 1); }

// The coefficients from n on are zero, as far as a product reads them.
struct Polynomial {
  alignas(U16) uint16_t at[kRoom];
};

class Ring {
 public:
  explicit Ring(const ntru::Parameters& p)
      : p_(p), n_(p.n), product_(ring::Ring::kCyclic, p.n, kProductModulus, ring::Method::kAuto) {}

  [[nodiscard]] size_t n() const { return n_; }

  // out = change(a, ...), a vector at a time.
  template <class Change, class... Polynomials>
  TKEM_INLINE void map(Polynomial& out, Change change, const Polynomials&... a) const {
    for (size_t i = 0, n = n_; i < n; i += kLanes) store(out.at + i, change(load(a.at + i)...));
    trim(out, n_);
  }

  // The sum of `term(a, ...)` over the coefficients and their padding, modulo 2^16.
  template <class Term, class... Coefficients>
  TKEM_INLINE uint16_t sum(Term term, const Coefficients*... a) const {
    U16 sums{};
    for (size_t i = 0; i < n_; i += kLanes) sums += term(load(a + i)...);
    return fold_sum(sums);
  }
  [[nodiscard]] uint16_t sum(const Polynomial& a) const {
    return sum([](U16 value) { return value; }, a.at);
  }

  // `out` may be either operand.
  void multiply(Polynomial& out, const Polynomial& a, const Polynomial& b) const {
    alignas(U16) uint16_t matrix[2 * kRoom];
    Polynomial product;
    product_.make_matrix(matrix, a.at);
    std::fill_n(product.at, product_.padded(), 0);
    product_.multiply_add(product.at, matrix, b.at);
    map(
        out, [](U16 value) { return value & (kProductModulus - 1); }, product);
  }

  // Reduces modulo Phi and a power of two.
  void reduce_by_phi(Polynomial& a) const {
    map(
        a, [last = splat(a.at[n_ - 1])](U16 value) { return value - last; }, a);
  }

  // From [0, 2^13) to digits, modulo (3, Phi).
  void reduce_to_digits(Polynomial& a) const {
    map(
        a, [last = splat(a.at[n_ - 1])](U16 value) { return modulo_3(value + 2 * last); }, a);
  }

  void times_x_minus_1(Polynomial& a) const {
    const Polynomial before = a;
    a.at[0] = before.at[n_ - 1] - before.at[0];
    for (size_t i = 1; i < n_; ++i) a.at[i] = before.at[i - 1] - before.at[i];
  }

  // From b = 1 / a modulo (2, Phi) to the same modulo (q, Phi). Each of Newton's steps doubles the
  // number of right bits.
  void refine_inverse(Polynomial& b, const Polynomial& a) const {
    Polynomial other;
    for (int bits = 1; bits < p_.log_q; bits *= 2) {
      multiply(other, a, b);
      multiply(other, other, b);
      map(
          b, [](U16 old, U16 product) { return 2 * old - product; }, b, other);
    }
  }

  // A short signed polynomial that equals the digits m modulo (3, Phi); in HRSS a multiple of x
  // - 1.
  void lift(Polynomial& lifted, const Polynomial& m) const {
    if (!p_.hrss)
      return map(
          lifted, [](U16 digit) { return signed_digit(digit); }, m);
    // Adds the multiple of Phi that makes the sum 0, and divides by x - 1. Twice is minus,
    // modulo 3.
    const uint16_t added = modulo_3(splat(2 * ntru::inverse_modulo(p_.n, 3) * sum(m)))[0];
    uint16_t running = 0;
    for (size_t i = 0; i < n_; ++i) lifted.at[i] = running += 2 * (m.at[i] + added);
    trim(lifted, n_);
    map(
        lifted, [](U16 value) { return signed_digit(modulo_3(value)); }, lifted);
    times_x_minus_1(lifted);
  }

  // Returns the padding bits. The last coefficient is zero.
  uint16_t read(Polynomial& a, const uint8_t* from) const {
    unpack(a.at, from, p_.packed_bytes(), p_.log_q);
    const uint16_t padding = a.at[n_ - 1];
    trim(a, n_ - 1);
    return padding;
  }

  // The same, but the last coefficient makes the sum zero.
  uint16_t read_sum_zero(Polynomial& a, const uint8_t* from) const {
    const uint16_t padding = read(a, from);
    a.at[n_ - 1] = -sum(a);
    return padding;
  }

  // Drops the last coefficient.
  void write(uint8_t* to, Polynomial& a) const {
    a.at[n_ - 1] = 0;
    pack(to, p_.packed_bytes(), a.at, p_.log_q);
  }

  void read_digits(Polynomial& a, const uint8_t* from) const {
    // Lane i of this table, read from any place, divides twice a byte by 3^(i modulo 5).
    static constexpr auto kReciprocals = [] {
      std::array<uint16_t, kLanes + 5> table{};
      for (size_t i = 0; i < table.size(); ++i) {
        table[i] = (1 << 15) / std::array{1, 3, 9, 27, 81}[i % 5] + 1;
      }
      return table;
    }();
    for (size_t i = 0, bytes = p_.ternary_bytes(); i < bytes; ++i) {
      store<uint64_t>(a.at + 5 * i, from[i] * 0x0002000200020002U);
      a.at[5 * i + 4] = 2 * from[i];
    }
    trim(a, n_ - 1);
    for (size_t i = 0; i < n_; i += kLanes) {
      store(a.at + i, modulo_3(multiply_high(load(a.at + i), load(&kReciprocals[i % 5]))));
    }
  }

  // The last digit must be zero.
  void write_digits(uint8_t* to, const Polynomial& a) const {
    constexpr uint64_t kWeights = 1ULL << 48 | 3ULL << 32 | 9ULL << 16 | 27;
    for (size_t i = 0, bytes = p_.ternary_bytes(); i < bytes; ++i) {
      to[i] = (load<uint64_t>(a.at + 5 * i) * kWeights >> 48) + 81 * a.at[5 * i + 4];
    }
  }

  void trim(Polynomial& a, size_t from) const {
    for (size_t i = from, end = product_.padded(); i < end; i += kLanes) store(a.at + i, U16{});
  }

 private:
  ntru::Parameters p_;
  size_t n_;
  WrappingProduct product_;
};

}  // namespace tensorkem::cpu::TKEM_ISA::ntru_ring
