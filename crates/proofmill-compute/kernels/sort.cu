// Groups an MSM's digits by bucket, and drops the zeros. Order within a bucket doesn't matter.
//
// It is a counting sort in two passes: by the key's high bits into coarse bins, then by the whole
// key. A block counts its tile in shared memory, and reserves each bin's room with one global
// atomic. Tiles are fixed ranges of the input, not bins, so the work is even however crowded a
// bucket is.
#include "block_sum.cuh"
#include "entry.cuh"

constexpr u32 TILE = SORT_THREADS * SORT_SHARE;

// The part of the pass's counters that a tile keeps in shared memory: an entry's bin is
// key >> shift, and the tile has `count` bins from `first`. Entries beyond them use the global
// counters directly, which happens only where the keys are sparse.
struct Bins {
  u32 shift;
  u32 first;
  u32 count;

  // An absent entry's bin is beyond any count.
  DEVICE u32 of(const Entry& entry) const { return (entry.key >> shift) - first; }
};

DEVICE bool is_uniform(u32 value) {
  return __all_sync(ALL_LANES, value == __shfl_sync(ALL_LANES, value, 0)) != 0;
}

// Counts a tile into `counters`. With PLACE, the counters hold the next free position of each bin,
// and the entries are written there. They are first put in order in shared memory, since scattered
// 8-byte stores would take three times as long.
template <bool PLACE>
DEVICE void distribute(const Entry (&tile)[SORT_SHARE], Bins bins, u32* counters, Entry* out) {
  __shared__ u32 local[SORT_BINS];
  counters += bins.first;
  for (u32 bin = threadIdx.x; bin < bins.count; bin += SORT_THREADS) local[bin] = 0;
  __syncthreads();
  // Atomics on one counter are serialised. So if all lanes' first entries share a bin, the warp
  // checks each of its later sets of entries for the same, and counts such a set with one atomic.
  const u32 lane = threadIdx.x % WARP;
  const bool crowded = is_uniform(bins.of(tile[0])) && bins.of(tile[0]) < bins.count;
  u32 rank[SORT_SHARE];
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    const u32 bin = bins.of(tile[k]);
    if (crowded && is_uniform(bin) && bin < bins.count) {
      rank[k] = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(local + bin, WARP) : 0, 0) + lane;
    } else if (bin < bins.count) {
      rank[k] = atomicAdd(local + bin, 1U);
    } else if (tile[k].key != NONE) {
      const u32 position = atomicAdd(counters + bin, 1U);
      if (PLACE) out[position] = tile[k];
    }
  }
  __syncthreads();

  // A thread looks after every SORT_THREADS-th bin.
  constexpr u32 OWNED = SORT_BINS / SORT_THREADS;
  u32 sizes[OWNED];
  u32 claimed[OWNED];
  u32 own = 0;
#pragma unroll
  for (u32 k = 0; k < OWNED; k++) {
    const u32 bin = k * SORT_THREADS + threadIdx.x;
    sizes[k] = bin < bins.count ? local[bin] : 0;
    claimed[k] = sizes[k] == 0 ? 0 : atomicAdd(counters + bin, sizes[k]);
    own += sizes[k];
  }

  if constexpr (PLACE) {
    __shared__ Entry staged[TILE];
    __shared__ u32 staged_count;
    const u32 first_staged = sum_before<SORT_THREADS>(own);
    if (threadIdx.x == SORT_THREADS - 1) staged_count = first_staged + own;
    // Each counter becomes its bin's start in `staged`, and later the offset from there to `out`.
    const auto set_counters = [&](bool to_offsets) {
      u32 start = first_staged;
#pragma unroll
      for (u32 k = 0; k < OWNED; k++) {
        if (sizes[k] == 0) continue;
        local[k * SORT_THREADS + threadIdx.x] = to_offsets ? claimed[k] - start : start;
        start += sizes[k];
      }
      __syncthreads();
    };
    set_counters(false);
#pragma unroll
    for (u32 k = 0; k < SORT_SHARE; k++) {
      const u32 bin = bins.of(tile[k]);
      if (bin < bins.count) staged[local[bin] + rank[k]] = tile[k];
    }
    __syncthreads();
    set_counters(true);
    for (u32 i = threadIdx.x; i < staged_count; i += SORT_THREADS) {
      out[local[bins.of(staged[i])] + i] = staged[i];
    }
  }
}

