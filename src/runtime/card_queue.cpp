#include "runtime/card_queue.hpp"

#include <algorithm>

#include "backend/cuda/fusion.hpp"
#include "backend/stages/bytes.hpp"
#include "runtime/tile_size.hpp"

namespace tensorkem {
namespace {

// Kernels index a tile's sponges with 32 bits.
constexpr size_t kLargestCardTile = 1 << 20;
constexpr size_t kLargestChainedTile = 1 << 15;
constexpr size_t kUnderfilledItems = 8;  // For each multiprocessor.

bool needs_alignment(const Operand& operand, const Out& rows) {
  const size_t bits = reinterpret_cast<uintptr_t>(rows.data) | rows.stride;
  return rows && bits % operand.alignment != 0;
}

// Rows that start where the kernels cannot take them pass through scratch.
void cook_aligned(const Job& job, Tile& tile, const Views& given) {
  const auto operands = job.operands();
  Views aligned = given;
  for (Slot slot = 0; slot < operands.size(); ++slot) {
    const Operand& operand = operands[slot];
    if (!needs_alignment(operand, given[slot])) continue;
    const size_t width = given[slot].width;
    aligned[slot] = operand.secret() ? tile.scratch(width) : tile.open_scratch(width);
    if (operand.shared()) aligned[slot].stride = 0;
    if (!operand.written) tile.run(Copy{{given[slot]}, aligned[slot]});
  }
  job.cook(tile, aligned);
  for (Slot slot = 0; slot < operands.size(); ++slot) {
    if (operands[slot].written && needs_alignment(operands[slot], given[slot])) {
      tile.run(Copy{{aligned[slot]}, given[slot]});
    }
  }
}

}  // namespace

CardScratch::CardScratch(const cuda::Card& card, cuda::Stream stream, size_t items,
                         const Footprint& each)
    : card_(card), stream_(stream), items_(items), secret_bytes_each_(each.secret) {
  if (each.total() == 0) return;
  while ((data_ = card.borrow(items_ * each.total(), stream)) == nullptr) {
    if (items_ == 1) {
      fail(TKEM_OUT_OF_MEMORY, "cuda:", card.place() - 1, " has no room for the ", each.total(),
           " bytes that one item needs");
    }
    items_ /= 2;
  }
}

CardScratch::~CardScratch() {
  if (data_ != nullptr) card_.give_back(data_, items_ * secret_bytes_each_, stream_);
}

void queue_on_card(const Job& job, const Range& range, const Views& views, Out status,
                   const cuda::Card& card, cuda::Stream stream, size_t scratch_limit) {
  Batch batch{.count = range.count,
              .stream = stream,
              .multiprocessors = card.multiprocessors(),
              .method = job.method()};
  if (card.overlaps_kernels() && range.count <= kLargestChainedTile) batch.order = Order::kChained;
  batch.underfilled = range.count <= kUnderfilledItems * card.multiprocessors();
  Tile rehearsal(batch);
  cook_aligned(job, rehearsal, views);
  const Footprint footprint = rehearsal.footprint();

  const size_t fit =
      std::clamp<size_t>(scratch_limit / (footprint.total() + 1), 1, kLargestCardTile);
  const size_t items = tile_size(range.count, fit, card.multiprocessors());
  const CardScratch scratch(card, stream, items, footprint);

  for (size_t done = 0; done < range.count; done += scratch.items()) {
    batch.count = std::min(scratch.items(), range.count - done);
    batch.first = range.first + done;
    Views part{.place = card.place()};
    for (Slot slot = 0; slot < Views::kCapacity; ++slot) part[slot] = views[slot].skip(done);
    Tile tile(Target::kCuda, batch, {status[done], 1, status.stride}, scratch.data(), footprint);
    try {
      // As a stage, this takes no launch of its own in a small batch.
      if (status) tile.run(Fill{TKEM_ITEM_OK, tile.status()});
      cook_aligned(job, tile, part);
    } catch (...) {
      cuda::forget_fused();
      throw;
    }
    cuda::launch_fused();
  }
}

}  // namespace tensorkem
