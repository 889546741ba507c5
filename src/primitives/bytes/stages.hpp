// Stages that move and compare bytes. Their views may start anywhere in a row.
#pragma once

#include <array>

#include "core/error.hpp"
#include "core/rows.hpp"

namespace tensorkem {

struct CommonFusedKernel;

// Views that are read or written as if they were one row. Unused ones stand last.
template <class View>
using Parts = std::array<View, 3>;

template <class View>
TKEM_INLINE constexpr size_t total_width(const Parts<View>& parts) {
  return parts[0].width + parts[1].width + parts[2].width;
}

// to = from[0] || from[1] || from[2]
struct Copy {
  Parts<In> from;
  Out to;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(from, to); }

  void validate() const { expect(total_width(from) == to.width, "a copy that fills its row"); }
};

// Sets every byte of a row.
struct Fill {
  uint8_t value;
  Out to;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(to); }

  void validate() const { expect(to.width != 0, "bytes to fill"); }
};

// Fails the items whose two rows differ, as invalid keys. The outcome is public. On a GPU the rows
// are whole, aligned 4-byte words, as are those of Select.
struct RequireEqual {
  In left;
  In right;
  Out status;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(left, right, status); }

  void validate() const {
    expect(left.width == right.width && status.width == 1, "rows of one width to compare");
  }
};

// Where an encryption stage sends its ciphertext. Decapsulation only needs to know whether it is
// the expected one, so it is compared as it is made.
struct CiphertextSink {
  Out bytes;    // Either this,
  In expected;  // or these two.
  Out differs;  // One secret byte, which is zero if all bytes agree.

  static CiphertextSink store(Out bytes) { return {bytes, {}, {}}; }
  static CiphertextSink compare(In expected, Out differs) { return {{}, expected, differs}; }

  auto views() { return std::tie(bytes, expected, differs); }

  void validate(size_t width) const {
    expect(
        bytes ? bytes.width == width && !expected : expected.width == width && differs.width == 1,
        "a whole ciphertext to store or to compare");
  }
};

// result = differs == 0 ? if_same : otherwise, in constant time. `result` may be either input.
struct Select {
  In differs;
  In if_same;
  In otherwise;
  Out result;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(differs, if_same, otherwise, result); }

  void validate() const {
    expect(differs.width == 1 && if_same.width == result.width && otherwise.width == result.width,
           "rows of one width to select from");
  }
};

// Turns a caller's indices into rows of a key table. An item whose index is out of range, or whose
// key is wiped, fails and gets row 0, so that later stages stay inside the table.
struct ResolveIndex {
  // A signed integer of 4 or 8 bytes. If absent, the item's place in the call, or 0 when the table
  // has one row.
  In index;
  In occupied;   // A byte for each row of the table, not for each item: zero if wiped.
  Out resolved;  // A uint32_t for each item, packed.
  Out status;

  using FusedIn = CommonFusedKernel;
  using HasShallowStack = void;
  auto views() { return std::tie(index, occupied, resolved, status); }

  void validate() const {
    expect((!index || index.width == 4 || index.width == 8) && occupied.width == 1 &&
               resolved.width == 4 && resolved.stride == 4 && status.width == 1,
           "indices into a table");
  }
};

}  // namespace tensorkem
