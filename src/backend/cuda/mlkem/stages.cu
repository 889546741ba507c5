// ML-KEM's lattice stages. One warp does all the arithmetic of an item.
#include "backend/cuda/fusion.hpp"
#include "backend/cuda/mlkem/steps.cuh"

namespace tensorkem {
namespace cuda::ntt {

template <int K>
struct ExpandKernel {
  using Matrix = SampledMatrix<K, Orientation::kPlain>;
  static constexpr int kThreads = Matrix::kThreads;
  static constexpr int kBlocks = Matrix::kBlocks;
  mlkem::ExpandMatrix stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ typename Matrix::Workspace workspaces[kThreads / kWarp];
    const Share share = share_of_warp(count);
    Matrix matrix(stage.rho, share, workspaces[warp_in_block()]);
    expand<K>(stage, share, matrix);
  }
};

// Key derivation and encryption.
template <class Stage, int K, class Matrix>
struct ProductKernel {
  static constexpr int kThreads = Matrix::kThreads;
  static constexpr int kBlocks = Matrix::kBlocks;
  Stage stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ typename Matrix::Workspace workspaces[kThreads / kWarp];
    __shared__ Staging stagings[kThreads / kWarp];
    const Share share = share_of_warp(count);
    Matrix matrix(stage.matrix, share, workspaces[warp_in_block()]);
    run_step<K>(stage, share, matrix, stagings[warp_in_block()]);
  }
};

template <int K>
struct DecryptKernel {
  static constexpr int kThreads = 128;
  mlkem::Decrypt stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ Staging stagings[kThreads / kWarp];
    decrypt<K>(stage, share_of_warp(count), stagings[warp_in_block()]);
  }
};

struct CheckModulusKernel {
  static constexpr int kThreads = 128;
  mlkem::CheckModulus stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = warp_in_grid();
    if (item >= count) return;
    for (size_t offset = 0; offset < stage.t_hat.width; offset += kEncodedBytes) {
      if (unreduced(decode(stage.t_hat[item] + offset)) != 0) {
        *stage.status[item] = TKEM_ITEM_INVALID_KEY;
      }
    }
  }
};

template <Orientation Way, class Stage>
void launch_with_matrix(const Stage& stage, const Batch& batch) {
  mlkem::with_rank(stage.k, [&](auto k) {
    const auto go = [&]<class Matrix>(std::type_identity<Matrix>) {
      launch_warps(ProductKernel<Stage, k, Matrix>{stage, count_of(batch)}, batch,
                   Matrix::kItemsEach);
    };
    stage.matrix.entries ? go(std::type_identity<StoredMatrix<k, Way>>{})
                         : go(std::type_identity<SampledMatrix<k, Way>>{});
  });
}

}  // namespace cuda::ntt

using namespace cuda;
using namespace cuda::ntt;

template <>
void execute<Target::kCuda>(const mlkem::ExpandMatrix& stage, const Batch& batch) {
  if (fuse(stage, batch)) return;
  mlkem::with_rank(stage.k, [&](auto k) {
    launch_warps(ExpandKernel<k>{stage, count_of(batch)}, batch,
                 ExpandKernel<k>::Matrix::kItemsEach);
  });
}

template <>
void execute<Target::kCuda>(const mlkem::CheckModulus& stage, const Batch& batch) {
  launch(CheckModulusKernel{stage, count_of(batch)}, kWarp * batch.count, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::DeriveKeys& stage, const Batch& batch) {
  if (fuse(stage, batch)) return;
  launch_with_matrix<Orientation::kPlain>(stage, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::Encrypt& stage, const Batch& batch) {
  if (fuse(stage, batch)) return;
  launch_with_matrix<Orientation::kTransposed>(stage, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::Decrypt& stage, const Batch& batch) {
  if (fuse(stage, batch)) return;
  mlkem::with_rank(stage.k, [&](auto k) {
    launch_warps(DecryptKernel<k>{stage, count_of(batch)}, batch, 4);
  });
}

}  // namespace tensorkem
