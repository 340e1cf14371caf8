// The steps of an MSM that add whole buckets: merging spills, and the weighted sum.
#include "point.cuh"

// Adds spills into their buckets. Spills of one bucket are adjacent. A thread takes MERGE_SHARE
// of them and, like `accumulate`, spills again if it starts in the middle of a bucket. So each
// level is that many times shorter, and a bucket of any size is summed as a tree.
KERNEL __launch_bounds__(REDUCE_THREADS)
    merge(Xyzz* buckets, Xyzz* next_spills, u32* next_keys, const Xyzz* spills, const u32* keys,
          u32 count) {
  const u32 thread = thread_index();
  const u32 first = thread * MERGE_SHARE;
  if (first >= count) return;
  const u32 continued = first > 0 && keys[first - 1] == keys[first] ? keys[first] : NONE;
  next_keys[thread] = continued;
  if (continued != NONE) next_spills[thread] = Xyzz{};
#pragma unroll 1
  for (u32 i = first; i < min(first + MERGE_SHARE, count); i++) {
    if (keys[i] == NONE) continue;
    Xyzz* home = keys[i] == continued ? next_spills + thread : buckets + keys[i];
    Xyzz sum = *home;
    add(sum, spills[i]);
    *home = sum;
  }
}

// The start of a window's region number `region`: the whole window, then its upper half, the
// second quarter, and so on down to bucket 1.
DEVICE u32 region_start(u32 window, u32 region, u32 log_buckets) {
  return (window << log_buckets) + (region == 0 ? 0 : 1U << (log_buckets - region));
}

// One step towards Σ (k + 1)·B_k, which is T + Σ 2^j·S_j, where T sums all of a window's buckets
// and S_j those whose number has bit j.
//
// Step s folds the upper half of region 0 onto its lower half. The upper half is left in place:
// it holds exactly the terms of one S_j, and is region s + 1, which later steps fold likewise.
// That is two additions a bucket, as with running sums, but only log_buckets deep.
KERNEL __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS)
    fold(u32 first_block, Xyzz* buckets, u32 windows, u32 log_buckets, u32 step) {
  const u32 log_half = log_buckets - step - 1;
  const u32 thread = thread_index(first_block);
  const u32 region = (thread >> log_half) % (step + 1);
  const u32 window = (thread >> log_half) / (step + 1);
  if (window >= windows) return;
  const u32 half = 1U << log_half;
  Xyzz* low = buckets + region_start(window, region, log_buckets) + (thread & (half - 1));
  Xyzz sum = *low;
  add(sum, low[half]);
  *low = sum;
}

// Collects each window's T and its S_j, highest j first, with canonical coordinates.
KERNEL __launch_bounds__(REDUCE_THREADS)
    gather(Xyzz* sums, const Xyzz* buckets, u32 windows, u32 log_buckets) {
  const u32 thread = thread_index();
  const u32 window = thread / (log_buckets + 1);
  if (window >= windows) return;
  const Xyzz p = buckets[region_start(window, thread % (log_buckets + 1), log_buckets)];
  sums[thread] = {p.x.canonical(), p.y.canonical(), p.zz.canonical(), p.zzz.canonical()};
}
