// The lattice kernels of Saber and Scabbard, over any way to multiply. One warp does all the
// arithmetic of an item, and a lane handles eight adjacent coefficients at a time.
#pragma once

#include "primitives/products/gpu/fixed.cuh"
#include "schemes/saber/stages.hpp"

namespace tensorkem::cuda::lwr {

// Eight coefficients of a secret, from `Mu` random bits each, as signed bytes.
template <int Mu, bool LosesThirdBytes>
TKEM_DEVICE uint2 sample_small(const uint8_t* noise, int index) {
  auto bits = load_bits<8 * Mu>(noise, index);
  if constexpr (LosesThirdBytes) {
    static_assert(Mu == 6);
    bits[0] &= 0xFF00FFFF;
    bits[1] &= 0xFF;
  }
  constexpr uint32_t kEachByte = 0x01010101;
  uint32_t words[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    // Weights of the low halves and of the high halves, a byte for each of four coefficients.
    uint32_t weights[2] = {};
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const auto field = [&](int i) {
        return bits_from(bits, Mu * (4 * half + i) + side * Mu / 2);
      };
      const uint32_t fields = Mu == 8 ? field(0)
                                      : join_halves(__byte_perm(field(0), field(1), 0x40),
                                                    __byte_perm(field(2), field(3), 0x40));
#pragma unroll
      for (int bit = 0; bit < Mu / 2; ++bit) weights[side] += fields >> bit & kEachByte;
    }
    words[half] = (weights[0] + 0x80 * kEachByte - weights[1]) ^ 0x80 * kEachByte;
  }
  return {words[0], words[1]};
}

TKEM_DEVICE Octet sign_extended(uint2 bytes) {
  const auto pair = [](uint32_t word, uint32_t pick) {
    return __vadd2(__byte_perm(word ^ 0x80808080, 0, pick), in_both_halves(0xFF80));
  };
  return {pair(bytes.x, 0x4140), pair(bytes.x, 0x4342), pair(bytes.y, 0x4140),
          pair(bytes.y, 0x4342)};
}

// Eight stored coefficients as signed bytes. Sets bits of `misfits` for those that do not fit.
template <int Bits>
TKEM_DEVICE uint2 load_small(const uint8_t* stored, int index, uint32_t& misfits) {
  Octet values = load_fields<Bits, 8>(stored, index);
#pragma unroll
  for (uint32_t& pair : values) {
    if constexpr (Bits > 8) {
      misfits |= (pair + in_both_halves(0x80)) & in_both_halves(low_bits(Bits) & ~0xFFU);
    } else {
      constexpr uint32_t kSign = 1 << (Bits - 1);
      pair = (pair ^ in_both_halves(kSign)) + in_both_halves(0x100 - kSign);
    }
  }
  return hankel::limb_of(values, 0);
}

// (sums + addend - (less << LessShift)) >> Shift. Bits above those that a field keeps are
// arbitrary.
template <int Shift, int LessShift = 0>
TKEM_DEVICE Octet rounded(Octet sums, int addend, const Octet& less = {}) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t offset = in_both_halves(0x8000 + addend) - (less[i] << LessShift);
    sums[i] = __vadd2(sums[i], offset) >> Shift;
  }
  return sums;
}

// What the three kernels share. `Products` has a row for each polynomial that they make.
template <size_t Set, class Products>
struct LatticeKernel {
  static constexpr saber::Parameters kSet = saber::kSets[Set];
  static constexpr int kThreads = Products::kThreads;
  static constexpr int kRank = kSet.rank;
  static constexpr int kOctets = kSet.n / 8;  // In a polynomial.
  static constexpr int kMessageOctets = 32 / kSet.eb;
  static constexpr int kEq = kSet.eq;
  static constexpr int kEp = kSet.ep;
  static constexpr int kEt = kSet.et;
  static constexpr int kEb = kSet.eb;
  static constexpr int kEs = kSet.es;
  static constexpr size_t kNoiseBytes = kSet.vector_bytes(kSet.mu);
  static constexpr int kH1 = kSet.h1();
  static constexpr int kH2 = kSet.h2();

  struct alignas(16) Workspace {
    typename Products::Workspace products;
    uint8_t staged[kWarp * 16];
  };

