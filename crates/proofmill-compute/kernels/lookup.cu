// Sorting values into the order of a table, one part of the table at a time.
//
// A hash table finds each value's first row. Each row is then written once for itself, and once for
// each of its values. Counts are plain integers in the lowest limb of an element, so they can be
// summed like elements.
#include "fp.cuh"

// The first slot for a value. The table uses linear probing, and is at most half full.
DEVICE u32 first_slot(const Fp& value, u32 slots) {
  u32 hash = 0;
#pragma unroll
  for (int k = 0; k < N; k++) hash = ((hash ^ hash >> 15) + value.limbs.v[k]) * 0x9e3779b1U;
  return __umulhi(hash, slots);
}

DEVICE u32 next_slot(u32 slot, u32 slots) { return slot + 1 == slots ? 0 : slot + 1; }

// On a collision the lower row keeps the slot and the higher one probes on. So whatever the
// threads' order, a search finds the first row that has a value. Each row's count starts at one.
KERNEL __launch_bounds__(VECTOR_THREADS)
    index_rows(u32 first_block, u32* index, Fp* counts, const Fp* table, u32 rows) {
  u32 row = thread_index(first_block);
  if (row >= rows) return;
  counts[row] = Fp{Integer{{1}}};
  for (u32 slot = first_slot(table[row], 2 * rows);; slot = next_slot(slot, 2 * rows)) {
    const u32 other = atomicMin(index + slot, row);
    if (other == NONE || table[other].limbs == table[row].limbs) return;
    row = max(row, other);
  }
}

// A value that is found gets its top bit set, which no element has, so that it isn't counted again
// in a later part of the table.
KERNEL __launch_bounds__(VECTOR_THREADS)
    count_values(u32 first_block, Fp* counts, Fp* values, const u32* index, const Fp* table,
                 u32 rows, u32 count) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  const Fp value = values[i];
  u32 slot = first_slot(value, 2 * rows);
  while (index[slot] != NONE && !(table[index[slot]].limbs == value.limbs)) {
    slot = next_slot(slot, 2 * rows);
  }
  if (index[slot] == NONE) return;
  atomicAdd(counts[index[slot]].limbs.v, 1U);
  values[i].limbs.v[N - 1] |= 1U << 31;
}

// Row j fills the positions from starts[j] to starts[j + 1]. `out` begins at position `first`.
KERNEL __launch_bounds__(VECTOR_THREADS)
    repeat_rows(u32 first_block, Fp* out, const Fp* starts, const Fp* table, u32 rows, u32 first,
                u32 count) {
  const u32 i = thread_index(first_block);
  const u32 position = first + i;
  if (i >= count || position < starts[0].limbs.v[0] || position >= starts[rows].limbs.v[0]) return;
  u32 low = 0;
  u32 high = rows;
  while (high - low > 1) {
    const u32 middle = low + (high - low) / 2;
    (starts[middle].limbs.v[0] <= position ? low : high) = middle;
  }
  out[i] = table[low];
}
