// ML-KEM's lattice stages. One warp does all the arithmetic of an item.
#include "schemes/mlkem/gpu/steps.cuh"

namespace tensorkem {
namespace cuda::ntt {

template <int K>
struct ExpandKernel {
  using Matrix = SampledMatrix<K, Orientation::kPlain>;
  static constexpr int kThreads = Matrix::kThreads;
  static constexpr int kBlocks = Matrix::kBlocks;
  static constexpr uint32_t kRowsEach = kWarp / K;  // One round of sponges.
  mlkem::ExpandMatrix stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ typename Matrix::Workspace workspaces[kThreads / kWarp];
    const uint32_t first = warp_in_grid() * kRowsEach;
    expand<K>(stage, {first, min(first + kRowsEach, K * count)}, workspaces[warp_in_block()]);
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
    const ItemRange items = items_of_warp(count);
    Matrix matrix(stage.matrix, items, workspaces[warp_in_block()]);
    run_step<K>(stage, items, matrix, stagings[warp_in_block()]);
  }
};

template <int K>
struct DecryptKernel {
  static constexpr int kThreads = tuning::kFourBlocks.threads;
  static constexpr int kBlocks = tuning::kFourBlocks.blocks;
  mlkem::Decrypt stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    __shared__ Staging stagings[kThreads / kWarp];
    decrypt<K>(stage, items_of_warp(count), stagings[warp_in_block()]);
  }
};

struct CheckModulusKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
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
  mlkem::with_rank(stage.k, [&](auto k) {
    launch(ExpandKernel<k>{stage, count_of(batch)},
           kWarp * divide_up(k * batch.count, ExpandKernel<k>::kRowsEach), batch);
  });
}

template <>
void execute<Target::kCuda>(const mlkem::ExpandMatrixAndHash& /*stage*/, const Batch& /*batch*/) {
  expect(false, "a plan for the GPU");
}

template <>
void execute<Target::kCuda>(const mlkem::CheckModulus& stage, const Batch& batch) {
  launch(CheckModulusKernel{stage, count_of(batch)}, kWarp * batch.count, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::DeriveKeys& stage, const Batch& batch) {
  launch_with_matrix<Orientation::kPlain>(stage, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::Encrypt& stage, const Batch& batch) {
  launch_with_matrix<Orientation::kTransposed>(stage, batch);
}

template <>
void execute<Target::kCuda>(const mlkem::Decrypt& stage, const Batch& batch) {
  mlkem::with_rank(stage.k, [&](auto k) {
    launch_warps(DecryptKernel<k>{stage, count_of(batch)}, batch, tuning::kItemsForAWarp);
  });
}

}  // namespace tensorkem
