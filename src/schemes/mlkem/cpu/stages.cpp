#include "schemes/mlkem/stages.hpp"

#include "backend/target.hpp"
#include "core/declassify.hpp"
#include "primitives/bytes/cpu/packing.hpp"
#include "primitives/keccak/cpu/queue.hpp"
#include "schemes/mlkem/cpu/ring.hpp"

namespace tensorkem {

using namespace cpu::TKEM_ISA;
using namespace mlkem_ring;
using namespace mlkem;

namespace {

template <int D>
constexpr size_t kPolynomialBytes = size_t{kN} * D / 8;

constexpr size_t kRateBytes = size_t{8} * keccak::kShake128.rate_words;
// Nearly every entry takes three blocks, but there is no limit.
using Stream = uint8_t[round_up(3 * kRateBytes, kVectorBytes) + kVectorBytes];

// The rows of Â, or of its transpose, for one item after another. Entries are sampled a vector of
// sponges at a time, across rows and items, so that no lane idles.
template <int K>
class MatrixRows {
 public:
  MatrixRows(const Matrix& matrix, bool transposed, size_t items)
      : matrix_(matrix), transposed_(transposed), total_(items * K * K) {
    for (size_t item = 0; item < items && !matrix.entries; ++item) {
      declassify(matrix.rho[item], kSeedBytes);  // It is part of the public key.
    }
  }

  // The entries last until the next call.
  std::array<const void*, K> next() {
    while (!matrix_.entries && sampled_ < taken_ + K) sample_more();
    std::array<const void*, K> row;
    for (const void*& entry : row) {
      const auto [item, i, j] = place(taken_);
      entry = matrix_.entries ? matrix_.entries[item] + (i * K + j) * sizeof(Transformed)
                              : static_cast<const void*>(ring_[taken_ % kRing]);
      ++taken_;
    }
    return row;
  }

 private:
  static constexpr size_t kRing = std::bit_ceil(kSponges + K - 1);

  [[nodiscard]] std::array<size_t, 3> place(size_t entry) const {
    const size_t outer = entry / K % K;
    const size_t inner = entry % K;
    return {entry / K / K, transposed_ ? inner : outer, transposed_ ? outer : inner};
  }

  // Algorithm 7.
  void sample_more() {
    const size_t end = std::min(sampled_ + kSponges, total_);
    for_sponges(keccak::kShake128, sampled_, end, [&](auto& sponges, auto entry) {
      sponges.absorb([&](size_t lane) { return matrix_.rho[place(entry(lane))[0]]; },
                     kSeedBytes / 8);
      sponges.finish(sponges.gather([&](size_t lane) {
        const auto [item, i, j] = place(entry(lane));
        return j | i << 8;
      }),
                     2);

      alignas(U8) Stream stream[kSponges];
      size_t filled[kSponges] = {};
      const auto fill = [&](size_t bytes) __attribute__((always_inline)) {
        sponges.squeeze([&](size_t lane) { return stream[lane]; }, bytes);
        size_t least = kN;
        for (size_t lane = 0; lane < end - sampled_; ++lane) {
          filled[lane] = accept(ring_[entry(lane) % kRing], filled[lane], stream[lane], bytes);
          least = std::min(least, filled[lane]);
        }
        return least == kN;
      };
      bool full = fill(3 * kRateBytes);
      while (!full) full = fill(kRateBytes);
    });
    sampled_ = end;
  }

