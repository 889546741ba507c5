// ML-KEM's lattice stages as steps of a fused kernel.
#define TKEM_FUSED_STEPS
#include "primitives/keccak/gpu/fused.cuh"
#include "schemes/mlkem/gpu/steps.cuh"

namespace tensorkem {
namespace cuda {
namespace ntt {

// The shared buffers, which only one track may use.
constexpr unsigned kSamplingBuffer = 1;
constexpr unsigned kStagingBuffer = 2;

TKEM_DEVICE Staging& staging_of(const Seat& seat) {
  __shared__ Staging stagings[kItemsInFusedBlock];
  return stagings[seat.place()];
}

template <class Body>
TKEM_DEVICE void for_rank(int k, const Body& body) {
  unrolled<3>([&](auto less_two) {
    if (k == less_two + 2) body(std::integral_constant<int, less_two + 2>{});
  });
}

template <class Stage, Orientation Way>
struct FusedProduct {
  Stage stage;

  static std::optional<Fuser::Needs> needs(const Stage& stage) {
    if (!stage.matrix.entries) return {};
    return {{2 * stage.k + 2, kStagingBuffer}};
  }

  TKEM_DEVICE void operator()(const Seat& seat) const {
    const ItemRange own{seat.item, seat.item + 1};
    for_rank(stage.k, [&](auto k) {
      StoredMatrix<k, Way> matrix(stage.matrix, own);
      run_step<k>(stage, own, matrix, staging_of(seat));
    });
  }
};

}  // namespace ntt

template <>
struct Fused<mlkem::ExpandMatrix> {
  mlkem::ExpandMatrix stage;

  static std::optional<Fuser::Needs> needs(const mlkem::ExpandMatrix& /*stage*/) {
    return {{4 * tuning::kThreadPermutationMicroseconds, ntt::kSamplingBuffer}};
  }

  // There is shared memory for two warps, and one round of sponges serves two items.
  TKEM_DEVICE void operator()(const Seat& seat) const {
    using Largest = ntt::SampledMatrix<3, ntt::Orientation::kPlain>::Workspace;
    __shared__ Largest workspaces[kItemsInFusedBlock / 2];
    if (seat.place() % 2 != 0) return;
    Largest& workspace = workspaces[seat.place() / 2];
    ntt::for_rank(stage.k, [&](auto k) {
      using Matrix = ntt::SampledMatrix<k, ntt::Orientation::kPlain>;
      static_assert(sizeof(typename Matrix::Workspace) <= sizeof(Largest));
      ntt::expand<k>(stage, {k * seat.item, k * min(seat.item + 2, seat.block.end)},
                     reinterpret_cast<typename Matrix::Workspace&>(workspace));
    });
  }
};

template <>
struct Fused<mlkem::DeriveKeys> : ntt::FusedProduct<mlkem::DeriveKeys, ntt::Orientation::kPlain> {};

template <>
struct Fused<mlkem::Encrypt> : ntt::FusedProduct<mlkem::Encrypt, ntt::Orientation::kTransposed> {};

template <>
struct Fused<mlkem::Decrypt> {
  mlkem::Decrypt stage;

  static std::optional<Fuser::Needs> needs(const mlkem::Decrypt& stage) {
    return {{stage.k + 2, ntt::kStagingBuffer}};
  }

  TKEM_DEVICE void operator()(const Seat& seat) const {
    ntt::for_rank(stage.k, [&](auto k) {
      ntt::decrypt<k>(stage, {seat.item, seat.item + 1}, ntt::staging_of(seat));
    });
  }
};

}  // namespace cuda

template <>
const Fuser& fuser_of<mlkem::FusedKernel>() {
  return cuda::fuser_with<mlkem::ExpandMatrix, mlkem::DeriveKeys, mlkem::Encrypt, mlkem::Decrypt>();
}

}  // namespace tensorkem
