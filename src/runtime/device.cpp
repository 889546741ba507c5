#include "runtime/device.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>

#include "backend/cpu/instruction_set.hpp"
#include "backend/cuda/tuning.hpp"
#include "core/text.hpp"
#include "runtime/cpu_runner.hpp"
#include "runtime/gpu_queue.hpp"
#include "runtime/pipeline.hpp"
#include "runtime/processors.hpp"

namespace tensorkem {
namespace {

constexpr size_t kMaxGpus = 64;

[[noreturn]] void unknown_device(std::string_view name) {
  fail(TKEM_INVALID_ARGUMENT, "unknown device ", in_quotes(name),
       "; expected auto, cpu, cuda, cuda:N, or GPUs joined by commas");
}

int gpu_ordinal(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:")) unknown_device(name);
  int ordinal = -1;
  const char* const end = name.data() + name.size();
  if (std::from_chars(name.data() + 5, end, ordinal).ptr != end || ordinal < 0) {
    unknown_device(name);
  }
  return ordinal;
}

Device::Gpus open_gpus(std::string_view names) {
  std::vector<int> ordinals;
  for (size_t start = 0; start <= names.size();) {
    const size_t end = std::min(names.find(',', start), names.size());
    ordinals.push_back(gpu_ordinal(names.substr(start, end - start)));
    if (ordinals.size() > kMaxGpus) fail(TKEM_INVALID_ARGUMENT, "at most ", kMaxGpus, " GPUs");
    start = end + 1;
  }
  Device::Gpus gpus;
  for (const int ordinal : ordinals) gpus.push_back(&cuda::open(ordinal));
  return gpus;
}

// A pointer that is not where the caller says would end the process's use of CUDA.
void check_against_gpu(const Job& job, const cuda::Gpu& gpu) {
  const auto check = [&](const Operand& operand) {
    if (operand.rows && operand.place != TKEM_HOST &&
        gpu.memory_at(operand.rows.data) != cuda::Memory::kThisGpu) {
      fail(TKEM_INVALID_ARGUMENT, operand.name, ": not in the memory of cuda:", gpu.place() - 1);
    }
  };
  const cuda::Gpu::Use use(gpu);
  std::for_each(job.operands().begin(), job.operands().end(), check);
  check(job.status());
  if (!job.replayable()) cuda::refuse_capture(job.call().stream);
}

// Whatever can refuse a job does so here, before an output is touched.
void admit(const Device::Gpus& gpus, const Job& job) {
  job.gpu() == TKEM_HOST ? follow_caller(job) : check_against_gpu(job, *gpus[0]);
}

void report_failures(const Job& job, size_t failed) {
  if (failed != 0) fail(TKEM_INVALID_ITEMS, failed, " of ", job.count(), " items are invalid");
}

void zero_outputs(const Job& job) noexcept {
  for (const Operand& operand : job.operands()) {
    if (operand.written) zero_operand(operand, job.count(), job.call().stream);
  }
}

}  // namespace

void zero_operand(const Operand& operand, size_t count, cuda::Stream stream) noexcept {
  if (!operand.rows) return;
  if (operand.place == TKEM_HOST) return zero_rows(operand.rows, count);
  try {
    const cuda::Gpu& gpu = gpu_at(operand.place);
    const cuda::Gpu::Use use(gpu);
    gpu.zero(operand.rows, count, stream);
    gpu.wait(stream);
  } catch (const std::exception&) {
    return;  // The GPU is beyond reach, for the caller too.
  }
}

void follow_caller(const Job& job) {
  std::array<const void*, kMostOperands> memory{job.status().rows.data};
  for (size_t i = 1; const Operand& operand : job.operands()) memory[i++] = operand.rows.data;
  cuda::follow_caller(job.call().stream, memory);
}

Device::Gpus any_gpu() {
  const Device::Gpus opened = cuda::opened_gpus();
  const auto working = std::ranges::find(opened, false, &cuda::Gpu::broken);
  if (working != opened.end()) return {*working};
  static std::atomic<bool> none = false;
  if (none || !opened.empty()) return {};
  const int first = cuda::callers_gpu().value_or(0);
  for (int tried = 0, count = 1; tried < count; ++tried) {
    try {
      count = cuda::gpu_count();
      return {&cuda::open((first + tried) % count)};
    } catch (const Error&) {
      continue;
    }
  }
  none = true;
  return {};
}

const cuda::Gpu* opened_at(tkem_place place) {
  const Device::Gpus gpus = cuda::opened_gpus();
  const auto found = std::ranges::find(gpus, place, &cuda::Gpu::place);
  return found != gpus.end() ? *found : nullptr;
}

bool Device::falls_back_from(tkem_place place, const Error& error) const {
  if (!automatic() || place == TKEM_HOST) return false;
  if (error.code() != TKEM_DEVICE_ERROR && error.code() != TKEM_OUT_OF_MEMORY) return false;
  const cuda::Gpu* gpu = opened_at(place);
  if (gpu != nullptr) gpu->probe();
  const bool for_good = gpu == nullptr || gpu->broken();
  static std::atomic<bool> said[2]{};
  if (!said[for_good].exchange(true)) {
    static_cast<void>(std::fprintf(stderr, "tensorkem: cuda:%d failed, so the CPU does %s: %s\n",
                                   place - 1, for_good ? "its work from now on" : "that call",
                                   error.what()));
  }
  return true;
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
    gpus_ = open_gpus(name_);
    name_.clear();
    for (const cuda::Gpu* gpu : gpus_) {
      name_ += join(name_.empty() ? "" : ",", "cuda:", gpu->place() - 1);
    }
  }
}

