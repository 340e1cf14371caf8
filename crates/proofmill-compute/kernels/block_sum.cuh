// A prefix sum across a block.
#pragma once

#include "common.cuh"

// The sum is taken within teams of this many threads, and then across them.
constexpr u32 SUM_TEAM = WARP > 1 ? WARP : 16;

// The sum of `own` over a team's threads, up to this one.
template <u32 THREADS>
DEVICE u32 sum_through(u32 own) {
  const u32 lane = threadIdx.x % SUM_TEAM;
  if constexpr (WARP > 1) {
#pragma unroll
    for (u32 distance = 1; distance < WARP; distance *= 2) {
      const u32 before = __shfl_up_sync(ALL_LANES, own, distance);
      if (lane >= distance) own += before;
    }
  } else {
    __shared__ u32 terms[THREADS];
    terms[threadIdx.x] = own;
    __syncthreads();
    for (u32 i = threadIdx.x - lane; i < threadIdx.x; i++) own += terms[i];
  }
  return own;
}

// The sum of `own` over the block's earlier threads. Every thread must call it, once.
template <u32 THREADS>
DEVICE u32 sum_before(u32 own) {
  __shared__ u32 team_sums[THREADS / SUM_TEAM];
  const u32 through = sum_through<THREADS>(own);
  if (threadIdx.x % SUM_TEAM == SUM_TEAM - 1) team_sums[threadIdx.x / SUM_TEAM] = through;
  __syncthreads();
  u32 sum = through - own;
  for (u32 team = 0; team < threadIdx.x / SUM_TEAM; team++) sum += team_sums[team];
  return sum;
}
