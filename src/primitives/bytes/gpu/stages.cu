// The stages that move and compare bytes.
#include <bit>

#include "primitives/bytes/gpu/steps.cuh"

namespace tensorkem {
namespace cuda {

// How a batch is dealt to teams: a thread for every 16 bytes of a row, up to a warp.
struct Teams {
  uint32_t count;
  int size_log2;

  Teams(const Batch& batch, size_t width)
      : count(count_of(batch)),
        size_log2(static_cast<int>(std::bit_width(std::clamp<size_t>(width / 16, 1, kWarp))) - 1) {}

  [[nodiscard]] size_t threads() const { return size_t{count} << size_log2; }
  [[nodiscard]] TKEM_DEVICE Team own() const {
    const int size = 1 << size_log2;
    return {thread_in_grid() >> size_log2, lane_id() & (size - 1), size};
  }
};

struct CopyKernel {
  static constexpr int kThreads = tuning::kStreaming.threads;
  Copy stage;
  Teams teams;

  TKEM_DEVICE void operator()() const {
    const Team team = teams.own();
    if (team.item < teams.count) copy_parts(stage, team);
  }
};

struct FillKernel {
  static constexpr int kThreads = tuning::kStreaming.threads;
  Fill stage;
  Teams teams;

  TKEM_DEVICE void operator()() const {
    const Team team = teams.own();
    if (team.item < teams.count) fill_row(stage, team);
  }
};

template <class... Views>
bool in_whole_words(const Views&... views) {
  return (... && ((reinterpret_cast<uintptr_t>(views.data) | views.width | views.stride) % 4 == 0));
}

struct RequireEqualKernel {
  static constexpr int kThreads = tuning::kPlain.threads;
  static constexpr int kTeam = 8;  // A hash has as many words.
  RequireEqual stage;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = thread_in_grid() / kTeam;
    if (item < count) require_equal(stage, {item, lane_id() % kTeam, kTeam});
  }
};

struct SelectKernel {
  static constexpr int kThreads = tuning::kStreaming.threads;
  Select stage;
  uint32_t count;
  uint32_t words;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = thread_in_grid() / words;
    if (item < count) select_word(stage, item, thread_in_grid() % words);
  }
};

struct ResolveIndexKernel {
  static constexpr int kThreads = tuning::kStreaming.threads;
  ResolveIndex stage;
  uint64_t first;
  size_t rows;
  uint32_t count;

  TKEM_DEVICE void operator()() const {
    const uint32_t item = thread_in_grid();
    if (item < count) resolve_index(stage, item, first, rows);
  }
};

}  // namespace cuda

using namespace cuda;

template <>
void execute<Target::kCuda>(const Copy& stage, const Batch& batch) {
  const Teams teams(batch, stage.to.width);
  launch(CopyKernel{stage, teams}, teams.threads(), batch);
}

template <>
void execute<Target::kCuda>(const Fill& stage, const Batch& batch) {
  const Teams teams(batch, stage.to.width);
  launch(FillKernel{stage, teams}, teams.threads(), batch);
}

template <>
void execute<Target::kCuda>(const RequireEqual& stage, const Batch& batch) {
  expect(in_whole_words(stage.left, stage.right), "whole words to compare");
  launch(RequireEqualKernel{stage, count_of(batch)}, RequireEqualKernel::kTeam * batch.count,
         batch);
}

template <>
void execute<Target::kCuda>(const Select& stage, const Batch& batch) {
  expect(in_whole_words(stage.if_same, stage.otherwise, stage.result), "whole words to select");
  const auto words = static_cast<uint32_t>(stage.result.width / 4);
  launch(SelectKernel{stage, count_of(batch), words}, batch.count * words, batch);
}

template <>
void execute<Target::kCuda>(const ResolveIndex& stage, const Batch& batch) {
  launch(ResolveIndexKernel{stage, batch.first, batch.table_rows, count_of(batch)}, batch.count,
         batch);
}

}  // namespace tensorkem
