// The packed keys of one call.
#pragma once

#include "core/secret.hpp"
#include "runtime/device.hpp"
#include "runtime/key_kind.hpp"

namespace tensorkem {

// Where one key serves all items on the CPU, it is checked and expanded only once, as in a table.
// A card would have to wait for the check, so there that is left to the caller's choice of a table.
class BatchKeys {
 public:
  // Adds the keys to the job, as its next operand.
  BatchKeys(Job& job, const KeyKind& kind, const tkem_input* packed);

  // For the recipe.
  [[nodiscard]] Key in(const Views& views) const { return {views[slot_], expansion_, checked_}; }

  void run(const Device& device);

 private:
  void prepare_one(Target cpu);

  Job& job_;
  KeyKind kind_;
  const tkem_input* packed_;
  Slot slot_;
  SecretBuffer memory_;
  In expansion_;
  bool checked_ = false;
};

// The speeds of one key and of distinct ones are learnt apart.
inline bool is_one_key(const tkem_input* packed) { return packed != nullptr && packed->rows == 1; }

}  // namespace tensorkem