  // Calls `body(item, products, staged)` for this warp's item.
  template <class Body>
  TKEM_DEVICE static void with_item(uint32_t count, ring::Method method, const Body& body) {
    __shared__ Workspace workspaces[kThreads / kWarp];
    Workspace& workspace = workspaces[warp_in_block()];
    const uint32_t item = warp_in_grid();
    if (item >= count) return;
    Products products(workspace.products, method);
    body(item, products, workspace.staged);
    wipe_shared(workspace);
  }

  TKEM_DEVICE static uint2 secret_at(const uint8_t* noise, int index) {
    return sample_small<kSet.mu, kSet.loses_third_bytes>(noise, index);
  }

  // Appends the low `Bits` bits of the values `octet(0)` to `octet(Count - 1)`.
  template <int Bits, int Count, class Values>
  TKEM_DEVICE static void write(Writer& writer, uint8_t* staged, const Values& octet) {
#pragma unroll 1
    for (int first = 0; first + kWarp <= Count; first += kWarp) {
      store_octet<Bits>(staged, lane_id(), octet(first + lane_id()));
      writer.append<kWarp * Bits>(staged);
    }
    if constexpr (constexpr int kRest = Count % kWarp; kRest != 0) {
      if (lane_id() < kRest) store_octet<Bits>(staged, lane_id(), octet(Count - kRest + lane_id()));
      writer.append<kRest * Bits, uint2>(staged);
    }
  }

  TKEM_DEVICE static void write_rounded_vector(Writer& writer, uint8_t* staged,
                                               const uint16_t* sums) {
    write<kEp, kRank * kOctets>(writer, staged,
                                [&](int i) { return rounded<kEq - kEp>(octet_at(sums, i), kH1); });
  }
};

template <size_t Set, class Products>
struct DeriveKeysKernel : LatticeKernel<Set, Products> {
  using Base = LatticeKernel<Set, Products>;
  using Base::kEq, Base::kEs, Base::kOctets, Base::kRank;
  saber::DeriveKeys stage;
  uint32_t count;
  ring::Method method;

  TKEM_DEVICE void operator()() const {
    Base::with_item(count, method, [&](uint32_t item, Products& products, uint8_t* staged) {
      prefetch_row(stage.matrix, item);
      const uint8_t* const matrix = stage.matrix[item];
      const uint8_t* const noise = stage.noise[item];
      Writer secret(stage.s[item]);
      Base::template write<kEs, kRank * kOctets>(
          secret, staged, [&](int i) { return sign_extended(Base::secret_at(noise, i)); });
#pragma unroll 1
      for (int j = 0; j < kRank; ++j) {
        products.add_column([&](int i) { return Base::secret_at(noise, j * kOctets + i); },
                            [&](int row, int i) {
                              return load_fields<kEq, 8>(matrix, (j * kRank + row) * kOctets + i);
                            });
      }
      Writer open(stage.b[item]);
      Base::write_rounded_vector(open, staged, products.finish());
      if (stage.wipes_spent) wipe_spent<Base::kNoiseBytes>(noise);
    });
  }
};

// The public key is one more row of the matrix.
template <size_t Set, class Products>
struct EncryptKernel : LatticeKernel<Set, Products> {
  using Base = LatticeKernel<Set, Products>;
  using Base::kEb, Base::kEp, Base::kEq, Base::kEt, Base::kOctets, Base::kRank;
  saber::Encrypt stage;
  uint32_t count;
  ring::Method method;

