#include "schemes/ntru/stages.hpp"

#include "backend/target.hpp"
#include "schemes/ntru/cpu/fields.hpp"

namespace tensorkem {

using namespace cpu::TKEM_ISA;
using namespace ntru;
using namespace ntru_ring;

namespace {

constexpr size_t kSortedAtOnce = sizeof(I32) / sizeof(int32_t);

[[gnu::noinline]] void sample_independent(const Parameters& p, In coins, Out digits, size_t items) {
  const Ring ring(p);
  Polynomial a;
  for (size_t item = 0; item < items; ++item) {
    unpack(a.at, coins[item], coins.width, 8);
    ring.trim(a, coins.width);
    ring.map(
        a, [](U16 byte) { return modulo_3(byte); }, a);
    ring.write_digits(digits[item], a);
  }
}

// Compares word i + p with the words at i + (p << Steps), and so on down to i + 2p, for every i
// without bit p from `i` on. Then goes on with shorter chains, for the words nearer the end.
template <int Steps>
void merge_chains(I32* words, size_t count, size_t p, size_t i = 0) {
  for (; i + (p << Steps) < count; i = ((i | p) + 1) & ~p) {
    I32 lower = words[i + p];
    TKEM_UNROLL
    for (int step = Steps; step > 0; --step) order_signed(lower, words[i + (p << step)]);
    words[i + p] = lower;
  }
  if constexpr (Steps > 1) merge_chains<Steps - 1>(words, count, p, i);
}

// Sorts each lane by Batcher's merge exchange (Knuth, algorithm 5.2.2M), whose steps are fixed.
void sort_lanes(I32* words, size_t count) {
  for (size_t p = std::bit_floor(count - 1); p > 0; p /= 2) {
    for (size_t i = 0; i + p < count; i = ((i | p) + 1) & ~p) order_signed(words[i], words[i + p]);
    merge_chains<std::bit_width(size_t{kLargestN}) - 1>(words, count, p);
  }
}

// One item in each lane, so that the sorting network needs no shuffles.
[[gnu::noinline]] void sample_fixed_weight(const Parameters& p, In coins, Out digits, size_t first,
                                           size_t count) {
  const size_t n = p.n - 1;
  const size_t weight = p.weight();
  I32 words[kLargestN + 4];
  const uint8_t* rows[kSortedAtOnce];
  for (size_t lane = 0; lane < kSortedAtOnce; ++lane)
    rows[lane] = coins[first + std::min(lane, count - 1)];
  for (size_t i = 0, at = 0; i < n; i += 4, at += 4 * kShuffleBits / 8) {
    const auto from = [&](size_t byte) {
      U32 loaded;
      TKEM_UNROLL
      for (size_t lane = 0; lane < kSortedAtOnce; ++lane)
        loaded[lane] = load<uint32_t>(rows[lane] + at + byte);
      return loaded;
    };
    // Four runs of 30 bits, each moved to the top of its word.
    const U32 a = from(0);
    const U32 b = from(4);
    const U32 c = from(8);
    const U32 d = from(11);
    const U32 runs[] = {a << 2, a >> 28 | b << 4, b >> 26 | c << 6, d};
    TKEM_UNROLL
    for (size_t k = 0; k < 4; ++k) {
      const uint32_t digit = i + k < weight / 2 ? 1 : i + k < weight ? 2 : 0;
      words[i + k] = as<I32>((runs[k] & ~3U) | digit);
    }
  }
  std::fill_n(words + n, 4, I32{});
  sort_lanes(words, n);
  for (size_t byte = 0; byte < digits.width; ++byte) {
    I32 packed{};
    TKEM_UNROLL
    for (int k = 4; k >= 0; --k) packed = 3 * packed + (words[5 * byte + k] & 3);
    for (size_t lane = 0; lane < count; ++lane) digits[first + lane][byte] = packed[lane];
  }
}

// Negates the even coefficients of a signed polynomial if its neighbours correlate negatively.
void correlate_positively(const Ring& ring, Polynomial& a) {
  const uint16_t correlation = ring.sum([](U16 x, U16 y) { return x * y; }, a.at, a.at + 1);
  const U16 negated = alternate(shift_right_signed(splat(correlation), 15), U16{});
  ring.map(
      a, [negated](U16 value) { return (value ^ negated) - negated; }, a);
}

void make_signed(const Ring& ring, Polynomial& a) {
  ring.map(
      a, [](U16 digit) { return signed_digit(digit); }, a);
}

// The signed f and 3g of a key.
void read_pair(const Ring& ring, const Parameters& p, Polynomial& f, Polynomial& g,
               const uint8_t* pair) {
  ring.read_digits(f, pair);
  ring.read_digits(g, pair + p.ternary_bytes());
  make_signed(ring, f);
  make_signed(ring, g);
  if (p.hrss) {
    correlate_positively(ring, f);
    correlate_positively(ring, g);
    ring.times_x_minus_1(g);
  }
  ring.map(
      g, [](U16 value) { return 3 * value; }, g);
}

// Writes f and its inverse modulo 3.
void derive_ternary_parts(const Ring& ring, const DeriveKeys& stage, size_t items) {
  const Parameters& p = kSets[stage.set];
  const Out inverses = stage.secret.slice(p.ternary_bytes(), p.ternary_bytes());
  Polynomial f;
  Polynomial g;
  for (size_t item = 0; item < items; ++item) {
    read_pair(ring, p, f, g, stage.pair[item]);
    ring.map(
        f, [](U16 value) { return modulo_3(value + 3); }, f);
    ring.write_digits(stage.secret[item], f);
  }
  invert_all(
      Modulo3{ring}, items, inverses,
      [&](size_t item, Polynomial& a) { ring.read_digits(a, stage.secret[item]); },
      [&](size_t item, Polynomial& inverse) { ring.write_digits(inverses[item], inverse); });
}

// One inverse modulo q serves both keys: with v = 1 / (f g), h = v g g and 1 / h = v f f.
void derive_h(const Ring& ring, const DeriveKeys& stage, size_t items) {
  const Parameters& p = kSets[stage.set];
  const Out h_inverse = stage.secret.from(2 * p.ternary_bytes());
  const ModuloQ field{ring};
  Polynomial f;
  Polynomial g;
  const auto product = [&](size_t item, Polynomial& fg) {
    read_pair(ring, p, f, g, stage.pair[item]);
    field.multiply(fg, f, g);
  };
  invert_all(field, items, h_inverse, product, [&](size_t item, Polynomial& v) {
    Polynomial other;
    ring.multiply(other, v, g);
    ring.multiply(other, other, g);
    ring.write(stage.h[item], other);
    ring.multiply(other, v, f);
    field.multiply(other, other, f);
    ring.write(h_inverse[item], other);
  });
}

}  // namespace

template <>
void execute<Target::TKEM_TARGET>(const SamplePair& stage, const Batch& batch) {
  const Parameters& p = kSets[stage.set];
  sample_independent(p, stage.coins.first(p.n - 1), stage.pair.first(p.ternary_bytes()),
                     batch.count);
  const In coins = stage.coins.from(p.n - 1);
  const Out digits = stage.pair.last(p.ternary_bytes());
  if (p.hrss) return sample_independent(p, coins, digits, batch.count);
  for (size_t first = 0; first < batch.count; first += kSortedAtOnce) {
    sample_fixed_weight(p, coins, digits, first, std::min(kSortedAtOnce, batch.count - first));
  }
}

template <>
void execute<Target::TKEM_TARGET>(const DeriveKeys& stage, const Batch& batch) {
  const Ring ring(kSets[stage.set]);
  derive_ternary_parts(ring, stage, batch.count);
  derive_h(ring, stage, batch.count);
}

template <>
void execute<Target::TKEM_TARGET>(const Encrypt& stage, const Batch& batch) {
  const Parameters& p = kSets[stage.set];
  const Ring ring(p);
  Polynomial c;
  Polynomial small;
  Polynomial lifted;
  for (size_t item = 0; item < batch.count; ++item) {
    ring.read_sum_zero(c, stage.h[item]);
    ring.read_digits(small, stage.message[item]);
    make_signed(ring, small);
    ring.multiply(c, c, small);
    ring.read_digits(small, stage.message[item] + p.ternary_bytes());
    ring.lift(lifted, small);
    ring.map(
        c, [](U16 product, U16 m) { return product + m; }, c, lifted);
    ring.write(stage.ciphertext[item], c);
  }
}

template <>
void execute<Target::TKEM_TARGET>(const Decrypt& stage, const Batch& batch) {
  const Parameters& p = kSets[stage.set];
  const Ring ring(p);
  const U16 q = splat(1 << p.log_q);
  Polynomial c;
  Polynomial m;
  Polynomial other;
  for (size_t item = 0; item < batch.count; ++item) {
    uint32_t faults = ring.read_sum_zero(c, stage.ciphertext[item]);

    // m = c f, centred, times 1 / f. Centring takes away q / 2, and modulo 3 that adds q.
    ring.read_digits(other, stage.secret[item]);
    make_signed(ring, other);
    ring.multiply(m, c, other);
    ring.map(
        m, [q](U16 value) { return modulo_3(((value + (q >> 1)) & (q - 1)) + q); }, m);
    ring.read_digits(other, stage.secret[item] + p.ternary_bytes());
    ring.multiply(m, m, other);
    ring.reduce_to_digits(m);
    ring.write_digits(stage.message[item] + p.ternary_bytes(), m);
    if (!p.hrss) {
      faults |= ring.sum([](U16 digit) { return digit & 1; }, m.at) ^ p.weight() / 2;
      faults |= ring.sum([](U16 digit) { return digit >> 1; }, m.at) ^ p.weight() / 2;
    }

    // r = (c - Lift(m)) / h, which must be ternary modulo q. It is held as r + 1.
    ring.lift(other, m);
    ring.map(
        c, [](U16 value, U16 lifted) { return value - lifted; }, c, other);
    ring.read(other, stage.secret[item] + 2 * p.ternary_bytes());
    ring.multiply(c, c, other);
    ring.reduce_by_phi(c);
    ring.map(
        c, [q](U16 r) { return (r + 1) & (q - 1); }, c);
    faults |= ring.sum([](U16 value) { return greater_signed(value, splat(2)); }, c.at);
    ring.map(
        c, [](U16 value) { return modulo_3(value + 2); }, c);
    ring.write_digits(stage.message[item], c);

    if (stage.rejected) *stage.rejected[item] = static_cast<uint8_t>(nonzero_mask(faults));
    fail_if(faults, stage.status, item, TKEM_ITEM_INVALID_CIPHERTEXT);
  }
}

}  // namespace tensorkem
