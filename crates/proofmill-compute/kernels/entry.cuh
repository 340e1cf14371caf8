// What the steps of an MSM pass to each other.
#pragma once

#include "common.cuh"

// Set on a digit, and on an entry's index, when the base is to be subtracted.
constexpr u32 NEGATIVE = 1U << 31;

// With S sets of buckets, window w uses set w mod S, and row w / S of a table of multiples. Without
// a table, every window has its own set.
constexpr u32 ROW_SHIFT = 24;

// One non-zero digit. `key` numbers the buckets of all sets, for a batch of k vectors:
// (set·k + vector)·2^(c−1) + |digit| − 1. `index` is the scalar's place in its vector's slice, with
// the table's row above ROW_SHIFT.
struct __align__(8) Entry {
  u32 key;
  u32 index;

  DEVICE u32 scalar() const { return index & ((1U << ROW_SHIFT) - 1); }
  DEVICE u32 row() const { return (index & ~NEGATIVE) >> ROW_SHIFT; }
};

// How the scalars of a slice find their bases.
struct Bounds {
  // A scalar's place in the slice, plus `shift` modulo 2^32, must be below `count`.
  u32 shift;
  u32 count;
  // The number of points in a row. A position beyond them is skipped, whether it is NONE or was
  // corrupted in transfer.
  u32 stored;

  // The position of a scalar's base in each row. The map may be null.
  DEVICE u32 position(const u32* map, u32 scalar) const {
    const u32 shifted = scalar + shift;
    if (shifted >= count) return NONE;
    return map != nullptr ? map[shifted] : shifted;
  }
};
