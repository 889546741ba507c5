// Queues work on a GPU, for rows that are already there.
#pragma once

#include "backend/cuda/gpu.hpp"
#include "runtime/workers.hpp"

namespace tensorkem {

// Pool memory for up to `items` items, in the order of a stream. Low memory gives room for fewer.
class GpuScratch {
 public:
  // The parts of the footprint that may be secret are wiped in the end. After a failure all are,
  // since a step that was to wipe may not have run.
  GpuScratch(const cuda::Gpu& gpu, cuda::Stream stream, size_t items, const Footprint& footprint);
  GpuScratch(const GpuScratch&) = delete;
  GpuScratch& operator=(const GpuScratch&) = delete;
  ~GpuScratch();

  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t items() const { return items_; }

 private:
  const cuda::Gpu& gpu_;
  cuda::Stream stream_;
  size_t items_;
  Footprint footprint_;
  uint8_t* data_ = nullptr;
};

// `views` and `status` start at the range's first item. `status` may be absent if no item can fail.
// Scratch stays within `scratch_limit` bytes, or one item's needs.
void queue_on_gpu(const Job& job, const Range& range, const Views& views, Out status,
                  const cuda::Gpu& gpu, cuda::Stream stream, size_t scratch_limit);

}  // namespace tensorkem
