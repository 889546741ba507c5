// Multiples of a public point, with which a multiplication takes 64 additions and no doubling.
//
// They lie on the Edwards form -x^2 + y^2 = 1 + d x^2 y^2, where y = (u - 1) / (u + 1). Its law of
// addition has no exceptions, so points of small order need no care. Points of the twist have no x.
#pragma once

#include "primitives/x25519/curve.hpp"

namespace tensorkem::x25519 {

struct Table {
  static constexpr int kWindows = 64;
  static constexpr int kLargestDigit = 8;

  // Halving the first two saves the addition a doubling.
  struct Entry {
    Packed sum;         // (y + x) / 2
    Packed difference;  // (y - x) / 2
    Packed product;     // d x y
  };
  using Window = Entry[kLargestDigit + 1];

  Window windows[kWindows];  // [i][j] is j 16^i P.
  uint64_t is_on_curve;      // If not, the entries mean nothing.
};

// The table of u = 9, in host memory. It is made at the first call.
const Table& base_table();

// Extended coordinates: x = X / Z, y = Y / Z and x y = T / Z. All are tight.
template <class F>
struct EdwardsPoint {
  F x, y, z, t;

  // The addition of Hisil, Wong, Carter and Dawson, from the four products that involve both
  // points. Where `negate` is set, c counts as -c.
  TKEM_INLINE static EdwardsPoint sum_from(const F& a, const F& b, const F& c, const F& d,
                                           typename F::Word negate = {}) {
    const F e = b - a;
    const F h = b + a;
    const F f = F::select(negate, d + c, d - c);
    const F g = F::select(negate, d - c, d + c);
    return {e * f, g * h, f * g, e * h};
  }
};

// k P. Every entry of every window is read, whatever the scalar.
template <class F>
TKEM_INLINE Point<F> multiply_with(const Table& table, Scalar<F> k) {
  using Word = typename F::Word;
  EdwardsPoint<F> p{constant<F>(0), constant<F>(1), constant<F>(1), constant<F>(0)};
  Word carry{};
  TKEM_KEEP_LOOP
  for (const Table::Window& window : table.windows) {
    // Digits run from -7 to 8. The top nibble is at most 7, so no carry is left.
    const Word digit = k.take_low_nibble() + carry;
    carry = (digit + 7) >> 4;
    const Word negative = F::hide(0 - carry);
    const Word size = digit ^ ((digit ^ (16 - digit)) & negative);

    typename F::Words picked[3] = {};
#ifdef __CUDA_ARCH__
#pragma unroll 3  // The loads of a whole window would not fit in the registers.
#else
    TKEM_EACH_LIMB
#endif
    for (uint32_t j = 0; j <= Table::kLargestDigit; ++j) {
      const Word wanted = zero_mask<F>(size ^ j);
      const typename F::Words entry[] = {F::broadcast(window[j].sum),
                                         F::broadcast(window[j].difference),
                                         F::broadcast(window[j].product)};
      TKEM_EACH_LIMB
      for (size_t w = 0; w < entry[0].size(); ++w) {
        TKEM_EACH_LIMB
        for (int part = 0; part < 3; ++part) picked[part][w] |= entry[part][w] & wanted;
      }
    }
    const F sum = F::decode(picked[0]);
    const F difference = F::decode(picked[1]);
    p = EdwardsPoint<F>::sum_from((p.y - p.x) * F::select(negative, sum, difference),
                                  (p.y + p.x) * F::select(negative, difference, sum),
                                  p.t * F::decode(picked[2]), p.z, negative);
  }
  const F one = constant<F>(1);
  return {(p.z + p.y) * one, (p.z - p.y) * one};
}

// Makes a table's windows, for a field of one lane. All that it sees is public.
template <class F>
class TableMaker {
 public:
  TKEM_INLINE explicit TableMaker(const F& u) {
    const F one = constant<F>(1);
    d_ = (constant<F>(0) - constant<F>(kA24)) * inverted(constant<F>(kA24 + 1));
    const F y = (u - one) * inverted(u + one);
    const F yy = y.squared();
    const F xx = (yy - one) * inverted(d_ * yy + one);
    // p is 5 modulo 8, so this is a root of xx, or of its negative if there is one at all.
    F x = xx * root_power(xx);
    if (!equal(x.squared(), xx)) x = x * (root_power(constant<F>(2)).squared() * constant<F>(2));
    is_on_curve_ = equal(x.squared(), xx) && is_zero((u + one) * one) == 0;
    point_ = {x, y, one, x * y};
  }

  [[nodiscard]] TKEM_INLINE bool is_on_curve() const { return is_on_curve_; }

  // Multiplies the point by 16 for each window.
  TKEM_INLINE void advance(int windows) {
    TKEM_KEEP_LOOP
    for (int i = 0; i < 4 * windows; ++i) point_ = add(point_, point_);
  }

  // The entries serve as scratch, so that all eight share one inversion.
  TKEM_INLINE void fill(Table::Window& window) const {
    const F one = constant<F>(1);
    EdwardsPoint<F> multiple{constant<F>(0), one, one, constant<F>(0)};
    F product = one;
    TKEM_KEEP_LOOP
    for (Table::Entry& entry : window) {
      const F twice_z = (multiple.z + multiple.z) * one;
      entry = {packed(multiple.x * product), packed(multiple.y * product), packed(twice_z)};
      product = product * twice_z;
      multiple = add(multiple, point_);
    }
    F reciprocal = inverted(product);
    const F four_d = d_ * constant<F>(4);
    TKEM_KEEP_LOOP
    for (int j = Table::kLargestDigit; j >= 0; --j) {
      const F half_x = unpacked(window[j].sum) * reciprocal;
      const F half_y = unpacked(window[j].difference) * reciprocal;
      reciprocal = reciprocal * unpacked(window[j].product);
      window[j] = {packed((half_y + half_x) * one), packed((half_y - half_x) * one),
                   packed(half_x * half_y * four_d)};
    }
  }

 private:
  TKEM_CALL static F root_power(F x) { return power_for_roots(x); }
  TKEM_INLINE static F inverted(const F& x) { return inverse(x, root_power(x)); }
  TKEM_INLINE static bool equal(const F& a, const F& b) {
    return is_zero((a - b) * constant<F>(1)) != 0;
  }
  TKEM_INLINE static Packed packed(const F& a) { return __builtin_bit_cast(Packed, a.encode()); }
  TKEM_INLINE static F unpacked(const Packed& a) {
    return F::decode(__builtin_bit_cast(typename F::Words, a));
  }

  [[nodiscard]] TKEM_INLINE EdwardsPoint<F> add(const EdwardsPoint<F>& p,
                                                const EdwardsPoint<F>& q) const {
    return EdwardsPoint<F>::sum_from((p.y - p.x) * (q.y - q.x), (p.y + p.x) * (q.y + q.x),
                                     (p.t + p.t) * (q.t * d_), (p.z + p.z) * q.z);
  }

  F d_;
  EdwardsPoint<F> point_;
  bool is_on_curve_;
};

template <class F>
TKEM_INLINE void make_table(Table& table, const F& u) {
  TableMaker<F> maker(u);
  table.is_on_curve = maker.is_on_curve();
  for (int i = 0; i < Table::kWindows && maker.is_on_curve(); ++i, maker.advance(1)) {
    maker.fill(table.windows[i]);
  }
}

}  // namespace tensorkem::x25519
