// Kernels that need CUDA's warps. Each writes to `out`, an array of words.
#include "lanes.cuh"

// The last 24 of 64 threads leave before the others meet.
extern "C" __global__ void early_exit(unsigned* out) {
  __shared__ unsigned values[40];
  if (threadIdx.x >= 40) return;
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = values[39 - threadIdx.x] + __popc(__ballot_sync(kAllLanes, 1)) * 100;
}

extern "C" __global__ void warp_operations(unsigned* out) {
  const unsigned self = threadIdx.x, lane = self % 32;
  out += size_t{10} * self;
  out[0] = __shfl_sync(kAllLanes, self, 5);
  out[1] = __shfl_sync(kAllLanes, self, 11, 8);
  out[2] = __shfl_up_sync(kAllLanes, self, 3, 16);
  out[3] = __shfl_down_sync(kAllLanes, self, 3);
  out[4] = __shfl_xor_sync(kAllLanes, static_cast<unsigned long long>(self) << 32, 9) >> 32;
  out[5] = __shfl_xor_sync(kAllLanes, self, 8, 8);
  out[6] = __ballot_sync(kAllLanes, lane % 4 == 0);
  out[7] = __any_sync(kAllLanes, self == 40);
  out[8] = __all_sync(kAllLanes, self != 40);
  __syncwarp();
  if (lane < 16) {
    out[9] = __shfl_sync(0x0000ffff, self, 1);
  } else {
    out[9] = __shfl_sync(0xffff0000, self, 17);
  }
}
