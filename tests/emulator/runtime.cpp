// The emulated card: its memory, and streams that do their work as late as they may, so that a
// missing wait shows. Kernels that may run alongside each other run in reverse order.
//
// TENSORKEM_EMULATOR_MEMORY, read at each allocation, limits the card's memory in bytes.
// TENSORKEM_EMULATOR_MULTIPROCESSORS is 1 unless it is set, so that a few dozen items take the
// paths of a large batch. With 0 even one item does. NOLINTBEGIN(readability-identifier-naming)
#include <cuda_runtime.h>

#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "faults.hpp"

struct Stream {
  std::list<std::function<bool()>> work;  // Each tells whether it succeeded.
  std::list<std::function<bool()>>::iterator latest_kernel = work.end();
};

namespace {

constexpr size_t kMemoryBytes = size_t{4} << 30;
constexpr std::align_val_t kAlignment{256};

struct Allocation {
  size_t bytes;
  cudaMemoryType type;
};

struct Card {
  std::recursive_mutex mutex;
  std::map<const char*, Allocation> allocations;
  size_t used = 0;
  std::map<cudaStream_t, Stream> streams;
  uintptr_t streams_made = 0x100;  // Above the handles that CUDA reserves.
  size_t streams_open = 0;
  size_t pools = 0;
  bool failed = false;
  long calls_left = -1;  // The one that finds 0 is refused.
  long refusals_left = 0;
};

Card& card = *new Card;  // NOLINT(cert-err58-cpp)
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t failure(cudaError_t error) { return last_error = error; }

size_t setting(const char* name, size_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::strtoull(text, nullptr, 10) : otherwise;
}

// Each call that can fail asks this once.
bool refused() {
  const std::lock_guard lock(card.mutex);
  if (card.calls_left > 0) return --card.calls_left, false;
  if (card.calls_left < 0 || card.refusals_left == 0) return false;
  return --card.refusals_left, true;
}

cudaError_t outcome() { return refused() ? failure(cudaErrorUnknown) : cudaSuccess; }

// Handle 1 is another name for the default stream.
Stream& stream_of(cudaStream_t handle) {
  return card.streams[reinterpret_cast<uintptr_t>(handle) == 1 ? nullptr : handle];
}

cudaError_t drain(Stream& stream) {
  for (; !stream.work.empty(); stream.work.pop_front()) card.failed |= !stream.work.front()();
  stream.latest_kernel = stream.work.end();
  return card.failed ? failure(cudaErrorLaunchFailure) : cudaSuccess;
}

template <class Work>
cudaError_t queue(cudaStream_t handle, Work work) {
  const std::lock_guard lock(card.mutex);
  Stream& stream = stream_of(handle);
  stream.work.emplace_back([work] { return work(), true; });
  stream.latest_kernel = stream.work.end();
  return cudaSuccess;
}

cudaMemoryType type_of(const void* data) {
  const std::lock_guard lock(card.mutex);
  const auto* byte = static_cast<const char*>(data);
  const auto after = card.allocations.upper_bound(byte);
  if (after == card.allocations.begin()) return cudaMemoryTypeUnregistered;
  const auto& [start, allocation] = *std::prev(after);
  return byte < start + allocation.bytes ? allocation.type : cudaMemoryTypeUnregistered;
}

cudaError_t allocate(void** data, size_t bytes, cudaMemoryType type) {
  const std::lock_guard lock(card.mutex);
  const bool on_card = type == cudaMemoryTypeDevice;
  const size_t limit = on_card ? setting("TENSORKEM_EMULATOR_MEMORY", kMemoryBytes) : kMemoryBytes;
  if (refused() || bytes > limit || (on_card && card.used > limit - bytes)) {
    return failure(cudaErrorMemoryAllocation);
  }
  *data = ::operator new((bytes + 15) / 16 * 16, kAlignment);
  std::memset(*data, 0xA5, bytes);  // So that nothing can rely on fresh memory being zero.
  card.allocations[static_cast<char*>(*data)] = {bytes, type};
  if (on_card) card.used += bytes;
  return cudaSuccess;
}

// The books are settled at once, as a pool may reuse the memory for later work.
bool forget(void* data) {
  const std::lock_guard lock(card.mutex);
  const auto entry = card.allocations.extract(static_cast<char*>(data));
  if (entry && entry.mapped().type == cudaMemoryTypeDevice) card.used -= entry.mapped().bytes;
  return !entry.empty();
}

cudaError_t drain_all() {
  const std::lock_guard lock(card.mutex);
  for (auto& [handle, stream] : card.streams) drain(stream);
  return drain(stream_of(nullptr));
}

cudaError_t wait_for(cudaStream_t stream) {
  const std::lock_guard lock(card.mutex);
  return drain(stream_of(stream));
}

}  // namespace

void simt::refuse_calls(long after, long count) {
  const std::lock_guard lock(card.mutex);
  card.calls_left = after;
  card.refusals_left = count;
}

