// Where a handle's jobs run: on the CPU, on some cards, or wherever is faster.
#pragma once

#include <string>
#include <vector>

#include "backend/cuda/card.hpp"
#include "runtime/chooser.hpp"

namespace tensorkem {

class Device {
 public:
  using Cards = std::vector<const cuda::Card*>;
  static constexpr unsigned kMaxThreads = 1024;

  // As tkem_open describes them.
  Device(std::string_view name, unsigned threads, ring::Method method = ring::Method::kAuto);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool automatic() const { return chooser_ != nullptr; }
  [[nodiscard]] Target cpu() const { return cpu_; }
  [[nodiscard]] unsigned threads() const { return threads_; }
  // The cards that were named.
  [[nodiscard]] const Cards& cards() const { return cards_; }

  // Called before a job runs, with each place where it will.
  using Preparation = std::function<void(tkem_place)>;

  // Throws TKEM_INVALID_ITEMS if some items failed, and the outputs stand. After any failure of
  // the work itself they are zeroed.
  void run(Job& job, const Preparation& prepare = {}) const;
  // The same, at a place of the caller's choice.
  void run_at(tkem_place place, Job& job) const;

  // The place that `run` would choose. With several cards, the first.
  [[nodiscard]] tkem_place place_for(const Job& job) const;

 private:
  [[nodiscard]] Cards choose(const Job& job) const;
  void run_on(const Cards& cards, Job& job) const;

  std::string name_;
  unsigned threads_;
  ring::Method method_;
  Target cpu_ = Target::kBaseline;
  Cards cards_;
  std::unique_ptr<Chooser> chooser_;
};

// The first card that works, if any does.
Device::Cards any_card();

// The card at a place other than TKEM_HOST.
inline const cuda::Card& card_at(tkem_place place) { return cuda::open(place - 1); }

}  // namespace tensorkem
