// Drops the sorted entries whose base is missing or at infinity, and keeps the others in order.
#include "block_sum.cuh"
#include "entry.cuh"

// A word with one bit from each of 32 neighbouring threads, which the first of them gets.
DEVICE u32 word_of(bool bit) {
  if constexpr (WARP == 32) {
    return __ballot_sync(ALL_LANES, bit);
  } else {
    __shared__ u32 words[FILTER_THREADS / 32];
    u32* word = words + threadIdx.x / 32;
    if (threadIdx.x % 32 == 0) *word = 0;
    __syncthreads();
    if (bit) atomicOr(word, 1U << threadIdx.x % 32);
    __syncthreads();
    return *word;
  }
}

// Sets bit i of `present` if scalar i has a finite base. A point has this many quads of 16 bytes.
KERNEL __launch_bounds__(FILTER_THREADS)
    mark_present(u32* present, u32 scalars, const uint4* points, u32 quads, const u32* map,
                 Bounds bounds) {
  const u32 i = thread_index();
  const u32 position = bounds.position(map, i);
  bool is_finite = false;
  for (u32 k = 0; position < bounds.stored && k < quads && !is_finite; k++) {
    const uint4 quad = points[u64{position} * quads + k];
    is_finite = (quad.x | quad.y | quad.z | quad.w) != 0;
  }
  const u32 bits = word_of(is_finite);
  if (i % 32 == 0 && i < scalars) present[i / 32] = bits;
}

// A warp's part of its block's tile: FILTER_SHARE consecutive runs, with one entry for each lane.
struct Runs {
  Entry entries[FILTER_SHARE];
  // For each run, the lanes whose entries stay.
  u32 kept[FILTER_SHARE];
  // How many stay in the block's earlier warps, and in this one.
  u32 before;
  u32 count = 0;

  DEVICE Runs(const Entry* all, u32 total, const u32* present) {
    const u32 lane = threadIdx.x % WARP;
    const u32 first = (thread_index() - lane) * FILTER_SHARE + lane;
#pragma unroll
    for (u32 k = 0; k < FILTER_SHARE; k++) {
      entries[k] = first + k * WARP < total ? all[first + k * WARP] : Entry{NONE, 0};
    }
#pragma unroll
    for (u32 k = 0; k < FILTER_SHARE; k++) {
      const u32 scalar = entries[k].scalar();
      const bool has_base = (present[scalar / 32] >> scalar % 32 & 1) != 0;
      kept[k] = __ballot_sync(ALL_LANES, has_base && entries[k].key != NONE);
      count += __popc(kept[k]);
    }
    before = sum_before<FILTER_THREADS>(lane == WARP - 1 ? count : 0);
  }
};

// Whether the tile is empty, and so can be skipped.
DEVICE bool is_beyond(u32 total) {
  return TARGET_EARLY_RETURN && blockIdx.x * FILTER_THREADS * FILTER_SHARE >= total;
}

// Counts the entries that stay in each tile.
KERNEL __launch_bounds__(FILTER_THREADS)
    count_present(u32* counts, const Entry* entries, const u32* total, const u32* present) {
  u32 count = 0;
  if (!is_beyond(*total)) {
    const Runs runs(entries, *total, present);
    count = runs.before + runs.count;
  }
  if (threadIdx.x == FILTER_THREADS - 1) counts[blockIdx.x] = count;
}

// Writes each tile's entries that stay, from where `starts` says.
KERNEL __launch_bounds__(FILTER_THREADS)
    keep_present(Entry* out, const u32* starts, const Entry* entries, const u32* total,
                 const u32* present) {
  if (is_beyond(*total)) return;
  const Runs runs(entries, *total, present);
  const u32 own = 1U << threadIdx.x % WARP;
  u32 start = starts[blockIdx.x] + runs.before;
#pragma unroll
  for (u32 k = 0; k < FILTER_SHARE; k++) {
    if ((runs.kept[k] & own) != 0) out[start + __popc(runs.kept[k] & (own - 1))] = runs.entries[k];
    start += __popc(runs.kept[k]);
  }
}