  TKEM_DEVICE void operator()() const {
    Base::with_item(count, method, [&](uint32_t item, Products& products, uint8_t* staged) {
      for (const In* rows :
           {&stage.matrix, &stage.b, &stage.noise, &stage.message, &stage.ciphertext.expected}) {
        prefetch_row(*rows, item);
      }
      const uint8_t* const matrix = stage.matrix[item];
      const uint8_t* const b = stage.b[item];
      const uint8_t* const noise = stage.noise[item];
#pragma unroll 1
      for (int j = 0; j < kRank; ++j) {
        products.add_column([&](int i) { return Base::secret_at(noise, j * kOctets + i); },
                            [&](int row, int i) {
                              return row < kRank ? load_fields<kEq, 8>(
                                                       matrix, (row * kRank + j) * kOctets + i)
                                                 : load_fields<kEp, 8>(b, j * kOctets + i);
                            });
      }
      const uint16_t* const sums = products.finish();
      Writer ciphertext(stage.ciphertext, item);
      Base::write_rounded_vector(ciphertext, staged, sums);
      Base::template write<kEt, kOctets>(ciphertext, staged, [&](int i) {
        const Octet message = load_fields<kEb, 8>(stage.message[item], i % Base::kMessageOctets);
        return rounded<kEp - kEt, kEp - kEb>(octet_at(sums, kRank * kOctets + i), Base::kH1,
                                             message);
      });
      ciphertext.finish(stage.ciphertext, item);
      if (stage.wipes_spent) wipe_spent<Base::kNoiseBytes>(noise);
    });
  }
};

template <size_t Set, class Products>
struct DecryptKernel : LatticeKernel<Set, Products> {
  using Base = LatticeKernel<Set, Products>;
  using Base::kEb, Base::kEp, Base::kEs, Base::kEt, Base::kMessageOctets, Base::kOctets,
      Base::kRank;
  saber::Decrypt stage;
  uint32_t count;
  ring::Method method;

  TKEM_DEVICE void operator()() const {
    Base::with_item(count, method, [&](uint32_t item, Products& products, uint8_t* staged) {
      prefetch_row(stage.s, item);
      prefetch_row(stage.ciphertext, item);
      const uint8_t* const s = stage.s[item];
      const uint8_t* const u = stage.ciphertext[item];
      uint32_t misfits = 0;
#pragma unroll 1
      for (int j = 0; j < kRank; ++j) {
        products.add_column([&](int i) { return load_small<kEs>(s, j * kOctets + i, misfits); },
                            [&](int, int i) { return load_fields<kEp, 8>(u, j * kOctets + i); });
      }
      if (kEs > 8 && stage.status) fail_if(misfits, stage.status, item, TKEM_ITEM_INVALID_KEY);

      const uint16_t* const sums = products.finish();
      const auto symbols = [&](int i) {
        const Octet c = load_fields<kEt, 8>(u + kRank * kOctets * kEp, i);
        return rounded<kEp - kEb, kEp - kEt>(octet_at(sums, i), Base::kH2, c);
      };
      Writer message(stage.message[item]);
      Base::template write<kEb, kMessageOctets>(message, staged, [&](int i) {
        Octet first = symbols(i);
        if constexpr (kOctets == 3 * kMessageOctets) {  // The majority of three copies.
          const Octet second = symbols(i + kMessageOctets);
          const Octet third = symbols(i + 2 * kMessageOctets);
          for (int w = 0; w < 4; ++w) first[w] ^= (first[w] ^ second[w]) & (first[w] ^ third[w]);
        }
        return first;
      });
    });
  }
};

// Launches the kernel of a stage, with `Products<set, rows>`.
template <template <size_t, int> class Products>
struct Launcher {
  template <template <size_t, class> class Kernel, int RowsOfRank, int MoreRows, class Stage>
  static void go(const Stage& stage, const Batch& batch) {
    with_set<saber::kSets.size()>(stage.set, [&](auto set) {
      using Chosen = Products<set, RowsOfRank * saber::kSets[set].rank + MoreRows>;
      launch(Kernel<set, Chosen>{{}, stage, count_of(batch), batch.method}, kWarp * batch.count,
             batch);
    });
  }

  static void run(const saber::DeriveKeys& stage, const Batch& batch) {
    go<DeriveKeysKernel, 1, 0>(stage, batch);
  }
  static void run(const saber::Encrypt& stage, const Batch& batch) {
    go<EncryptKernel, 1, 1>(stage, batch);
  }
  static void run(const saber::Decrypt& stage, const Batch& batch) {
    go<DecryptKernel, 0, 1>(stage, batch);
  }
};

// The kernels for the methods that are only there for comparison, which have a file of their own.
template <class Stage>
void run_compared(const Stage& stage, const Batch& batch);

}  // namespace tensorkem::cuda::lwr
