#include "runtime/device.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>

#include "backend/cpu/instruction_set.hpp"
#include "core/text.hpp"
#include "runtime/card_queue.hpp"
#include "runtime/cpu_runner.hpp"
#include "runtime/pipeline.hpp"

namespace tensorkem {
namespace {

constexpr size_t kMaxCards = 64;

[[noreturn]] void unknown_device(std::string_view name) {
  fail(TKEM_INVALID_ARGUMENT, "unknown device ", in_quotes(name),
       "; expected auto, cpu, cuda, cuda:N, or cards joined by commas");
}

int card_ordinal(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:")) unknown_device(name);
  int ordinal = -1;
  const char* const end = name.data() + name.size();
  if (std::from_chars(name.data() + 5, end, ordinal).ptr != end || ordinal < 0) {
    unknown_device(name);
  }
  return ordinal;
}

Device::Cards open_cards(std::string_view names) {
  std::vector<int> ordinals;
  for (size_t start = 0; start <= names.size();) {
    const size_t end = std::min(names.find(',', start), names.size());
    ordinals.push_back(card_ordinal(names.substr(start, end - start)));
    if (ordinals.size() > kMaxCards) fail(TKEM_INVALID_ARGUMENT, "at most ", kMaxCards, " cards");
    start = end + 1;
  }
  Device::Cards cards;
  for (const int ordinal : ordinals) cards.push_back(&cuda::open(ordinal));
  return cards;
}

// A pointer that is not where the caller says would end the process's use of CUDA.
void check_places(const Job& job, const cuda::Card& card) {
  const auto check = [&](const Operand& operand) {
    if (operand.rows && operand.place != TKEM_HOST &&
        card.memory_at(operand.rows.data) != cuda::Memory::kThisCard) {
      fail(TKEM_INVALID_ARGUMENT, operand.name, ": not in the memory of cuda:", card.place() - 1);
    }
  };
  const cuda::Card::Use use(card);
  std::for_each(job.operands().begin(), job.operands().end(), check);
  check(job.status());
}

void zero_outputs(const Job& job) noexcept {
  for (const Operand& operand : job.operands()) {
    if (!operand.written) continue;
    if (operand.place == TKEM_HOST) {
      zero_rows(operand.rows, job.count());
      continue;
    }
    try {
      const cuda::Card& card = card_at(operand.place);
      const cuda::Card::Use use(card);
      card.zero(operand.rows, job.count(), job.call().stream);
      card.wait(job.call().stream);
    } catch (const std::exception&) {
      continue;  // The card is beyond reach, for the caller too.
    }
  }
}

}  // namespace

Device::Cards any_card() {
  static std::atomic<bool> none = false;
  if (none) return {};
  for (int ordinal = 0, count = 1; ordinal < count; ++ordinal) {
    try {
      count = cuda::card_count();
      return {&cuda::open(ordinal)};
    } catch (const Error&) {
      continue;
    }
  }
  none = true;
  return {};
}

Device::Device(std::string_view name, unsigned threads, ring::Method method)
    : name_(lower_case(name)),
      threads_(threads == 0 ? usable_processors() : threads),
      method_(method) {
  if (threads > kMaxThreads) {
    fail(TKEM_INVALID_ARGUMENT, "at most ", kMaxThreads, " threads, got ", threads);
  }
  std::erase(name_, ' ');
  if (name_ == "auto") {
    cpu_ = cpu::default_target();
    chooser_ = std::make_unique<Chooser>();
  } else if (name_ == "cpu" || name_.starts_with("cpu:")) {
    cpu_ = name_ == "cpu" ? cpu::default_target() : cpu::target_named(name_.substr(4));
    name_ = join("cpu:", cpu::name_of(cpu_));
  } else {
    cards_ = open_cards(name_);
    name_.clear();
    for (const cuda::Card* card : cards_) {
      name_ += join(name_.empty() ? "" : ",", "cuda:", card->place() - 1);
    }
  }
}

Device::Cards Device::choose(const Job& job) const {
  if (job.card() != TKEM_HOST) {
    const auto holds_rows = [&](const cuda::Card* card) { return card->place() == job.card(); };
    if (!automatic() && std::none_of(cards_.begin(), cards_.end(), holds_rows)) {
      fail(TKEM_INVALID_ARGUMENT, "a batch lies on cuda:", job.card() - 1, ", but the device is ",
           name_);
    }
    return {&card_at(job.card())};
  }
  if (automatic() && chooser_->prefers_card(job, cpu_threads_for(job, cpu_, threads_))) {
    return any_card();
  }
  return cards_;
}

tkem_place Device::place_for(const Job& job) const {
  const Cards cards = choose(job);
  return cards.empty() ? TKEM_HOST : cards[0]->place();
}

void Device::run(Job& job, const Preparation& prepare) const {
  if (job.count() == 0) return;
  const Cards cards = choose(job);
  if (prepare) {
    if (cards.empty()) prepare(TKEM_HOST);
    for (const cuda::Card* card : cards) prepare(card->place());
  }
  const auto start = std::chrono::steady_clock::now();
  run_on(cards, job);
  if (automatic() && job.card() == TKEM_HOST) {
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    chooser_->record(job, !cards.empty(), taken.count());
  }
}

void Device::run_at(tkem_place place, Job& job) const {
  expect(job.card() == TKEM_HOST || job.card() == place, "rows within reach of the place");
  if (job.count() != 0) run_on(place == TKEM_HOST ? Cards{} : Cards{&card_at(place)}, job);
}

void Device::run_on(const Cards& cards, Job& job) const {
  if (job.card() != TKEM_HOST) check_places(job, *cards[0]);
  size_t failed = 0;
  try {
    job.start(method_);
    if (cards.empty()) {
      failed = run_on_cpu(job, cpu_, threads_);
    } else if (job.stays_on_card()) {
      const cuda::Card::Use use(*cards[0]);
      queue_on_card(job, {0, job.count()}, job.views_from(0), job.status().rows, *cards[0],
                    job.call().stream, kCardScratchBytes);
    } else {
      failed = run_through_cards(job, cards, threads_);
    }
  } catch (...) {
    zero_outputs(job);
    throw;
  }
  if (failed != 0) fail(TKEM_INVALID_ITEMS, failed, " of ", job.count(), " items are invalid");
}

}  // namespace tensorkem
