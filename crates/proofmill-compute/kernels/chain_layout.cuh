// Cutting sorted entries into chains, for `chains.cu`.
//
// Chains have equal lengths, wherever buckets begin and end. A group is 32 consecutive chains, one
// for each lane of a warp. Keys only grow along the entries, so chain c can leave its sum for
// bucket k at place c + k, and those places are sorted by bucket too.
#pragma once

#include "entry.cuh"

static_assert(WARP == 32, "chains need NVIDIA's warps");

// A code is an entry as a chain sees it: the base's place among all rows, NEGATIVE, and NEW_BUCKET.
constexpr u32 NEW_BUCKET = 1U << 30;
constexpr u32 PLACE = NEW_BUCKET - 1;
constexpr u32 MISSING = PLACE;

// The host's rule for any number of entries, since only the device knows how many there are.
struct Sizing {
  // With fewer entries than this, `accumulate` takes them as they are.
  u32 min_entries;
  // Chains have the least length whose square, times this, reaches the number of entries.
  u32 scale;
};

struct Layout {
  // The counts for `accumulate`, of the entries and of the chains' sums. One of them is NONE.
  u32 unchained;
  u32 places;
  u32 entries;
  u32 length;
  // Zero if there are no chains.
  u32 groups;

  DEVICE const Entry& entry(const Entry* all, u32 at) const { return all[min(at, entries - 1)]; }
};

DEVICE Layout layout_of(const Entry* entries, u32 count, Sizing sizing) {
  if (count < sizing.min_entries) return {count, NONE, count, 0, 0};
  u32 length = 2;
  while (length < MAX_CHAIN_LENGTH && u64{length} * length * sizing.scale < count) length++;
  const u32 groups = (count + length * WARP - 1) / (length * WARP);
  return {NONE, groups * WARP + entries[count - 1].key, count, length, groups};
}

// Decides the layout, and turns each group's entries into codes, transposed so that the lanes of a
// pass read neighbours. It also gives the sums' places their keys, with no base as yet.
KERNEL __launch_bounds__(ARRANGE_THREADS)
    arrange(Layout* decided, u32* codes, Entry* sum_entries, const Entry* __restrict__ entries,
            const u32* entry_count, const u32* map, Bounds bounds, Sizing sizing) {
  __shared__ u32 tile[WARP * (MAX_CHAIN_LENGTH | 1)];
  __shared__ u32 first_places[WARP + 1];
  const Layout layout = layout_of(entries, *entry_count, sizing);
  if (thread_index() == 0) *decided = layout;
  if (layout.groups == 0) return;

  // An odd pitch avoids bank conflicts.
  const u32 count = WARP * layout.length;
  const u32 pitch = layout.length | 1;
  const u32 reciprocal = 0xffffffffU / layout.length + 1;
  for (u32 group = blockIdx.x; group < layout.groups; group += gridDim.x) {
    const u32 first_chain = group * WARP;
    const u32 first = group * count;
    if (threadIdx.x <= WARP) {
      const u32 chain = first_chain + threadIdx.x;
      const u32 key = layout.entry(entries, chain * layout.length).key;
      first_places[threadIdx.x] = chain == 0 ? 0 : chain + key;
    }
#pragma unroll 4
    for (u32 i = threadIdx.x; i < count; i += ARRANGE_THREADS) {
      const Entry entry = layout.entry(entries, first + i);
      const u32 position = bounds.position(map, entry.scalar());
      u32 code = (entry.row() * bounds.stored + position) | (entry.index & NEGATIVE);
      if (position >= bounds.stored || first + i >= layout.entries) code = MISSING;
      if (entry.key != layout.entry(entries, max(first + i, 1U) - 1).key) code |= NEW_BUCKET;
      tile[i + __umulhi(i, reciprocal) * (pitch - layout.length)] = code;
    }
    __syncthreads();

    for (u32 i = threadIdx.x; i < count; i += ARRANGE_THREADS) {
      codes[first + i] = tile[i % WARP * pitch + i / WARP];
    }
    for (u32 place = first_places[0] + threadIdx.x; place < first_places[WARP];
         place += ARRANGE_THREADS) {
      u32 lane = 0;
      for (u32 step = WARP / 2; step > 0; step /= 2) {
        if (first_places[lane + step] <= place) lane += step;
      }
      sum_entries[place] = {place - first_chain - lane, NONE};
    }
    __syncthreads();
  }
}
