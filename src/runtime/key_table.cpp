#include "runtime/key_table.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <unordered_set>
#include <utility>

namespace tensorkem {
namespace {

// With "auto", a larger table is not copied from a card to the host for the sake of a small batch.
constexpr size_t kLargestCopyToHost = 64 << 20;

int64_t index_at(In index, size_t item) {
  int32_t narrow = 0;
  int64_t wide = 0;
  std::memcpy(index.width == 4 ? static_cast<void*>(&narrow) : &wide, index[item], index.width);
  return narrow + wide;
}

void require_on_host(const Operand& operand) {
  if (operand.rows && operand.place != TKEM_HOST) {
    fail(TKEM_INVALID_ARGUMENT, operand.name, ": must lie in host memory to change a table");
  }
}

// Tile scratch for one uint32_t an item, packed as Rows::index needs it.
Out row_numbers(Tile& tile) {
  return {tile.open_scratch(sizeof(uint32_t)).data, sizeof(uint32_t), sizeof(uint32_t)};
}

Out indexed(Out rows, Out numbers) {
  rows.index = reinterpret_cast<const uint32_t*>(numbers.data);
  return rows;
}

}  // namespace

KeyTable::KeyTable(const KeyKind& kind, std::shared_ptr<const Device> device, bool expand)
    : kind_(kind),
      device_(std::move(device)),
      packed_bytes_(kind.packed_bytes()),
      expansion_bytes_(expand ? kind.expansion_bytes() : 0),
      expansion_offset_(round_up(packed_bytes_, Tile::kRowAlignment)),
      row_bytes_(expansion_offset_ + expansion_bytes_ + 1) {
  for (const cuda::Card* card : device_->cards()) replicas_[card->place()] = {};
}

Out KeyTable::rows_at(tkem_place place) const {
  const std::lock_guard lock(replication_);
  const auto replica = replicas_.find(place);  // A rehearsal needs none.
  return {replica == replicas_.end() ? nullptr : replica->second.memory.data(), row_bytes_,
          round_up(row_bytes_, Tile::kRowAlignment)};
}

// Makes or grows the replica at a place. Growing by half keeps appends cheap on average.
void KeyTable::reserve(tkem_place place, size_t rows) const {
  const std::lock_guard lock(replication_);
  const auto own = replicas_.find(place);
  const size_t had = own == replicas_.end() ? 0 : own->second.capacity;
  if (rows <= had) return;
  const size_t stride = round_up(row_bytes_, Tile::kRowAlignment);
  Replica grown{.capacity = std::max(rows, had + had / 2)};
  grown.memory = Buffer(place, grown.capacity * stride);
  if (size_ != 0) {
    const auto& [source_place, source] = had != 0 ? *own : *replicas_.begin();
    copy_between({grown.memory.data(), stride, stride}, place,
                 {source.memory.data(), stride, stride}, source_place, size_, nullptr);
  }
  replicas_[place] = std::move(grown);
}

Key KeyTable::key_for(Tile& tile, In index, tkem_place place) const {
  Out rows = rows_at(place);
  if (index || size_ > 1 || ever_wiped_) {
    const Out resolved = row_numbers(tile);
    tile.run(ResolveIndex{index, size_, rows.last(1), resolved, tile.status()});
    rows = indexed(rows, resolved);
  }
  if (size_ == 1) rows = {rows.data, rows.width, 0};  // Lets a back end use its one-key methods.
  return {rows.first(packed_bytes_), rows.slice(expansion_offset_, expansion_bytes_), true};
}

void KeyTable::run(Job& job, Slot index, const KeyedRecipe& recipe) const {
  const std::shared_lock lock(use_);
  if (size_ == 0) {
    if (job.count() != 0) fail(TKEM_INVALID_ARGUMENT, "the table has no keys");
    return;
  }
  if (!job.operands()[index].rows && size_ != 1 && job.count() != size_ && job.count() != 0) {
    fail(TKEM_INVALID_ARGUMENT, "without an index, a table of ", size_.load(), " keys serves ",
         size_.load(), " items, got ", job.count());
  }
  job.set_recipe([&](Tile& tile, const Views& views) {
    recipe(tile, views, key_for(tile, views[index], views.place));
  });
  if (device_->automatic() && job.card() == TKEM_HOST && size_ * row_bytes_ > kLargestCopyToHost) {
    std::unique_lock replicas(replication_);
    const tkem_place first = replicas_.begin()->first;  // The host sorts first.
    replicas.unlock();
    if (first != TKEM_HOST) return device_->run_at(first, job);
  }
  device_->run(job, [&](tkem_place place) { reserve(place, size_); });
}

void KeyTable::check_keys(const tkem_input* packed, const tkem_call* call) {
  Job job(Operation::kOther, call, true);
  const Slot keys = job.input("keys", packed, packed_bytes_, kind_.secrecy());
  job.set_recipe([&](Tile& tile, const Views& views) { kind_.check(tile, views[keys]); });
  require_on_host(job.status());
  if (replicas_.empty() && job.count() != 0) replicas_[device_->place_for(job)] = {};
  device_->run(job);
}

KeyTable::RowNumbers KeyTable::checked_rows(const tkem_input* index, const tkem_call* call,
                                            bool distinct) const {
  if (index == nullptr) fail(TKEM_INVALID_ARGUMENT, "index: a null pointer");
  Job job(Operation::kOther, call, true);
  const Slot slot = job.index(index);
  const Operand& given = job.operands()[slot];
  job.set_recipe([](Tile&, const Views&) {});
  require_on_host(given);
  require_on_host(job.status());

  RowNumbers rows(job.count());
  std::unordered_set<int64_t> seen;
  for (size_t item = 0; item < rows.size(); ++item) {
    const int64_t row = index_at(given.rows, item);
    const bool valid = row >= 0 && static_cast<size_t>(row) < size_;
    if (valid && distinct && !seen.insert(row).second) {
      fail(TKEM_INVALID_ARGUMENT, "index: row ", row, " is named twice");
    }
    rows[item] = valid ? static_cast<uint32_t>(row) : kMaxRows;
  }
  // Only now, since a refused call touches no output.
  for (size_t item = 0; job.status().rows && item < rows.size(); ++item) {
    *job.status().rows[item] = rows[item] == kMaxRows ? TKEM_ITEM_INVALID_INDEX : TKEM_ITEM_OK;
  }
  const auto invalid = std::count(rows.begin(), rows.end(), kMaxRows);
  if (invalid != 0) {
    fail(TKEM_INVALID_ITEMS, invalid, " of ", rows.size(), " indices lie outside the table of ",
         size_.load(), " keys");
  }
  return rows;
}

// Writes keys to rows of each replica, or zeroes with no `packed`. It cannot be interrupted, since
// that would leave the replicas at odds.
void KeyTable::store(const RowNumbers& rows, const tkem_input* packed, const tkem_call* call) {
  if (rows.empty()) return;
  tkem_call plain = TKEM_CALL_INIT;
  const tkem_input numbers{rows.data(), rows.size(), sizeof(uint32_t)};
  const std::vector<uint8_t> filler(packed != nullptr ? 1 : row_bytes_, packed != nullptr ? 1 : 0);
  const tkem_input ending{filler.data(), 1, filler.size()};

  for (const auto& replica : replicas_) {
    const tkem_place place = replica.first;
    // Keys that lie on another card come by way of the host.
    Buffer fetched;
    std::optional<tkem_input> keys;
    if (packed != nullptr) keys = *packed;
    if (keys && keys->place != TKEM_HOST && keys->place != place) {
      fetched = Buffer(TKEM_HOST, rows.size() * packed_bytes_);
      copy_between({fetched.data(), packed_bytes_, packed_bytes_}, TKEM_HOST,
                   checked_operand("keys", packed, packed_bytes_).rows, keys->place, rows.size(),
                   nullptr);
      keys = {fetched.data(), rows.size(), packed_bytes_};
    }
    plain.stream = call != nullptr && keys && keys->place != TKEM_HOST ? call->stream : nullptr;

    Job job(Operation::kOther, &plain, true);
    const Slot number = job.index(&numbers);
    const Slot key =
        job.optional_input("keys", keys ? &*keys : nullptr, packed_bytes_, kind_.secrecy());
    const Slot end = job.shareable_input("ending", &ending, ending.width, Secrecy::kPublic);
    job.set_recipe([&](Tile& tile, const Views& views) {
      const Out where = row_numbers(tile);
      tile.run(Copy{{views[number]}, where});
      const Out row = indexed(rows_at(views.place), where);
      if (views[key]) {
        tile.run(Fill{0, row.last(1)});  // If a later stage fails, the row serves no mixed key.
        tile.run(Copy{{views[key]}, row.first(packed_bytes_)});
      }
      if (views[key] && expansion_bytes_ != 0) {
        const Out expansion = tile.scratch(expansion_bytes_);
        kind_.expand(tile, expansion, views[key]);
        tile.run(Copy{{expansion}, row.slice(expansion_offset_, expansion_bytes_)});
      }
      tile.run(Copy{{views[end]}, row.last(ending.width)});
    });
    device_->run_at(place, job);
  }
}

void KeyTable::wait_for_cards() const {
  for (const auto& replica : replicas_) {
    if (replica.first == TKEM_HOST) continue;
    const cuda::Card& card = card_at(replica.first);
    const cuda::Card::Use use(card);
    card.wait_for_all();
  }
}

size_t KeyTable::append(const tkem_input* packed, const tkem_call* call) {
  const std::lock_guard lock(use_);
  const size_t first = size_;
  if (packed != nullptr && packed->rows > kMaxRows - first) {
    fail(TKEM_INVALID_ARGUMENT, "a table holds at most ", kMaxRows, " keys");
  }
  check_keys(packed, call);
  RowNumbers rows(packed->rows);
  std::iota(rows.begin(), rows.end(), static_cast<uint32_t>(first));
  for (const auto& replica : replicas_) reserve(replica.first, first + rows.size());
  store(rows, packed, call);
  size_ = first + rows.size();
  return first;
}

void KeyTable::replace(const tkem_input* index, const tkem_input* packed, const tkem_call* call) {
  const std::lock_guard lock(use_);
  if (index != nullptr && packed != nullptr && index->rows != packed->rows) {
    fail(TKEM_INVALID_ARGUMENT, "keys: expected ", index->rows, " rows, got ", packed->rows);
  }
  checked_operand("keys", packed, packed_bytes_);  // Before the index's status is written.
  const RowNumbers rows = checked_rows(index, call, true);
  check_keys(packed, call);
  wait_for_cards();
  const bool wiped_before = std::exchange(ever_wiped_, true);  // A failure can leave empty rows.
  store(rows, packed, call);
  ever_wiped_ = wiped_before;
}

void KeyTable::wipe(const tkem_input* index, const tkem_call* call) {
  const std::lock_guard lock(use_);
  RowNumbers rows = checked_rows(index, call, false);
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  wait_for_cards();
  ever_wiped_ = true;
  store(rows, nullptr, call);
}

}  // namespace tensorkem
