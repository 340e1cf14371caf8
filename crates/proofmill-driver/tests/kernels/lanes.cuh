#pragma once

// Kernels name their own integers, and the emulator must not have named them already.
typedef unsigned long long uint64_t;

constexpr unsigned kAllLanes = 0xffffffff;

__device__ __forceinline__ unsigned global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
