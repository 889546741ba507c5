#include "backend/cuda/borrowed.hpp"
#include "primitives/products/gpu/matrices.hpp"
#include "schemes/frodo/gpu/matrix.cuh"
#include "schemes/frodo/gpu/packing.cuh"
#include "schemes/frodo/gpu/products.hpp"

namespace tensorkem::cuda::lwe {

// A warp makes an item's A, and multiplies it from the left or from the right.
template <class Rows, bool FromLeft>
struct GeneratedProductKernel {
  static constexpr int kThreads = tuning::kFourBlocks.threads;
  static constexpr int kBlocks = tuning::kFourBlocks.blocks;
  In seed;
  Out noise;  // The small matrix, and then the sums.
  int n;
  int breadth;  // The small matrix's other dimension.
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ typename Rows::Shared shared;
    using Tile = std::conditional_t<FromLeft, typename Rows::LeftTile, RowTile<Rows::kColumns>>;
    __shared__ Tile tiles[kThreads / kWarp];
    shared.fill();
    auto& tile = tiles[warp_in_block()];
    const uint32_t item = warp_in_grid();
    if (item >= count) return;
    Rows rows(shared, *reinterpret_cast<const Seed*>(seed[item]));
    auto* const small = reinterpret_cast<uint16_t*>(noise[item]);
    for_each_tile(rows, tile, n, [&](int row, int column) {
      if constexpr (FromLeft) {
        add_left_product(small + breadth * n, small, breadth, n, tile, row, column);
      } else {
        add_right_product(small + breadth * n, small, breadth, n, tile, row, column);
      }
    });
  }
};

// E'' += S' B, for distinct keys. This is under a hundredth of their work.
struct KeyProductKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  frodo::Parameters p;
  In b;
  Out noise;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = warp_in_grid();
    if (item >= count) return;
    auto* const small = reinterpret_cast<uint16_t*>(noise[item]);
    const uint8_t* const packed = b[item];
    for (int entry = lane_id(); entry < p.mbar * p.nbar; entry += kWarp) {
      const uint16_t* const row = small + entry / p.nbar * p.n;
      uint32_t sum = 0;
#pragma unroll 4
      for (int k = 0; k < p.n; ++k)
        sum += row[k] * packed_entry(packed, p.log_q, k * p.nbar + entry % p.nbar);
      small[2 * p.mbar * p.n + entry] += static_cast<uint16_t>(sum);
    }
  }
};

// Writes out one key's A and then B. A thread makes a row of each.
template <class Rows>
struct StoreMatricesKernel {
  static constexpr int kThreads = tuning::kNarrow.threads;
  frodo::Parameters p;
  const uint8_t* public_key;
  uint16_t* matrices;

  TKEM_DEVICE void operator()() const {
    __shared__ typename Rows::Shared shared;
    shared.fill();
    const int row = min(static_cast<int>(thread_in_grid()), p.n - 1);  // Spare threads repeat it.
    Rows rows(shared, *reinterpret_cast<const Seed*>(public_key));
    rows.start(row);
    auto* const pairs = reinterpret_cast<uint32_t*>(matrices + row * p.n);
    for (int column = 0; column < p.n; column += Rows::kColumns) {
      uint64_t words[Rows::kColumns / 4];
      rows.next(words);
#pragma unroll
      for (int i = 0; i < Rows::kColumns / 2; ++i) {
        if (column + 2 * i < p.n)
          pairs[column / 2 + i] = static_cast<uint32_t>(words[i / 2] >> 32 * (i % 2));
      }
    }
    for (int i = row * p.nbar; i < (row + 1) * p.nbar; ++i) {
      matrices[p.n * p.n + i] =
          static_cast<uint16_t>(packed_entry(public_key + frodo::kSeedABytes, p.log_q, i));
    }
  }
};

template <class Body>
void with_generator(const frodo::Parameters& p, const Body& body) {
  p.generator == frodo::Generator::kAes ? body(std::type_identity<AesRows>{})
                                        : body(std::type_identity<ShakeRows>{});
}

// With one key for all items, the products are those of one tall matrix. Returns false if the GPU
// has no room for the key's matrices.
bool add_shared_products(const frodo::Encrypt& stage, const Batch& batch) {
  const frodo::Parameters& p = frodo::kSets[stage.set];
  const size_t n = p.n;
  const Borrowed memory(2 * n * (n + p.nbar), batch);
  if (memory.data() == nullptr) return false;

  with_generator(p, [&]<class Rows>(std::type_identity<Rows>) {
    launch(StoreMatricesKernel<Rows>{p, stage.public_key.data,
                                     reinterpret_cast<uint16_t*>(memory.data())},
           n, batch);
  });
  const size_t small_bytes = 2 * n * p.mbar;
  const auto add_product = [&](size_t columns, const uint8_t* matrix, Out sums) {
    add_small_product({ring::kMaxModulus,
                       static_cast<size_t>(p.mbar),
                       n,
                       columns,
                       {stage.noise.first(small_bytes)},
                       {{matrix, 2 * n * columns}},
                       sums},
                      batch);
  };
  add_product(n, memory.data(), stage.noise.slice(small_bytes, small_bytes));
  add_product(p.nbar, memory.data() + 2 * n * n, stage.noise.from(2 * small_bytes));
  return true;
}

void add_key_product(const frodo::DeriveKeys& stage, const Batch& batch) {
  const frodo::Parameters& p = frodo::kSets[stage.set];
  with_generator(p, [&]<class Rows>(std::type_identity<Rows>) {
    launch(GeneratedProductKernel<Rows, false>{stage.seed_a, stage.noise, p.n, p.nbar,
                                               count_of(batch)},
           kWarp * batch.count, batch);
  });
}

void add_ciphertext_products(const frodo::Encrypt& stage, const Batch& batch) {
  const In& key = stage.public_key;
  if (key.stride == 0 && batch.count >= tuning::kFewestForStoringAMatrix &&
      add_shared_products(stage, batch))
    return;
  const frodo::Parameters& p = frodo::kSets[stage.set];
  with_generator(p, [&]<class Rows>(std::type_identity<Rows>) {
    launch(GeneratedProductKernel<Rows, true>{key, stage.noise, p.n, p.mbar, count_of(batch)},
           kWarp * batch.count, batch);
  });
  launch(KeyProductKernel{p, key.from(frodo::kSeedABytes), stage.noise, count_of(batch)},
         kWarp * batch.count, batch);
}

}  // namespace tensorkem::cuda::lwe
