// A prefix sum across a block.
#pragma once

#include "common.cuh"

// The sum of `own` over the block's earlier threads. Every thread must call it, once.
template <u32 THREADS>
DEVICE u32 sum_before(u32 own) {
  __shared__ u32 warp_sums[THREADS / WARP];
  const u32 lane = threadIdx.x % WARP;
  u32 through = own;
#pragma unroll
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const u32 before = __shfl_up_sync(ALL_LANES, through, distance);
    if (lane >= distance) through += before;
  }
  if (lane == WARP - 1) warp_sums[threadIdx.x / WARP] = through;
  __syncthreads();
  u32 sum = through - own;
  for (u32 warp = 0; warp < threadIdx.x / WARP; warp++) sum += warp_sums[warp];
  return sum;
}