long simt::stop_refusing() {
  const std::lock_guard lock(card.mutex);
  card.calls_left = -1;
  return card.refusals_left;
}

simt::Holdings simt::holdings() {
  const std::lock_guard lock(card.mutex);
  Holdings held{.card_bytes = card.used, .streams = card.streams_open, .pools = card.pools};
  for (const auto& [data, allocation] : card.allocations) {
    if (allocation.type == cudaMemoryTypeHost) ++held.pinned_buffers;
  }
  return held;
}

cudaError_t simt::queue_kernel(const cudaLaunchConfig_t& config, bool alongside,
                               std::function<void()> kernel) {
  const unsigned blocks = config.gridDim.x;
  const unsigned threads = config.blockDim.x;
  if (blocks == 0 || threads == 0 || threads > 1024 || config.dynamicSmemBytes > kSharedBytes)
    return failure(cudaErrorInvalidConfiguration);
  if (refused()) return failure(cudaErrorUnknown);
  const std::lock_guard lock(card.mutex);
  Stream& stream = stream_of(config.stream);
  stream.latest_kernel = stream.work.emplace(
      alongside ? stream.latest_kernel : stream.work.end(),
      [blocks, threads, kernel = std::move(kernel)] { return run_grid(blocks, threads, kernel); });
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  constexpr const char* kTexts[] = {"no error",
                                    "invalid argument",
                                    "out of memory",
                                    "invalid configuration argument",
                                    "threads of an emulated kernel wait for each other",
                                    "a failure that a test asked for"};
  return kTexts[error];
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaDriverGetVersion(int* version) { return *version = 1, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, outcome(); }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int device) {
  return device == 0 ? cudaSuccess : failure(cudaErrorInvalidValue);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  const auto multiprocessors = static_cast<int>(setting("TENSORKEM_EMULATOR_MULTIPROCESSORS", 1));
  *properties = {"SIMT emulator", 9, 0, multiprocessors, kMemoryBytes};
  return outcome();
}

cudaError_t cudaDeviceSynchronize() { return drain_all() == cudaSuccess ? outcome() : last_error; }

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return allocate(data, bytes, cudaMemoryTypeDevice);
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, int /*flags*/) {
  return allocate(data, bytes, cudaMemoryTypeHost);
}

cudaError_t cudaFree(void* data) {
  drain_all();
  if (!forget(data)) return failure(cudaErrorInvalidValue);
  ::operator delete(data, kAlignment);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) { return cudaFree(data); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  *attributes = {type_of(data), 0};
  return outcome();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* /*pool*/, const cudaMemPoolProps* /*properties*/) {
  const std::lock_guard lock(card.mutex);
  const cudaError_t result = outcome();
  if (result == cudaSuccess) ++card.pools;
  return result;
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t /*pool*/) {
  const std::lock_guard lock(card.mutex);
  --card.pools;
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, int /*attribute*/, void* /*value*/) {
  return outcome();
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, size_t /*bytes*/) { return outcome(); }

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  return cudaMalloc(data, bytes);
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  if (!forget(data)) return failure(cudaErrorInvalidValue);
  return queue(stream, [data] { ::operator delete(data, kAlignment); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int /*flags*/) {
  if (refused()) return failure(cudaErrorUnknown);
  const std::lock_guard lock(card.mutex);
  ++card.streams_open;
  *stream =
      reinterpret_cast<cudaStream_t>(++card.streams_made);  // NOLINT(performance-no-int-to-ptr)
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return wait_for(stream) == cudaSuccess ? outcome() : last_error;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(card.mutex);
  const cudaError_t result = wait_for(stream);
  card.streams.erase(stream);
  --card.streams_open;
  return result;
}

// As on a card, a copy that touches ordinary memory has done so when the call returns.
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_stride, const void* from, size_t from_stride,
                              size_t width, size_t rows, int /*kind*/, cudaStream_t stream) {
  if (width > to_stride || width > from_stride) return failure(cudaErrorInvalidValue);
  if (refused()) return failure(cudaErrorUnknown);
  queue(stream, [=] {
    for (size_t i = 0; i < rows; ++i) {
      std::memcpy(static_cast<char*>(to) + i * to_stride,
                  static_cast<const char*>(from) + i * from_stride, width);
    }
  });
  const bool pageable =
      type_of(to) == cudaMemoryTypeUnregistered || type_of(from) == cudaMemoryTypeUnregistered;
  return pageable ? wait_for(stream) : cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemset2DAsync(void* to, size_t stride, int value, size_t width, size_t rows,
                              cudaStream_t stream) {
  if (type_of(to) != cudaMemoryTypeDevice) return failure(cudaErrorInvalidValue);
  if (refused()) return failure(cudaErrorUnknown);
  return queue(stream, [=] {
    for (size_t i = 0; i < rows; ++i)
      std::memset(static_cast<char*>(to) + i * stride, value, width);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}
// NOLINTEND(readability-identifier-naming)
