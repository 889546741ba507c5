#include "primitives/products/cpu/products.hpp"

#include <limits>

#include "core/error.hpp"
#include "core/sets.hpp"
#include "primitives/products/cpu/side_by_side.hpp"

namespace tensorkem::cpu::TKEM_ISA {
namespace {

using Plan = WrappingProduct::Plan;
using ring::Method;

// Wider vectors would be half empty, and come with an instruction that multiplies and adds.
constexpr bool kSplitsIntoLanes = kLanes <= side_by_side::kStep;
// Its sums and factors take 12 of 16 registers, or 21 of the 32 that the widest vectors have.
constexpr size_t kWidestLeaf = kSplitsIntoLanes ? 4 : 7;
constexpr size_t kSpare = (kSplitsIntoLanes ? 22 : 15) << 10;  // Numbers, for a whole plan.
constexpr size_t kLaneWays = 6;
constexpr size_t kLaneProducts = 15;

// Adds a square of Width vectors to the 32-bit sums of the even and of the odd outputs. Each run of
// diagonals is loaded once, and serves all the blocks that lie on it.
template <int Width>
TKEM_INLINE void add_square(U32 (&even)[Width], U32 (&odd)[Width], const uint16_t* t,
                            const uint16_t* s) {
  constexpr int kStep = kLanes;
  alignas(U16) uint16_t swapped[Width * kStep];  // The diagonals run against the vector.
  TKEM_UNROLL
  for (int i = 0; i < Width; ++i) store(swapped + i * kStep, swap_neighbours(load(s + i * kStep)));
#pragma GCC unroll 1
  for (int j = 0; j < kStep; j += 2) {
    U16 factors[Width];
    TKEM_UNROLL
    for (int i = 0; i < Width; ++i) {
      factors[i] = as<U16>(U32{} + load<uint32_t>(swapped + i * kStep + j));
    }
    TKEM_UNROLL
    for (int run = 2 - 2 * Width; run < 2 * Width; ++run) {
      const int diagonal = run >> 1;
      const U16 pairs = in_register(load(t + diagonal * kStep - j - 1 + (run & 1)));
      TKEM_UNROLL
      for (int row = 0; row < Width; ++row) {
        if (row - diagonal < 0 || row - diagonal >= Width) continue;
        U32& sum = (run & 1) != 0 ? odd[row] : even[row];
        sum = in_register(add_pair_products(sum, pairs, factors[row - diagonal]));
      }
    }
  }
}

// The same with one 16-bit product in each lane.
template <int Width>
TKEM_INLINE void add_square(U16 (&sums)[Width], const uint16_t* t, const uint16_t* s) {
  constexpr int kStep = kLanes;
#pragma GCC unroll 1
  for (int j = 0; j < Width * kStep; ++j) {
    TKEM_UNROLL
    for (int row = 0; row < Width; ++row) sums[row] += load(t + row * kStep - j) * s[j];
  }
}

// Writes a result, or adds it to what is there.
TKEM_INLINE void put(uint16_t* to, U16 value, bool add) {
  store(to, add ? load(to) + value : value);
}

template <int Width>
[[gnu::noinline]] void multiply_leaves(uint16_t* out, bool add, const uint16_t* t,
                                       const uint16_t* s, const Plan& plan) {
  const size_t size = plan.blocks * Width * kLanes;
  for (size_t i = 0; i < size; i += Width * kLanes) {
    U16 sums[Width] = {};
    if (plan.in_pairs) {
      U32 even[Width] = {};
      U32 odd[Width] = {};
      for (size_t j = 0; j < size; j += Width * kLanes) add_square(even, odd, t + i - j, s + j);
      TKEM_UNROLL
      for (int row = 0; row < Width; ++row) sums[row] = lower_halves(even[row], odd[row]);
    } else {
      for (size_t j = 0; j < size; j += Width * kLanes) add_square(sums, t + i - j, s + j);
    }
    TKEM_UNROLL
    for (int row = 0; row < Width; ++row) put(out + i + row * kLanes, sums[row], add);
  }
}

// One product in the tree of splits. `t` points to the main diagonal.
struct Node {
  uint16_t* out;
  bool add;
  const uint16_t* t;
  const uint16_t* s;
  size_t size;
  size_t level;
  uint16_t* spare;
};

void multiply(const Node& node, const Plan& plan);

// The sum of weights[k] * from[k * stride]. Unrolled, with constant weights.
template <size_t Count>
TKEM_INLINE U16 weighted(const int16_t (&weights)[Count], const uint16_t* from, ptrdiff_t stride) {
  U16 sum{};
  TKEM_UNROLL
  for (size_t k = 0; k < Count; ++k) {
    const int weight = weights[k];
    if (weight == 0) continue;
    const U16 term = load(from + static_cast<ptrdiff_t>(k) * stride);
    sum += weight == 1 ? term : weight == -1 ? -term : term * in_register(splat(weight));
  }
  return sum;
}

// Writes the diagonals of a split's product p, and then its vector: three parts in all.
template <const auto& Split>
TKEM_INLINE void evaluate(uint16_t* to, int p, const uint16_t* t, const uint16_t* s, size_t part) {
  const auto stride = static_cast<ptrdiff_t>(part);
  const uint16_t* const first_diagonal = t - Split.kWays * part;
  const uint16_t* const last_part = s + (Split.kWays - 1) * part;
  for (size_t i = 0; i < 2 * part; i += kLanes) {
    store(to + i, weighted(Split.matrix[p], first_diagonal + i, stride));
  }
  for (size_t i = 0; i < part; i += kLanes) {
    store(to + 2 * part + i, weighted(Split.vector[p], last_part + i, -stride));
  }
}

// `out` may be `products`, or lie a whole number of parts before it.
template <const auto& Split>
void combine(uint16_t* out, bool add, const uint16_t* products, size_t part) {
  for (size_t i = 0; i < part; i += kLanes) {
    U16 rows[Split.kWays];
    TKEM_UNROLL
    for (int row = 0; row < Split.kWays; ++row) {
      int16_t weights[Split.kProducts];
      TKEM_UNROLL
      for (int p = 0; p < Split.kProducts; ++p) weights[p] = Split.vector[p][row];
      rows[row] = weighted(weights, products + i, static_cast<ptrdiff_t>(part)) >> Split.lost_bits;
    }
    TKEM_UNROLL
    for (int row = 0; row < Split.kWays; ++row) put(out + row * part + i, rows[row], add);
  }
}

template <const auto& Split>
void multiply_split(const Node& node, const Plan& plan) {
  const size_t part = node.size / Split.kWays;
  uint16_t* const operands = node.spare;
  uint16_t* const products = operands + 3 * part;
  uint16_t* const spare = products + Split.kProducts * part;
  TKEM_UNROLL
  for (int p = 0; p < Split.kProducts; ++p) {
    evaluate<Split>(operands, p, node.t, node.s, part);
    multiply({products + p * part, false, operands + part, operands + 2 * part, part,
              node.level + 1, spare},
             plan);
  }
  combine<Split>(node.out, node.add, products, part);
}

constexpr size_t spare_in_lanes(size_t sixth) {
  return (6 + round_up(kLaneProducts, kLanes)) * sixth + side_by_side::Group::room_for(sixth);
}

// Splits three ways and then two, into 15 products, which are made side by side.
[[maybe_unused]] void multiply_in_lanes(const Node& node) {
  using ring::kSplit2;
  using ring::kToom3;
  const size_t third = node.size / 3;
  const size_t sixth = third / 2;
  uint16_t* const operands = node.spare;
  uint16_t* const products = operands + 3 * third;
  const side_by_side::Group group(sixth, products + round_up(kLaneProducts, kLanes) * sixth);
  TKEM_UNROLL
  for (size_t i = 0; i < kLaneProducts; ++i) {
    const auto place = static_cast<int>(i);
    if (i % 3 == 0) evaluate<kToom3>(operands, place / 3, node.t, node.s, third);
    evaluate<kSplit2>(group.row(i % kLanes), place % 3, operands + third, operands + 2 * third,
                      sixth);
    if (i % kLanes == kLanes - 1 || i == kLaneProducts - 1) {
      group.run(products + i / kLanes * kLanes * sixth);
    }
  }
  for (size_t p = 0; p < kToom3.kProducts; ++p) {
    combine<kSplit2>(products + p * third, false, products + 3 * p * sixth, sixth);
  }
  combine<kToom3>(node.out, node.add, products, third);
}

void multiply(const Node& node, const Plan& plan) {
  switch (plan.ways[node.level]) {
    case 2: return multiply_split<ring::kSplit2>(node, plan);
    case 3: return multiply_split<ring::kSplit3>(node, plan);
    case 4: return multiply_split<ring::kSplit4>(node, plan);
    default:
      if constexpr (kSplitsIntoLanes) {
        if (plan.in_lanes) return multiply_in_lanes(node);
      }
      with_set<kWidestLeaf>(plan.leaf - 1, [&](auto less) {
        multiply_leaves<less + 1>(node.out, node.add, node.t, node.s, plan);
      });
  }
}

size_t vectors_of(const Plan& plan) {
  size_t vectors = plan.blocks * plan.leaf;
  for (size_t level = 0; plan.ways[level] != 0; ++level) vectors *= plan.ways[level];
  return vectors;
}

void fit_leaves(Plan& plan, int n) {
  size_t vectors = divide_up(n, kLanes);
  for (size_t level = 0; plan.ways[level] != 0; ++level) {
    vectors = divide_up(vectors, plan.ways[level]);
  }
  if (plan.in_lanes) {
    plan.leaf = round_up(vectors * kLanes, kLaneWays * side_by_side::kStep) / kLanes;
  } else {
    plan.blocks = divide_up(vectors, kWidestLeaf);
    plan.leaf = divide_up(vectors, plan.blocks);
  }
}

constexpr size_t kUnusable = std::numeric_limits<size_t>::max();

// Of `add_square`, in vector instructions. With the widest vectors each run of diagonals
// crosses a cache line, so that a narrow square mostly waits for its loads.
constexpr size_t work_of_square(size_t leaf) {
  return leaf * kLanes * (kSplitsIntoLanes ? 4 * leaf + 2 : leaf + 12) / 2;
}

// An estimate in vector instructions.
size_t work_of(const Plan& plan, int n, uint32_t q) {
  constexpr size_t kProducts[] = {0, 0, ring::kSplit2.kProducts, ring::kSplit3.kProducts,
                                  ring::kSplit4.kProducts};
  constexpr size_t kWorkPerVector[] = {0, 0, 30, 70, 240};
  constexpr size_t kWorkPerCall = 40;
  constexpr size_t kLaneWorkPerVector = 190;
  size_t vectors = vectors_of(plan);
  if (vectors * kLanes > padded_room(n)) return kUnusable;
  size_t work = 0;
  size_t products = 1;
  size_t spare = 0;
  for (size_t level = 0; plan.ways[level] != 0; ++level) {
    const size_t ways = plan.ways[level];
    vectors /= ways;
    work += products * kWorkPerVector[ways] * vectors;
    products *= kProducts[ways];
    spare += (3 + kProducts[ways]) * vectors * kLanes;
    if (ways == 4) q <<= ring::kSplit4.lost_bits;
  }
  size_t leaf_work = plan.blocks * plan.blocks * work_of_square(plan.leaf);
  if (plan.in_lanes) {
    const size_t sixth = vectors * kLanes / kLaneWays;
    if (sixth > side_by_side::kLargest) return kUnusable;
    leaf_work = divide_up(kLaneProducts, kLanes) * side_by_side::work_of(sixth) +
                kLaneWorkPerVector * vectors;
    spare += spare_in_lanes(sixth);
    q <<= ring::kToom3.lost_bits;
  }
  if (spare > kSpare || q > ring::kMaxModulus) return kUnusable;
  return work + products * (leaf_work + kWorkPerCall);
}

// Tries at most one four-way and one three-way split, above any number of two-way ones.
Plan cheapest_plan(int n, uint32_t q) {
  Plan best;
  size_t least = kUnusable;
  for (int choice = 0; choice < (kSplitsIntoLanes ? 8 : 4); ++choice) {
    Plan plan{.in_lanes = (choice & 4) != 0};
    size_t levels = 0;
    if ((choice & 2) != 0) plan.ways[levels++] = 4;
    if ((choice & 1) != 0) plan.ways[levels++] = 3;
    do {
      fit_leaves(plan, n);
      if (const size_t work = work_of(plan, n, q); work < least) {
        least = work;
        best = plan;
      }
      plan.ways[levels++] = 2;
    } while (plan.leaf * kLanes >
             (plan.in_lanes ? kLaneWays * side_by_side::kLargest : 2 * kLanes));
  }
  return best;
}

Plan plan_for(int n, uint32_t q, Method method) {
  if (method == Method::kAuto) return cheapest_plan(n, q);
  expect(ring::serves(method, q) && !ring::needs_gpu(method), "a method that serves the product");
  Plan plan{.ways = {static_cast<uint8_t>(ring::ways_of(method))},
            .in_pairs = method != Method::kSchoolbook};
  fit_leaves(plan, n);
  return plan;
}

}  // namespace

WrappingProduct::WrappingProduct(ring::Ring ring, int n, uint32_t q, Method method)
    : ring_(ring), n_(n), plan_(plan_for(n, q, method)), vectors_(vectors_of(plan_)) {}

void WrappingProduct::make_matrix(uint16_t* matrix, const uint16_t* a) const {
  std::fill_n(matrix, padded() - n_, 0);
  std::fill_n(matrix + padded() + n_, padded() - n_, 0);
  write_diagonals(matrix + padded(), a, ring_, n_);
}

void WrappingProduct::multiply_add(uint16_t* sum, const uint16_t* matrix, const uint16_t* s) const {
  static_assert(kSpare >= 3 * padded_room(ring::kMaxDegree), "for a named method's one split");
  alignas(U16) uint16_t spare[kSpare];
  multiply({sum, true, matrix + padded(), s, padded(), 0, spare}, plan_);
}

void multiply_add_exactly(int64_t* sum, int weight, const uint16_t* t, const uint16_t* s,
                          size_t padded) {
  constexpr int kWidth = kExactStep / kLanes;
  constexpr size_t kTerms = 256;  // Of 2^15 * 255 each, which 32 bits can hold.
  for (size_t i = 0; i < padded; i += kExactStep) {
    for (size_t first = 0; first < padded; first += kTerms) {
      U32 even[kWidth] = {};
      U32 odd[kWidth] = {};
      for (size_t j = first; j < std::min(first + kTerms, padded); j += kExactStep) {
        add_square(even, odd, t + i - j, s + j);
      }
      const auto evens = as<std::array<int32_t, kExactStep / 2>>(std::to_array(even));
      const auto odds = as<std::array<int32_t, kExactStep / 2>>(std::to_array(odd));
      for (size_t k = 0; k < evens.size(); ++k) {
        sum[i + 2 * k] += int64_t{weight} * evens[k];
        sum[i + 2 * k + 1] += int64_t{weight} * odds[k];
      }
    }
  }
}

}  // namespace tensorkem::cpu::TKEM_ISA
