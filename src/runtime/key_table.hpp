// Prepared keys: checked and expanded once, and kept where they are used.
#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>

#include "runtime/buffer.hpp"
#include "runtime/device.hpp"
#include "runtime/key_kind.hpp"

namespace tensorkem {

// A row is the packed key, its expansion, and a byte that is zero once the row is wiped. Each place
// where jobs run has a replica of all rows: the named cards from the start, and with "auto"
// whichever places have been chosen so far.
class KeyTable {
 public:
  static constexpr size_t kMaxRows = UINT32_MAX;

  KeyTable(const KeyKind& kind, std::shared_ptr<const Device> device, bool expand);

  [[nodiscard]] const KeyKind& kind() const { return kind_; }
  [[nodiscard]] size_t size() const { return size_; }

  // Returns the index of the first new row.
  size_t append(const tkem_input* packed, const tkem_call* call);
  void replace(const tkem_input* index, const tkem_input* packed, const tkem_call* call);
  void wipe(const tkem_input* index, const tkem_call* call);

  // Runs a job whose recipe also gets each item's key. `index` is the job's slot for that.
  using KeyedRecipe = std::function<void(Tile&, const Views&, const Key&)>;
  void run(Job& job, Slot index, const KeyedRecipe& recipe) const;

 private:
  struct Replica {
    Buffer memory;
    size_t capacity = 0;
  };
  using RowNumbers = std::vector<uint32_t>;

  [[nodiscard]] Out rows_at(tkem_place place) const;
  [[nodiscard]] Key key_for(Tile& tile, In index, tkem_place place) const;
  void reserve(tkem_place place, size_t rows) const;

  void check_keys(const tkem_input* packed, const tkem_call* call);
  [[nodiscard]] RowNumbers checked_rows(const tkem_input* index, const tkem_call* call,
                                        bool distinct) const;
  void store(const RowNumbers& rows, const tkem_input* packed, const tkem_call* call);
  void wait_for_cards() const;

  KeyKind kind_;
  std::shared_ptr<const Device> device_;
  size_t packed_bytes_;
  size_t expansion_bytes_;
  size_t expansion_offset_;
  size_t row_bytes_;

  mutable std::shared_mutex use_;  // Shared by jobs, and held alone for a change.
  mutable std::mutex replication_;
  mutable std::map<tkem_place, Replica> replicas_;
  std::atomic<size_t> size_ = 0;
  bool ever_wiped_ = false;
};

}  // namespace tensorkem
