#include "runtime/cpu_runner.hpp"

#include <algorithm>
#include <cmath>

#include "core/secret.hpp"
#include "runtime/crew.hpp"

namespace tensorkem {
namespace {

constexpr size_t kLargestTile = 64;
constexpr size_t kWidestLanes = 8;  // Sponges in an AVX-512 register.
constexpr size_t kTileBytes = 256 << 10;
constexpr double kSecondsToStartAThread = 50e-6;
constexpr double kAvx512Gain = 2.5;  // Over AVX2.

size_t tile_items(const Job& job, size_t threads) {
  const size_t fit = kTileBytes / std::max<size_t>(job.footprint().total(), 1);
  const size_t cached = std::clamp(fit / kWidestLanes * kWidestLanes, kWidestLanes, kLargestTile);
  return std::min(cached, divide_up(job.count(), threads));
}

}  // namespace

// Threads start one after another, so n of them take work / n + n * start, which is least at this.
size_t cpu_threads_for(const Job& job, Target target, unsigned thread_limit) {
  const double seconds = job.guessed_seconds() / (target == Target::kAvx512 ? kAvx512Gain : 1);
  const auto worth = static_cast<size_t>(std::sqrt(seconds / kSecondsToStartAThread));
  return std::max<size_t>(std::min<size_t>({worth, job.count(), thread_limit}), 1);
}

size_t run_on_cpu(const Job& job, Target target, unsigned thread_limit) {
  const size_t threads = cpu_threads_for(job, target, thread_limit);
  const size_t items = tile_items(job, threads);
  Crew crew(job);
  crew.run(threads, [&](size_t worker) {
    const StackWiper wiper;
    const SecretBuffer scratch(items * job.footprint().total());
    while (const auto range = crew.take(worker, items)) {
      std::array<uint8_t, kLargestTile> status{};
      Tile tile(target, {.count = range->count, .first = range->first, .method = job.method()},
                {status.data(), 1, 1}, scratch.data(), job.footprint());
      job.cook(tile, job.views_from(range->first));
      crew.report(*range, status.data());
    }
  });
  return crew.failed_items();
}

}  // namespace tensorkem
