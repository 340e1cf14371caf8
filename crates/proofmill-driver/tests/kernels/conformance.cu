// Kernels whose results CUDA defines. Each writes to `out`, an array of words.
#include "lanes.cuh"

// Shared memory inside a template, as the real kernels have it.
template <unsigned kSize>
__device__ __forceinline__ unsigned sum_of_block(unsigned value) {
  __shared__ __align__(16) unsigned partial[kSize];
  partial[threadIdx.x] = value;
  for (unsigned half = blockDim.x / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  __syncthreads();
  return partial[0];
}

extern "C" __global__ void __launch_bounds__(1024) block_sums(unsigned* __restrict__ out) {
  out[global_index()] = sum_of_block<1024>(global_index());
}

extern "C" __global__ void count_threads(unsigned* out) {
  atomicAdd(out, 1);
  atomicAdd(out + 1, global_index());
  atomicOr(out + 2, 1u << blockIdx.x % 32);
  atomicMax(out + 3, gridDim.x);
}

extern "C" __global__ void bit_operations(unsigned* out, unsigned x, unsigned y) {
  const unsigned results[] = {
      __brev(x),
      static_cast<unsigned>(__clz(x)),
      static_cast<unsigned>(__popc(x)),
      static_cast<unsigned>(__ffs(x)),
      __funnelshift_l(x, y, 36),
      __funnelshift_r(x, y, 4),
      __umulhi(x, y),
      min(x, y),
      max(x, y),
  };
  memcpy(out, results, sizeof results);
}

struct Mixed {
  uint4 vector;
  unsigned long long wide;
  unsigned narrow;
};

extern "C" __global__ void parameters(unsigned* out, unsigned char byte,
                                      const __grid_constant__ Mixed mixed) {
  *reinterpret_cast<uint4*>(out) = make_uint4(byte, mixed.vector.w, mixed.wide >> 32, mixed.narrow);
}

extern "C" __global__ void optional_pointer(unsigned* out, const unsigned* absent) {
  out[0] = absent == nullptr ? 1 : 2;
}
