// What the steps of an MSM pass to each other.
#pragma once

#include "common.cuh"

// Set on a digit, and on an entry's index, when the base is to be subtracted.
constexpr u32 NEGATIVE = 1U << 31;

// One non-zero digit. `key` numbers the buckets of all windows: window·2^(c−1) + |digit| − 1.
// `index` is the scalar's place in its slice.
struct __align__(8) Entry {
  u32 key;
  u32 index;
};
