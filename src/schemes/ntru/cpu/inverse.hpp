// Inverses modulo (2, Phi) and (3, Phi), by the division steps of Bernstein and Yang, whose number
// is fixed. A coefficient takes one bit of a word in each plane.
#pragma once

#include "schemes/ntru/cpu/ring.hpp"

namespace tensorkem::cpu::TKEM_ISA::ntru_ring {

// Digits modulo Prime. Plane k has a 1 where the digit is k + 1.
template <int Prime>
struct Digits {
  std::array<uint64_t, Prime - 1> planes;

  template <class Change>
  TKEM_INLINE Digits each_plane(Change change) const {
    Digits changed;
    TKEM_UNROLL
    for (size_t k = 0; k < planes.size(); ++k) changed.planes[k] = change(planes[k], k);
    return changed;
  }

  [[nodiscard]] TKEM_INLINE uint64_t nonzero() const { return planes.front() | planes.back(); }

  // The lowest digit, in all places.
  [[nodiscard]] TKEM_INLINE Digits lowest() const {
    return each_plane([](uint64_t plane, size_t) { return 0 - uint64_t{opaque(plane & 1)}; });
  }

  [[nodiscard]] TKEM_INLINE Digits replaced(uint64_t mask, const Digits& by) const {
    return each_plane(
        [&](uint64_t plane, size_t k) { return (by.planes[k] & mask) | (plane & ~mask); });
  }
};

TKEM_INLINE Digits<2> operator*(Digits<2> a, Digits<2> b) { return {a.planes[0] & b.planes[0]}; }
TKEM_INLINE Digits<2> operator-(Digits<2> a, Digits<2> b) { return {a.planes[0] ^ b.planes[0]}; }

TKEM_INLINE Digits<3> operator*(Digits<3> a, Digits<3> b) {
  return {(a.planes[0] & b.planes[0]) | (a.planes[1] & b.planes[1]),
          (a.planes[0] & b.planes[1]) | (a.planes[1] & b.planes[0])};
}

TKEM_INLINE Digits<3> operator-(Digits<3> a, Digits<3> b) {
  const uint64_t mixed = (a.planes[0] | b.planes[0]) ^ (a.planes[1] | b.planes[1]);
  return {(a.planes[1] | b.planes[0]) ^ mixed, (a.planes[0] | b.planes[1]) ^ mixed};
}

template <int Prime>
class Inversion {
 public:
  explicit Inversion(size_t n) : n_(n), words_(divide_up(n, 64)) {}

  // In place. Reads the low Prime - 1 bits of each coefficient as a digit; the last must be zero.
  [[gnu::noinline]] void invert(Polynomial& a) const {
    Sliced g{};
    Sliced v{};
    Sliced f{};
    Sliced w{};
    for_digits(n_, [&](size_t /*i*/, size_t word, size_t bit) {  // Phi has n ones.
      f[word].planes[0] |= uint64_t{1} << bit;
    });
    for_digits(n_ - 1, [&](size_t i, size_t word, size_t bit) {
      for (int k = 0; k < Prime - 1; ++k) g[word].planes[k] |= (uint64_t{a.at[i]} >> k & 1) << bit;
    });
    w[0].planes[0] = 1;

    uint64_t delta = 1;
    for (size_t step = 0; step < 2 * n_ - 3; ++step) {
      const Digits<Prime> ratio = g[0].lowest() * f[0].lowest();  // A unit is its own inverse.
      const uint64_t swap = 0 - uint64_t{opaque(ratio.nonzero() & -delta >> 63)};
      delta = (delta ^ swap) - swap + 1;
      eliminate(f, g, ratio, swap);
      accumulate(v, w, ratio, swap);
    }

    for (size_t word = 0; word < words_; ++word) v[word] = v[word] * f[0].lowest();
    for_digits(n_ - 1, [&](size_t i, size_t word, size_t bit) {
      a.at[i] = 0;
      for (int k = 0; k < Prime - 1; ++k) a.at[i] |= (v[word].planes[k] >> bit & 1) << k;
    });
  }

 private:
  // Place j is bit j / words_ of word j % words_, so a shift by one place only moves words.
  using Sliced = std::array<Digits<Prime>, divide_up(kLargestN, 64)>;

  // The steps work on reversed polynomials.
  template <class Visit>
  void for_digits(size_t count, Visit visit) const {
    for (size_t bit = 0, left = count; left != 0; ++bit) {
      for (size_t word = 0; word < words_ && left != 0; ++word) visit(--left, word, bit);
    }
  }

  // (f, g) = (g if `swap` else f, (g - ratio f) / x)
  TKEM_INLINE void eliminate(Sliced& f, Sliced& g, Digits<Prime> ratio, uint64_t swap) const {
    const auto step = [&](size_t word) {
      return g[word] - ratio * std::exchange(f[word], f[word].replaced(swap, g[word]));
    };
    const Digits<Prime> first = step(0);
    const size_t words = words_;
    for (size_t word = 1; word < words; ++word) g[word - 1] = step(word);
    g[words - 1] = first.each_plane([](uint64_t plane, size_t) { return plane >> 1; });
  }

  // (v, w) = (w if `swap` else x v, w - ratio x v)
  TKEM_INLINE void accumulate(Sliced& v, Sliced& w, Digits<Prime> ratio, uint64_t swap) const {
    const size_t words = words_;
    Digits<Prime> moved =
        v[words - 1].each_plane([](uint64_t plane, size_t) { return plane << 1; });
    for (size_t word = 0; word < words; ++word) {
      const Digits<Prime> next = std::exchange(v[word], moved.replaced(swap, w[word]));
      w[word] = w[word] - ratio * moved;
      moved = next;
    }
  }

  size_t n_;
  size_t words_;
};

}  // namespace tensorkem::cpu::TKEM_ISA::ntru_ring
