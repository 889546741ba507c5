// Stands for the CUDA back end in a build without it.
#include "backend/cuda/gpu.hpp"

namespace tensorkem::cuda {
namespace {

[[noreturn]] void absent() {
  fail(TKEM_DEVICE_ERROR,
       "this build has no CUDA back end: for that, build it where there are nvcc and a GPU");
}

}  // namespace

CallerState::CallerState() = default;
CallerState::~CallerState() = default;
std::optional<int> callers_gpu() { return {}; }
bool is_capturing(Stream /*stream*/) { return false; }
void refuse_capture(Stream /*stream*/) {}
void follow_caller(Stream /*stream*/, std::span<const void* const> /*memory*/) {}

const char* architectures() { return ""; }
int gpu_count() { absent(); }
tkem_card_info describe(int /*ordinal*/) { absent(); }
const Gpu& open(int /*ordinal*/) { absent(); }
const Gpu& current_gpu() { absent(); }
std::vector<const Gpu*> opened_gpus() { return {}; }
bool started() { return false; }

}  // namespace tensorkem::cuda
