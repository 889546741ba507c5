// What a warp does for its items, in each of ML-KEM's lattice stages.
#pragma once

#include "schemes/mlkem/gpu/matrix.cuh"

namespace tensorkem::cuda::ntt {

using mlkem::kEncodedBytes;
using mlkem::kEta2;
using mlkem::noise_bytes;

template <int K, class Matrix>
TKEM_DEVICE Values row_times(const Matrix& matrix, const Multiplier (&vector)[K]) {
  Sum sum;
#pragma unroll
  for (int j = 0; j < K; ++j) sum.add_product(matrix.entry(j), vector[j]);
  return sum.values();
}

template <int K>
TKEM_DEVICE void expand(const mlkem::ExpandMatrix& stage, MatrixRows rows,
                        typename SampledMatrix<K, Orientation::kPlain>::Workspace& workspace) {
  SampledMatrix<K, Orientation::kPlain> matrix(stage.rho, rows, workspace);
  for (uint32_t row = rows.begin; row < rows.end; ++row) {
    matrix.next_row(row / K, static_cast<int>(row % K));
    auto* runs =
        reinterpret_cast<uint2*>(stage.entries[row / K]) + row % K * K * 2 * kWarp + lane_id();
#pragma unroll
    for (int j = 0; j < K; ++j, runs += 2 * kWarp) {
      const Pairs pairs = matrix.entry(j);
      runs[0] = {pairs[0], pairs[1]};
      runs[kWarp] = {pairs[2], pairs[3]};
    }
  }
}

template <int K, class Matrix>
TKEM_DEVICE void run_step(const mlkem::DeriveKeys& stage, ItemRange items, Matrix& matrix,
                          Staging& staging) {
  constexpr int kEta1 = mlkem::parameters(K).eta1;
  for (uint32_t item = items.begin; item < items.end; ++item) {
    const uint8_t* const noise = stage.noise[item];
    NoiseBits<kEta1> s_bits[K];
#pragma unroll
    for (int j = 0; j < K; ++j) s_bits[j] = NoiseBits<kEta1>(noise + j * noise_bytes(kEta1));
    prefetch_lines(min(item + 1, items.end - 1), 0, stage.noise);
    const Forward c = kForward.load();
    Multiplier s_hat[K];
    Writer secret(stage.s_hat[item]);
#pragma unroll
    for (int j = 0; j < K; ++j) {
      const Values s = forward(sample_binomial(s_bits[j]), c);
      s_hat[j] = Multiplier(s, c);
      encode(secret, staging, s);
    }
    Writer open(stage.t_hat[item]);
    Writer copy(stage.t_hat_copy[item]);
#pragma unroll 1
    for (int row = 0; row < K; ++row) {
      const NoiseBits<kEta1> bits(noise + (K + row) * noise_bytes(kEta1));
      matrix.next_row(item, row);
      const Values e = forward(sample_binomial(bits), kForward.load());
      const Values t = row_times(matrix, s_hat);
      encode(open, staging, values_of([&](int p, int i) { return t.at[p][i] + e.at[p][i]; }));
      if (stage.t_hat_copy) copy.append<kEncodedBytes>(staging.bytes);
    }
    if (stage.wipes_spent) wipe_spent<noise_bytes(kEta1) * 2 * K>(noise);
  }
  wipe_shared(staging);
}

template <int K, class Matrix>
TKEM_DEVICE void run_step(const mlkem::Encrypt& stage, ItemRange items, Matrix& matrix,
                          Staging& staging) {
  constexpr mlkem::Parameters kSet = mlkem::parameters(K);
  for (uint32_t item = items.begin; item < items.end; ++item) {
    const uint8_t* const noise = stage.noise[item];
    const uint8_t* const errors = noise + K * noise_bytes(kSet.eta1);
    const uint8_t* const key = stage.t_hat[item];
    const Forward c = kForward.load();
    NoiseBits<kSet.eta1> y[K];
#pragma unroll
    for (int j = 0; j < K; ++j) y[j] = NoiseBits<kSet.eta1>(noise + j * noise_bytes(kSet.eta1));
    prefetch_lines(item, 0, stage.ciphertext.expected);
    prefetch_lines(min(item + 1, items.end - 1), 0, stage.noise, stage.t_hat);

    Multiplier y_hat[K];
#pragma unroll
    for (int j = 0; j < K; ++j) y_hat[j] = Multiplier(forward(sample_binomial(y[j]), c), c);
    __syncwarp();  // Keeps the later loads from here, where they would not fit in the registers.
    Sum v;
    uint32_t bad_key = 0;
#pragma unroll
    for (int j = 0; j < K; ++j) {
      const Pairs t_hat = decode(key + j * kEncodedBytes);
      bad_key |= unreduced(t_hat);
      v.add_product(t_hat, y_hat[j]);
    }
    if (stage.status && bad_key != 0) *stage.status[item] = TKEM_ITEM_INVALID_KEY;
    __syncwarp();

    NoiseBits<kEta2> e1(errors);
    const NoiseBits<kEta2> e2(errors + K * noise_bytes(kEta2));
    const Values mu = decompress<1>(stage.message[item]);
    Writer ciphertext(stage.ciphertext, item);
    // v comes before u, since the key leaves the cache while the matrix is sampled.
    ciphertext.move_by(32 * kSet.du * K);
    encode_compressed<kSet.dv>(ciphertext, staging,
                               inverse(v.values(), plus(mu, sample_binomial(e2))));

    ciphertext.move_by(-32 * (kSet.du * K + kSet.dv));
#pragma unroll 1
    for (int row = 0; row < K; ++row) {
      const NoiseBits<kEta2> next(errors + (row + 1) * noise_bytes(kEta2));
      matrix.next_row(item, row);
      ciphertext.look_ahead<32 * kSet.du>();  // Sampling pushes it out of the first-level cache.
      encode_compressed<kSet.du>(ciphertext, staging,
                                 inverse(row_times(matrix, y_hat), plus({}, sample_binomial(e1))));
      e1 = next;
    }
    ciphertext.finish(stage.ciphertext, item);
    if (stage.wipes_spent)
      wipe_spent<K * noise_bytes(kSet.eta1) + (K + 1) * noise_bytes(kEta2)>(noise);
  }
  wipe_shared(staging);
}

template <int K>
TKEM_DEVICE void decrypt(const mlkem::Decrypt& stage, ItemRange items, Staging& staging) {
  constexpr mlkem::Parameters kSet = mlkem::parameters(K);
  const Forward c = kForward.load();
  for (uint32_t item = items.begin; item < items.end; ++item) {
    prefetch_lines(min(item + 1, items.end - 1), 0, stage.ciphertext, stage.s_hat);
    const uint8_t* ciphertext = stage.ciphertext[item];
    const uint8_t* const key = stage.s_hat[item];
    Decompressed<kSet.du> u[K];
    Pairs s_hat[K];
#pragma unroll
    for (int j = 0; j < K; ++j) {
      u[j] = Decompressed<kSet.du>(ciphertext + j * 32 * kSet.du);
      s_hat[j] = decode(key + j * kEncodedBytes);
    }
    const Values v = decompress<kSet.dv>(ciphertext + K * 32 * kSet.du);
    Sum sum;
#pragma unroll
    for (int j = 0; j < K; ++j) {
      sum.add_product(s_hat[j], Multiplier(forward(u[j].low, u[j].high, c), c));
    }

    // This is -w, which compresses to the same bits.
    const Values minus_v = values_of([&](int p, int i) { return -v.at[p][i]; });
    Writer message(stage.message[item]);
    encode_compressed<1>(message, staging, inverse(sum.values(), minus_v));
  }
  wipe_shared(staging);
}

}  // namespace tensorkem::cuda::ntt
