// Kernels with the mistakes that the emulator is there to expose.
#include "lanes.cuh"

extern "C" __global__ void write_at(unsigned* out, int index) { out[index] = 1; }

extern "C" __global__ void trap(unsigned*) {
  __syncthreads();
  if (global_index() == 70) __trap();
}

extern "C" __global__ void deadlock(unsigned*) {
  if (threadIdx.x == 3) {
    __syncthreads();
  } else {
    __syncwarp();
  }
}

extern "C" __global__ void mask_without_self(unsigned*) { __syncwarp(1); }

extern "C" __global__ void shuffle_from_absent_lane(unsigned* out) {
  *out = __shfl_sync(kAllLanes, 0u, 9);
}

template <class T>
__device__ T exchange_shared(T value) {
  __shared__ T slot[2];
  const T old = slot[threadIdx.x];
  slot[threadIdx.x] = value;
  return old;
}

extern "C" __global__ void read_fresh_shared(unsigned* out) {
  out[blockIdx.x] = exchange_shared(7u);
}

// Lists the threads in the order in which they run.
extern "C" __global__ void arrival_order(unsigned* out) {
  out[1 + atomicAdd(out, 1)] = global_index();
}
