// The steps of an MSM that add whole buckets: merging spills, and the weighted sum.
#include "point.cuh"

// *to += *from.
OUTLINED void add_into(Xyzz* to, const Xyzz* from) {
  Xyzz sum = *to;
  add(sum, *from);
  *to = sum;
}

// The two merges add spills into their buckets. Spills of one bucket are adjacent. As in
// `accumulate`, whoever starts in the middle of a bucket spills that sum again, so each level is
// many times shorter whatever the buckets' sizes.

// The key of the bucket that spill `first` continues, or NONE.
DEVICE u32 continued_key(const u32* keys, u32 first) {
  return first > 0 && keys[first - 1] == keys[first] ? keys[first] : NONE;
}

// A thread takes `share` spills in turn. No lane idles, so this suits more spills than the GPU has
// threads.
KERNEL __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS)
    merge_in_turn(Xyzz* buckets, Xyzz* next_spills, u32* next_keys, const Xyzz* spills,
                  const u32* keys, u32 count, u32 share) {
  const u32 thread = thread_index();
  const u32 first = thread * share;
  if (first >= count) return;
  const u32 continued = continued_key(keys, first);
  next_keys[thread] = continued;
  if (continued != NONE) next_spills[thread] = Xyzz{};
  for (u32 i = first; i < min(first + share, count); i++) {
    if (keys[i] == NONE) continue;
    add_into(keys[i] == continued ? next_spills + thread : buckets + keys[i], spills + i);
  }
}

// A block sums each run of its spills as a tree, which is the shortest wait for a few spills.
KERNEL __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS)
    merge_as_tree(Xyzz* buckets, Xyzz* next_spills, u32* next_keys, Xyzz* spills, const u32* keys,
                  u32 count) {
  __shared__ u32 pairs[REDUCE_THREADS / 2];
  __shared__ u32 pair_count;
  const u32 i = thread_index();
  const u32 first = i - threadIdx.x;
  const u32 end = min(first + REDUCE_THREADS, count);
  const u32 key = i < end ? keys[i] : NONE;
  const u32 continued = continued_key(keys, first);
  if (threadIdx.x == 0) next_keys[blockIdx.x] = continued;

  // The spill's place in its run, by bisection.
  u32 rank = 0;
  if (key != NONE) {
    for (u32 step = REDUCE_THREADS / 2; step > 0; step /= 2) {
      if (rank + step <= threadIdx.x && keys[i - rank - step] == key) rank += step;
    }
  }

  // Each level's pairs are handed to as few warps as can take them. Blocks begin at different
  // warps, since a warp's number decides which of the multiprocessor's schedulers runs it.
  const u32 worker = (threadIdx.x + blockIdx.x * WARP) % REDUCE_THREADS;
  for (u32 gap = 1;; gap *= 2) {
    if (threadIdx.x == 0) pair_count = 0;
    __syncthreads();
    if (key != NONE && rank % (2 * gap) == 0 && i + gap < end && keys[i + gap] == key) {
      pairs[atomicAdd(&pair_count, 1U)] = i;
    }
    __syncthreads();
    if (pair_count == 0) break;
    if (worker < pair_count) add_into(spills + pairs[worker], spills + pairs[worker] + gap);
    __syncthreads();
  }
  if (key == NONE || rank > 0) return;
  if (key == continued) {
    next_spills[blockIdx.x] = spills[i];
  } else {
    add_into(buckets + key, spills + i);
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
  add_into(low, low + half);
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
