// Groups an MSM's digits by bucket, and drops the zeros. Order within a bucket doesn't matter.
//
// Two counting passes: by the key's high bits into coarse bins, then by the whole key. A block
// counts its tile in shared memory and claims each bin's room with one global atomic. Tiles are
// fixed ranges of the input, not bins, so crowded buckets leave the work as even as ever.
#include "entry.cuh"

constexpr u32 TILE = SORT_THREADS * SORT_SHARE;

// The part of the pass's counters that a tile keeps in shared memory: an entry's bin is
// key >> shift, and the tile has `count` bins from `first`. Entries beyond them use the global
// counters directly, which happens only where the keys are sparse.
struct Bins {
  u32 shift;
  u32 first;
  u32 count;
};

// Counts a tile into `counters`. With PLACE, the counters hold the next free position of each bin,
// and the entries are written there.
template <bool PLACE>
DEVICE void distribute(const Entry (&tile)[SORT_SHARE], Bins bins, u32* counters, Entry* out) {
  __shared__ u32 local[SORT_BINS];
  for (u32 bin = threadIdx.x; bin < bins.count; bin += SORT_THREADS) local[bin] = 0;
  __syncthreads();
  u32 rank[SORT_SHARE];
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    if (tile[k].key == NONE) continue;
    const u32 bin = (tile[k].key >> bins.shift) - bins.first;
    if (bin < bins.count) {
      rank[k] = atomicAdd(local + bin, 1U);
    } else {
      rank[k] = atomicAdd(counters + bins.first + bin, 1U);
    }
  }
  __syncthreads();
  for (u32 bin = threadIdx.x; bin < bins.count; bin += SORT_THREADS) {
    if (local[bin] == 0) continue;
    const u32 start = atomicAdd(counters + bins.first + bin, local[bin]);
    if (PLACE) local[bin] = start;
  }
  if (!PLACE) return;
  __syncthreads();
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    if (tile[k].key == NONE) continue;
    const u32 bin = (tile[k].key >> bins.shift) - bins.first;
    out[rank[k] + (bin < bins.count ? local[bin] : 0)] = tile[k];
  }
}

// A tile is part of one window's row of `digits`.
template <bool PLACE>
DEVICE void coarse_pass(u32* counters, Entry* out, const u32* digits, u32 scalars, u32 log_buckets,
                        u32 fine_bits) {
  const u32 tiles = (scalars + TILE - 1) / TILE;
  const u32 window = blockIdx.x / tiles;
  Entry tile[SORT_SHARE];
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    const u32 i = blockIdx.x % tiles * TILE + k * SORT_THREADS + threadIdx.x;
    const u32 digit = i < scalars ? digits[window * scalars + i] : NONE;
    tile[k] = {digit == NONE ? NONE : digit & ~NEGATIVE, i | (digit & NEGATIVE)};
  }
  const u32 count = 1U << (log_buckets - fine_bits);
  distribute<PLACE>(tile, {fine_bits, window * count, count}, counters, out);
}

// A tile's keys lie between the coarse bins of its first and last entries.
template <bool PLACE>
DEVICE void fine_pass(u32* counters, Entry* out, const Entry* entries, u32 total, u32 fine_bits) {
  const u32 start = blockIdx.x * TILE;
  if (start >= total) return;
  Entry tile[SORT_SHARE];
#pragma unroll
  for (u32 k = 0; k < SORT_SHARE; k++) {
    const u32 i = start + k * SORT_THREADS + threadIdx.x;
    tile[k] = i < total ? entries[i] : Entry{NONE, 0};
  }
  const u32 fine_mask = (1U << fine_bits) - 1;
  const u32 first = entries[start].key & ~fine_mask;
  const u32 last = entries[min(start + TILE, total) - 1].key | fine_mask;
  distribute<PLACE>(tile, {0, first, min(last - first + 1, SORT_BINS)}, counters, out);
}

KERNEL __launch_bounds__(SORT_THREADS)
    count_coarse(u32* counters, const u32* digits, u32 scalars, u32 log_buckets, u32 fine_bits) {
  coarse_pass<false>(counters, nullptr, digits, scalars, log_buckets, fine_bits);
}

KERNEL __launch_bounds__(SORT_THREADS) place_coarse(u32* counters, Entry* out, const u32* digits,
                                                    u32 scalars, u32 log_buckets, u32 fine_bits) {
  coarse_pass<true>(counters, out, digits, scalars, log_buckets, fine_bits);
}

KERNEL __launch_bounds__(SORT_THREADS)
    count_fine(u32* counters, const Entry* entries, const u32* total, u32 fine_bits) {
  fine_pass<false>(counters, nullptr, entries, *total, fine_bits);
}

KERNEL __launch_bounds__(SORT_THREADS)
    place_fine(u32* counters, Entry* out, const Entry* entries, const u32* total, u32 fine_bits) {
  fine_pass<true>(counters, out, entries, *total, fine_bits);
}

// Turns counts into starting positions. Each block takes `length` counters, and starts where
// `ends` says that the block before it ends.
KERNEL __launch_bounds__(SCAN_THREADS) scan(u32* counters, const u32* ends, u32 length) {
  __shared__ u32 warp_sums[SCAN_THREADS / WARP];
  u32* segment = counters + u64{blockIdx.x} * length;
  const u32 share = (length + SCAN_THREADS - 1) / SCAN_THREADS;
  const u32 first = min(threadIdx.x * share, length);
  const u32 last = min(first + share, length);
  u32 own = 0;
  for (u32 i = first; i < last; i++) own += segment[i];

  const u32 lane = threadIdx.x % WARP;
  u32 through = own;
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const u32 before = __shfl_up_sync(ALL_LANES, through, distance);
    if (lane >= distance) through += before;
  }
  if (lane == WARP - 1) warp_sums[threadIdx.x / WARP] = through;
  __syncthreads();

  u32 position = through - own + (blockIdx.x > 0 ? ends[blockIdx.x - 1] : 0);
  for (u32 warp = 0; warp < threadIdx.x / WARP; warp++) position += warp_sums[warp];
  for (u32 i = first; i < last; i++) {
    const u32 count = segment[i];
    segment[i] = position;
    position += count;
  }
}