// The shape of `digits`, which has a row for each window.
struct Rows {
  // The length of a row, and of each vector's part of it.
  u32 scalars;
  u32 vector_scalars;
  u32 sets;
  // The coarse bins of one set, over all vectors.
  u32 set_bins;
  u32 fine_bits;
};

// A tile is part of one window's row.
template <bool PLACE>
DEVICE void coarse_pass(u32* counters, Entry* out, const u32* digits, const Rows& rows) {
  const u32 tiles = (rows.scalars + TILE - 1) / TILE;
  const u32 window = blockIdx.x / tiles;
  const u32 table_row = (window / rows.sets) << ROW_SHIFT;
  Entry tile[SORT_SHARE];
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    const u32 i = blockIdx.x % tiles * TILE + k * SORT_THREADS + threadIdx.x;
    const u32 digit = i < rows.scalars ? digits[window * rows.scalars + i] : NONE;
    tile[k] = {digit == NONE ? NONE : digit & ~NEGATIVE, table_row | (digit & NEGATIVE)};
    tile[k].index |= rows.vector_scalars == rows.scalars ? i : i % rows.vector_scalars;
  }
  const u32 first = window % rows.sets * rows.set_bins;
  distribute<PLACE>(tile, {rows.fine_bits, first, min(rows.set_bins, SORT_BINS)}, counters, out);
}

// A tile's keys lie between the coarse bins of its first and last entries.
template <bool PLACE>
DEVICE void fine_pass(u32* counters, Entry* out, const Entry* entries, u32 total, u32 fine_bits) {
  const u32 start = blockIdx.x * TILE;
  if (TARGET_EARLY_RETURN && start >= total) return;
  Entry tile[SORT_SHARE];
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    const u32 i = start + k * SORT_THREADS + threadIdx.x;
    tile[k] = i < total ? entries[i] : Entry{NONE, 0};
  }
  const u32 fine_mask = (1U << fine_bits) - 1;
  const u32 first = start < total ? entries[start].key & ~fine_mask : 0;
  const u32 last = start < total ? entries[min(start + TILE, total) - 1].key | fine_mask : 0;
  distribute<PLACE>(tile, {0, first, min(last - first + 1, SORT_BINS)}, counters, out);
}

KERNEL __launch_bounds__(SORT_THREADS, SORT_BLOCKS)
    count_coarse(u32* counters, const u32* digits, Rows rows) {
  coarse_pass<false>(counters, nullptr, digits, rows);
}

KERNEL __launch_bounds__(SORT_THREADS, SORT_BLOCKS)
    place_coarse(u32* counters, Entry* out, const u32* digits, Rows rows) {
  coarse_pass<true>(counters, out, digits, rows);
}

KERNEL __launch_bounds__(SORT_THREADS, SORT_BLOCKS)
    count_fine(u32* counters, const Entry* entries, const u32* total, u32 fine_bits) {
  fine_pass<false>(counters, nullptr, entries, *total, fine_bits);
}

KERNEL __launch_bounds__(SORT_THREADS, SORT_BLOCKS)
    place_fine(u32* counters, Entry* out, const Entry* entries, const u32* total, u32 fine_bits) {
  fine_pass<true>(counters, out, entries, *total, fine_bits);
}

// Turns counts into starting positions. Each block takes `length` counters, and starts where
// `ends` says that the block before it ends.
KERNEL __launch_bounds__(SCAN_THREADS) scan(u32* counters, const u32* ends, u32 length) {
  u32* segment = counters + u64{blockIdx.x} * length;
  const u32 share = (length + SCAN_THREADS - 1) / SCAN_THREADS;
  const u32 first = min(threadIdx.x * share, length);
  const u32 last = min(first + share, length);
  u32 own = 0;
  for (u32 i = first; i < last; i++) own += segment[i];

  u32 position = sum_before<SCAN_THREADS>(own) + (blockIdx.x > 0 ? ends[blockIdx.x - 1] : 0);
  for (u32 i = first; i < last; i++) {
    const u32 count = segment[i];
    segment[i] = position;
    position += count;
  }
}
