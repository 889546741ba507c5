// What some threads do for one item of the stages that move and compare bytes.
#pragma once

#include "backend/cuda/launch.cuh"
#include "backend/stages/bytes.hpp"
#include "core/declassify.hpp"

namespace tensorkem::cuda {

// The threads that share an item's row.
struct Team {
  uint32_t item;
  int member;
  int size;
};

TKEM_DEVICE int misalignment(const void* data, int size) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(data) % size);
}

// Moves 16 bytes at a time where both ends allow it, and otherwise aligned words of the target,
// each shifted together from two of the source.
TKEM_DEVICE void copy_row(uint8_t* to, const uint8_t* from, int bytes, const Team& team) {
  int head = 0;
  int body = 0;
  if (misalignment(to, 16) == 0 && misalignment(from, 16) == 0) {
    body = bytes / 16 * 16;
#pragma unroll 4
    for (int i = team.member; i < body / 16; i += team.size) {
      reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
    }
  } else if (bytes >= 16) {
    head = 4 - misalignment(to, 4);
    const int shift = misalignment(from + head, 4);
    const auto* words = reinterpret_cast<const uint32_t*>(from + head - shift);
    body = (bytes - head - 4) / 4 * 4;  // The second word of the last pair is still in the row.
#pragma unroll 4
    for (int i = team.member; i < body / 4; i += team.size) {
      reinterpret_cast<uint32_t*>(to + head)[i] =
          __funnelshift_r(words[i], words[i + 1], 8 * shift);
    }
  }
  for (int i = team.member; i < bytes - body; i += team.size) {
    const int at = i < head ? i : i + body;
    to[at] = from[at];
  }
}

TKEM_DEVICE void copy_parts(const Copy& stage, const Team& team) {
  uint8_t* to = stage.to[team.item];
#pragma unroll 1
  for (int i = 0; i < 3 && stage.from[i]; ++i) {
    copy_row(to, stage.from[i][team.item], static_cast<int>(stage.from[i].width), team);
    to += stage.from[i].width;
  }
}

TKEM_DEVICE void fill_row(const Fill& stage, const Team& team) {
  uint8_t* const to = stage.to[team.item];
  for (size_t i = team.member; i < stage.to.width; i += team.size) to[i] = stage.value;
}

TKEM_DEVICE uint32_t word_at(const In& rows, uint32_t item, uint32_t i) {
  return reinterpret_cast<const uint32_t*>(rows[item])[i];
}

TKEM_DEVICE void require_equal(const RequireEqual& stage, const Team& team) {
  uint32_t difference = 0;
#pragma unroll 8
  for (uint32_t i = team.member; i < stage.left.width / 4; i += team.size) {
    difference |= word_at(stage.left, team.item, i) ^ word_at(stage.right, team.item, i);
  }
  // The rows are hashes of a public key, and the caller is told.
  if (declassified(difference) != 0) *stage.status[team.item] = TKEM_ITEM_INVALID_KEY;
}

// Both inputs are loaded, whichever is chosen. No compiler may drop a volatile load, and
// scripts/scan_machine_code.py tells these from a kernel's others by that.
TKEM_DEVICE void select_word(const Select& stage, uint32_t item, uint32_t i) {
  const auto* const first = reinterpret_cast<const volatile uint32_t*>(stage.if_same[item]);
  const auto* const second = reinterpret_cast<const volatile uint32_t*>(stage.otherwise[item]);
  const volatile uint8_t* const flag = stage.differs[item];
  const uint32_t same = first[i];
  const uint32_t otherwise = second[i];
  const uint32_t differs = nonzero_mask(*flag);
  reinterpret_cast<uint32_t*>(stage.result[item])[i] = same ^ ((same ^ otherwise) & differs);
}

}  // namespace tensorkem::cuda