  alignas(U16) uint16_t ring_[kRing][kN + kLanes];
  Matrix matrix_;
  bool transposed_;
  size_t total_;
  size_t sampled_ = 0;
  size_t taken_ = 0;
};

// The long hashes start first, then the matrix's entries, and last the short hashes with nonces.
template <int K>
void expand_and_hash(const ExpandMatrixAndHash& stage, size_t item) {
  constexpr size_t kEntries = size_t{K} * K;
  SpongeJob jobs[kEntries + size_t{2} * ExpandMatrixAndHash::kMostNonces];
  SpongeJob* end = jobs;
  for (const Hash& hash : stage.hashes) {
    if (hash.input[0] && hash.nonces.count == 0) *end++ = SpongeJob::of(hash, item, 0);
  }
  const SpongeJob* const first_entry = end;
  const std::span rho(stage.matrix.rho[item], kSeedBytes);
  declassify(rho.data(), kSeedBytes);  // It is part of the public key.
  alignas(U8) Stream streams[kEntries];
  for (uint64_t e = 0; e < kEntries; ++e) {
    const uint64_t last_word = e % K | e / K << 8 | uint64_t{keccak::kShake128.suffix} << 16;
    *end++ = {keccak::kShake128.rate_words, {rho}, last_word, {streams[e], 3 * kRateBytes}};
  }
  for (const Hash& hash : stage.hashes) {
    for (int nonce = 0; nonce < hash.nonces.count; ++nonce)
      *end++ = SpongeJob::of(hash, item, nonce);
  }

  alignas(U16) uint16_t entries[kEntries][kN + kLanes];
  size_t filled[kEntries] = {};
  run_in_lanes({jobs, end}, [&](SpongeJob& job) {
    const size_t e = &job - first_entry;
    if (e >= kEntries) return;
    filled[e] = accept(entries[e], filled[e], streams[e], job.output.data() - streams[e]);
    if (filled[e] < kN) {
      job.output = {streams[e], kRateBytes};
      return;
    }
    uint8_t* const to = stage.matrix.entries[item] + e * sizeof(Transformed);
    TKEM_UNROLL
    for (size_t i = 0; i < kVectors; ++i)
      store(to + i * kVectorBytes, in_register(load(entries[e] + i * kLanes)));
  });
}

// Algorithm 8, added to `f`.
template <int Eta>
[[gnu::noinline]] void add_noise(Polynomial& f, const uint8_t* bytes) {
  sample_each<Eta>(bytes, [&](size_t i, U16 noise) { f.at[i] += noise; });
}

template <int Eta, size_t K>
[[gnu::noinline]] void transformed_noise(Transformed (&f_hat)[K], const uint8_t* bytes) {
  Polynomial f[K];
  for (size_t j = 0; j < K; ++j, bytes += noise_bytes(Eta)) {
    sample_each<Eta>(bytes, [&](size_t i, U16 noise) { f[j].at[i] = noise; });
  }
  ntt<kQ, K>(f_hat, f);
}

// ByteDecode_12, without reduction. The result is zero if all coefficients are below q.
[[gnu::noinline]] uint32_t decode(Transformed& f_hat, const uint8_t* bytes) {
  U16 excess{};
  unpack_each<12>(bytes, kEncodedBytes, [&](size_t i, U16 coefficients) {
    f_hat.at[i] = coefficients;
    excess |= greater_signed(coefficients, splat(kQ - 1));
  });
  return fold_or(excess);
}

[[gnu::noinline]] void encode(uint8_t* bytes, const Transformed& f_hat) {
  pack_each<12>(bytes, kEncodedBytes,
                [&](size_t i) { return subtract_if_reached(reduce<kQ>(f_hat.at[i]), kQ); });
}

template <int D>
[[gnu::noinline]] void encode_compressed(uint8_t* bytes, const Polynomial& f) {
  pack_each<D>(bytes, kPolynomialBytes<D>, [&](size_t i) { return compress<D>(f.at[i]); });
}

// An encoded vector times `b`. Its result is that of `decode`.
template <size_t K>
uint32_t multiply_encoded(Transformed& product, const uint8_t* bytes, const Multiplier (&b)[K]) {
  Transformed a[K];
  std::array<const void*, K> row;
  uint32_t excess = 0;
  for (size_t j = 0; j < K; ++j) {
    excess |= decode(a[j], bytes + j * kEncodedBytes);
    row[j] = &a[j];
  }
  dot<kQ>(product, row, b);
  return excess;
}

template <int K>
void derive_keys(const DeriveKeys& stage, size_t items) {
  constexpr int kEta = parameters(K).eta1;
  MatrixRows<K> rows(stage.matrix, false, items);
  for (size_t item = 0; item < items; ++item) {
    Multiplier s[K];
    Transformed noise[K];
    transformed_noise<kEta>(noise, stage.noise[item]);
    for (int j = 0; j < K; ++j) {
      encode(stage.s_hat[item] + j * kEncodedBytes, noise[j]);
      prepare<kQ, 1>(s[j], noise[j]);
    }
    transformed_noise<kEta>(noise, stage.noise[item] + K * noise_bytes(kEta));
    for (int i = 0; i < K; ++i) {
      Transformed t_hat;
      dot<kQ, K>(t_hat, rows.next(), s);
      for (size_t v = 0; v < kVectors; ++v) t_hat.at[v] += noise[i].at[v];
      encode(stage.t_hat[item] + i * kEncodedBytes, t_hat);
    }
    if (stage.t_hat_copy) std::memcpy(stage.t_hat_copy[item], stage.t_hat[item], stage.t_hat.width);
  }
}

template <int K>
void encrypt(const Encrypt& stage, size_t items) {
  static constexpr Parameters kP = parameters(K);
  MatrixRows<K> rows(stage.matrix, true, items);
  for (size_t item = 0; item < items; ++item) {
    Multiplier y[K];
    {
      Transformed y_hat[K];
      transformed_noise<kP.eta1>(y_hat, stage.noise[item]);
      for (int j = 0; j < K; ++j) prepare<kQ, kInverseOf128<kQ>>(y[j], y_hat[j]);
    }

    // The last of each of these is for v, and the others for u.
    Transformed products[K + 1];
    Polynomial sums[K + 1];
    for (int i = 0; i < K; ++i) dot<kQ, K>(products[i], rows.next(), y);
    fail_if(multiply_encoded(products[K], stage.t_hat[item], y), stage.status, item);
    inverse_ntt<kQ, K + 1>(sums, products);
    const uint8_t* const errors = stage.noise[item] + K * noise_bytes(kP.eta1);
    for (int i = 0; i <= K; ++i) add_noise<kEta2>(sums[i], errors + i * noise_bytes(kEta2));
    unpack_each<1>(stage.message[item], kSeedBytes,
                   [&](size_t i, U16 bits) { sums[K].at[i] += bits * splat((kQ + 1) / 2); });

    deliver<kP.ciphertext_bytes()>(stage.ciphertext, item, [&](uint8_t* c) {
      for (int i = 0; i < K; ++i)
        encode_compressed<kP.du>(c + i * kPolynomialBytes<kP.du>, sums[i]);
      encode_compressed<kP.dv>(c + kP.u_bytes(), sums[K]);
    });
  }
}

template <int K>
void decrypt(const Decrypt& stage, size_t items) {
  static constexpr Parameters kP = parameters(K);
  for (size_t item = 0; item < items; ++item) {
    const uint8_t* c = stage.ciphertext[item];
    Polynomial u[K];
    for (int j = 0; j < K; ++j, c += kPolynomialBytes<kP.du>) {
      unpack_each<kP.du>(c, kPolynomialBytes<kP.du>,
                         [&](size_t i, U16 fields) { u[j].at[i] = decompress<kP.du>(fields); });
    }
    Transformed u_hat[K];
    Multiplier multipliers[K];
    ntt<kQ, K>(u_hat, u);
    for (int j = 0; j < K; ++j) prepare<kQ, kInverseOf128<kQ>>(multipliers[j], u_hat[j]);
    Transformed product;
    Polynomial w;
    multiply_encoded(product, stage.s_hat[item], multipliers);
    inverse_ntt<kQ>(&w, &product);
    unpack_each<kP.dv>(c, kPolynomialBytes<kP.dv>, [&](size_t i, U16 fields) {
      w.at[i] = decompress<kP.dv>(fields) - w.at[i];
    });
    encode_compressed<1>(stage.message[item], w);
  }
}

}  // namespace

template <>
void execute<Target::TKEM_TARGET>(const ExpandMatrix& stage, const Batch& batch) {
  with_rank(stage.k, [&](auto k) {
    MatrixRows<k> rows({.rho = stage.rho}, false, batch.count);
    for (size_t item = 0; item < batch.count; ++item) {
      uint8_t* to = stage.entries[item];
      for (int i = 0; i < k; ++i) {
        for (const void* entry : rows.next()) {
          std::memcpy(to, entry, sizeof(Transformed));
          to += sizeof(Transformed);
        }
      }
    }
  });
}

template <>
void execute<Target::TKEM_TARGET>(const ExpandMatrixAndHash& stage, const Batch& batch) {
  for (size_t item = 0; item < batch.count; ++item) {
    with_rank(stage.matrix.k, [&](auto k) { expand_and_hash<k>(stage, item); });
  }
}

template <>
void execute<Target::TKEM_TARGET>(const CheckModulus& stage, const Batch& batch) {
  for (size_t item = 0; item < batch.count; ++item) {
    for (size_t at = 0; at < stage.t_hat.width; at += kEncodedBytes) {
      Transformed t_hat;
      fail_if(decode(t_hat, stage.t_hat[item] + at), stage.status, item);
    }
  }
}

template <>
void execute<Target::TKEM_TARGET>(const DeriveKeys& stage, const Batch& batch) {
  with_rank(stage.k, [&](auto k) { derive_keys<k>(stage, batch.count); });
}

template <>
void execute<Target::TKEM_TARGET>(const Encrypt& stage, const Batch& batch) {
  with_rank(stage.k, [&](auto k) { encrypt<k>(stage, batch.count); });
}

template <>
void execute<Target::TKEM_TARGET>(const Decrypt& stage, const Batch& batch) {
  with_rank(stage.k, [&](auto k) { decrypt<k>(stage, batch.count); });
}

}  // namespace tensorkem