Device::Gpus Device::choose(const Job& job) const {
  if (job.gpu() != TKEM_HOST) {
    const auto holds_rows = [&](const cuda::Gpu* gpu) { return gpu->place() == job.gpu(); };
    if (!automatic() && std::none_of(gpus_.begin(), gpus_.end(), holds_rows)) {
      fail(TKEM_INVALID_ARGUMENT, "a batch lies on cuda:", job.gpu() - 1, ", but the device is ",
           name_);
    }
    return {&gpu_at(job.gpu())};
  }
  if (automatic() && chooser_->prefers_gpu(job, guessed_cpu_seconds(job, cpu_, threads_))) {
    return any_gpu();
  }
  return gpus_;
}

tkem_place Device::place_for(Job& job) const {
  job.assign(plans_, method_);
  const Gpus gpus = choose(job);
  return gpus.empty() ? TKEM_HOST : gpus[0]->place();
}

void Device::run(Job& job, const Preparation& prepare, const cuda::Gpu* preferred) const {
  if (job.count() == 0) return;
  job.assign(plans_, method_);
  const Gpus gpus = preferred != nullptr ? Gpus{preferred} : choose(job);
  admit(gpus, job);
  try {
    run_timed(gpus, job, prepare);
  } catch (const Error& error) {
    if (gpus.empty() || job.gpu() != TKEM_HOST) throw;
    if (!falls_back_from(gpus[0]->place(), error)) throw;
    run_timed({}, job, prepare);
  }
}

void Device::run_at(tkem_place place, Job& job) const {
  expect(job.gpu() == TKEM_HOST || job.gpu() == place, "rows within reach of the place");
  if (job.count() == 0) return;
  job.assign(plans_, method_);
  const Gpus gpus = place == TKEM_HOST ? Gpus{} : Gpus{&gpu_at(place)};
  admit(gpus, job);
  report_failures(job, run_on(gpus, job));
}

void Device::run_timed(const Gpus& gpus, Job& job, const Preparation& prepare) const {
  if (prepare) {
    if (gpus.empty()) prepare(TKEM_HOST);
    for (const cuda::Gpu* gpu : gpus) prepare(gpu->place());
  }
  if (!automatic() || job.gpu() != TKEM_HOST) return report_failures(job, run_on(gpus, job));
  const auto start = std::chrono::steady_clock::now();
  const size_t failed = run_on(gpus, job);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  chooser_->record(job, !gpus.empty(), taken.count());
  report_failures(job, failed);
}

size_t Device::run_on(const Gpus& gpus, Job& job) const {
  try {
    if (gpus.empty()) return run_on_cpu(job, cpu_, threads_);
    job.start();
    if (!job.stays_on_gpu()) return run_through_gpus(job, gpus, threads_);
    const cuda::Gpu::Use use(*gpus[0]);
    queue_on_gpu(job, {0, job.count()}, job.views_at(job.gpu()), job.status().rows, *gpus[0],
                 job.call().stream, cuda::tuning::kScratchBytes);
    return 0;
  } catch (...) {
    zero_outputs(job);
    throw;
  }
}

}  // namespace tensorkem
