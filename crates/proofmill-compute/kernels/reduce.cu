// The steps of Pippenger's method that add XYZZ points: merging partial sums, and bucket reduction.
#include "point.cuh"

// *to += *from.
OUTLINED_WITH_POINTERS void add_into(Xyzz* to, const Xyzz* from) {
  Xyzz sum = *to;
  add(sum, *from);
  *to = sum;
}

// The two merges add partial sums into their buckets, as a segmented reduction: the sums of one
// bucket are adjacent. As in `accumulate`, a thread or block that starts in the middle of a bucket
// writes a new partial sum for the next level. So each level is many times shorter, whatever the
// buckets' sizes.

// The key of partial sum `first` if the one before it has the same, and otherwise NONE.
DEVICE u32 continued_key(const u32* keys, u32 first) {
  return first > 0 && keys[first - 1] == keys[first] ? keys[first] : NONE;
}

// Each thread adds `share` partial sums one after another. No lane idles, so this is best when
// there are more sums than the GPU has threads.
KERNEL __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS)
    merge_in_turn(Xyzz* buckets, Xyzz* next_sums, u32* next_keys, const Xyzz* partial_sums,
                  const u32* keys, u32 count, u32 share) {
  const u32 thread = thread_index();
  const u32 first = thread * share;
  if (first >= count) return;
  const u32 continued = continued_key(keys, first);
  next_keys[thread] = continued;
  if (continued != NONE) next_sums[thread] = Xyzz{};
  for (u32 i = first; i < min(first + share, count); i++) {
    if (keys[i] == NONE) continue;
    add_into(keys[i] == continued ? next_sums + thread : buckets + keys[i], partial_sums + i);
  }
}

// Each block adds every run of equal keys as a tree, which has the lowest latency for few sums.
KERNEL __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS)
    merge_as_tree(Xyzz* buckets, Xyzz* next_sums, u32* next_keys, Xyzz* partial_sums,
                  const u32* keys, u32 count) {
  __shared__ u32 pairs[REDUCE_THREADS / 2];
  __shared__ u32 pair_count;
  const u32 i = thread_index();
  const u32 first = i - threadIdx.x;
  const u32 end = min(first + REDUCE_THREADS, count);
  const u32 key = i < end ? keys[i] : NONE;
  const u32 continued = continued_key(keys, first);
  if (threadIdx.x == 0) next_keys[blockIdx.x] = continued;

  // This sum's place in its run, by bisection.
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
    if (worker < pair_count)
      add_into(partial_sums + pairs[worker], partial_sums + pairs[worker] + gap);
    __syncthreads();
  }
  if (key == NONE || rank > 0) return;
  if (key == continued) {
    next_sums[blockIdx.x] = partial_sums[i];
  } else {
    add_into(buckets + key, partial_sums + i);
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
