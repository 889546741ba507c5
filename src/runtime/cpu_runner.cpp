#include "runtime/cpu_runner.hpp"

#include <algorithm>
#include <chrono>

#include "backend/cpu/tuning.hpp"
#include "runtime/tile.hpp"
#include "runtime/workers.hpp"

namespace tensorkem {
namespace {

using namespace cpu::tuning;

// How a job is cut up.
struct Division {
  std::shared_ptr<const Plan> plan;
  double seconds;  // On one thread.
  size_t threads;
  size_t tile;
};

double seconds_each(const Job& job, const Plan& plan, Target target) {
  if (plan.seconds_each() != 0) return plan.seconds_each();
  size_t bytes = plan.scratch_written();
  for (const Operand& operand : job.operands()) bytes += operand.rows.width;
  return kSecondsPerByte * static_cast<double>(bytes) /
         (target == Target::kAvx512 ? kAvx512Gain : 1);
}

// Empty lanes may cost as much as full ones.
void run_and_time_tile(const Plan& plan, Target target, const Frame& frame, const Batch& batch) {
  const auto start = std::chrono::steady_clock::now();
  run_tile(plan, target, frame, batch);
  const std::chrono::duration<float> taken = std::chrono::steady_clock::now() - start;
  plan.note_seconds_each(taken.count() / static_cast<float>(round_up(batch.count, kWidestLanes)));
}

Division divide(const Job& job, Target target, unsigned thread_limit) {
  const size_t count = job.count();
  const Strategy strategy{
      .hoist = count >= kFewestItemsForHoisting, .absorb = true, .share_lanes = count == 1};
  auto plan = job.plan(strategy, nullptr, false);
  const double each = seconds_each(job, *plan, target);
  const double seconds = each * static_cast<double>(count);

  // A vector's worth of items stay together, unless each is worth a thread.
  const size_t unit = each >= kSecondsOfALoneItem ? 1 : kWidestLanes;
  const auto worth =
      seconds < kSecondsWorthThreads ? 1 : static_cast<size_t>(seconds / kSecondsPerThread);
  const size_t threads = std::max<size_t>(std::min<size_t>({worth, count / unit, thread_limit}), 1);
  const size_t fit = kTileBytes / std::max<size_t>(plan->footprint().each(), 1);
  const size_t cached = std::clamp(fit / kWidestLanes * kWidestLanes, kWidestLanes, kLargestTile);
  // Two tiles for each thread, so that one that starts late holds up the others little.
  const size_t own = divide_up(count, threads);
  const size_t even = threads == 1 || own <= kWidestLanes ? own : round_up(own / 2, kWidestLanes);
  return {std::move(plan), seconds, threads, std::min(cached, even)};
}

}  // namespace

double guessed_cpu_seconds(const Job& job, Target target, unsigned thread_limit) {
  const Division division = divide(job, target, thread_limit);
  return division.seconds / static_cast<double>(division.threads);
}

size_t run_on_cpu(Job& job, Target target, unsigned thread_limit) {
  const Division division = divide(job, target, thread_limit);
  const Plan& plan = *division.plan;
  // A lone item takes its coins straight from the system, which is quicker than by way of a seed.
  const bool seeded = plan.draws_coins() && job.count() > 1;
  if (seeded) job.start();
  const Views views = job.views_at(TKEM_HOST);
  Workers workers(job);
  workers.run(division.threads, [&](size_t worker) {
    auto range = workers.take(worker, division.tile);
    if (!range) return;
    const StackWiper wiper{plan.has_shallow_stack()};
    const SecretBuffer scratch(plan.footprint().total(division.tile));
    for (bool first = true; range; range = workers.take(worker, division.tile), first = false) {
      std::array<uint8_t, kLargestTile> status{};
      const Frame frame = job.frame(plan, job.skip(views, range->first), {status.data(), 1, 1},
                                    scratch.data(), division.tile);
      Batch batch = job.batch(range->first, range->count);
      if (!seeded) batch.seed = nullptr;
      if (first) run_prologue(plan, target, frame, batch);
      // A lone item cannot be divided, and would feel the clock's cost.
      const bool timed = range->first == 0 && job.count() > 1;
      (timed ? run_and_time_tile : run_tile)(plan, target, frame, batch);
      workers.report(*range, status.data());
    }
  });
  return workers.failed_items();
}

}  // namespace tensorkem
