// The C ABI: time by stage, and the rate of hashing.
#include "tensorkem/profile.h"

#include <cxxabi.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>

#include "backend/stages/hash.hpp"
#include "runtime/abi/boundary.hpp"
#include "runtime/buffer.hpp"

using namespace tensorkem;

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = text ? text.get() : type.name();
  return name.substr(name.rfind(':') + 1);
}

class Trace final : public Observer {
 public:
  void stage_begins(Target target, const Batch& batch) override {
    settle(target, batch);
    start_ = Clock::now();
  }

  void stage_ended(Target target, const Batch& batch, int position, const std::type_info& type,
                   size_t permutations) override {
    settle(target, batch);
    const double seconds = seconds_since(start_);
    const std::string name = name_of(type);
    tkem_stage& stage = stages_[{position, name}];
    name.copy(stage.name, sizeof stage.name - 1);
    stage.seconds += seconds;
    stage.permutations = permutations;
  }

  size_t write(tkem_stage* stages, size_t room) const {
    for (size_t i = 0; const auto& entry : stages_) {
      if (i < room) stages[i++] = entry.second;
    }
    return stages_.size();
  }

 private:
  static void settle(Target target, const Batch& batch) {
    if (target == Target::kCuda) cuda::current_card().wait(batch.stream);
  }

  Clock::time_point start_;
  std::map<std::pair<int, std::string>, tkem_stage> stages_;
};

thread_local std::unique_ptr<Trace> trace;

// Every item hashes the same long row, so that memory plays no part.
double hashing_rate(const Device& device, tkem_place place, size_t items) {
  constexpr size_t kBlocks = 32;
  constexpr size_t kInput = kBlocks * 8 * keccak::kSha3_256.rate_words - 8;
  constexpr size_t kDigest = 16;
  const std::vector<uint8_t> row(kInput, 0x5A);
  const Buffer memory(place, kDigest * items + kInput);
  uint8_t* const input = memory.data() + kDigest * items;
  copy_between({input, kInput, kInput}, place, {row.data(), kInput, kInput}, TKEM_HOST, 1, nullptr);
  const tkem_output digests{memory.data(), items, kDigest, 0, place};
  const tkem_input message{input, 1, kInput, 0, place};

  Job job(Operation::kOther, nullptr, false);
  const Slot out = job.output("digests", &digests, kDigest, Secrecy::kPublic);
  const Slot in = job.shareable_input("message", &message, kInput, Secrecy::kPublic);
  job.set_recipe([&](Tile& tile, const Views& v) {
    tile.run(Hash{keccak::kSha3_256, {v[in]}, {v[out]}});
  });
  double best = 0;
  for (int trial = 0; trial < 5; ++trial) {
    const auto start = Clock::now();
    device.run_at(place, job);
    if (place != TKEM_HOST) {
      const cuda::Card::Use use(card_at(place));
      card_at(place).wait(nullptr);
    }
    best = std::max(best, static_cast<double>(kBlocks * items) / seconds_since(start));
  }
  return best;
}

}  // namespace

tkem_result tkem_trace_start() {
  return guarded([] {
    trace = std::make_unique<Trace>();
    observer = trace.get();
  });
}

size_t tkem_trace_stop(tkem_stage* stages, size_t room) {
  observer = nullptr;
  const std::unique_ptr<Trace> ended = std::move(trace);
  return ended ? ended->write(stages, stages == nullptr ? 0 : room) : 0;
}

tkem_result tkem_measure_hashing(const tkem_kem* kem, double* per_second) {
  return guarded([&] {
    required(per_second, "per_second") = 0;
    const Device& device = *required(kem, "kem").device;
    if (device.automatic() || device.cards().size() > 1) {
      fail(TKEM_INVALID_ARGUMENT, "hashing is measured on the CPU or on one card, got ",
           device.name());
    }
    const cuda::Card* card = device.cards().empty() ? nullptr : device.cards()[0];
    *per_second = card != nullptr
                      ? hashing_rate(device, card->place(), size_t{4096} * card->multiprocessors())
                      : hashing_rate(device, TKEM_HOST, size_t{4096} * device.threads());
  });
}
