// What NVRTC has built in, for clang's SPIR-V and PTX. Both are loaded by OpenCL.
//
// OpenCL promises neither a carry flag nor sub-groups, so a warp has one lane here.
#pragma once

#define TARGET_WARP_LANES 1
#define TARGET_CARRY_FLAG 0
// OpenCL allows it, but PoCL 7.1 miscompiles it.
#define TARGET_EARLY_RETURN 0

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline, internal_linkage))
#define __align__(bytes) __attribute__((aligned(bytes)))

#define BUILT_IN static __device__ __forceinline__

using size_t = decltype(sizeof(0));
#define memcpy __builtin_memcpy

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
BUILT_IN uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

BUILT_IN unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
BUILT_IN unsigned max(unsigned a, unsigned b) { return a < b ? b : a; }

// Bits.

BUILT_IN int __popc(unsigned x) { return __builtin_popcount(x); }
BUILT_IN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
BUILT_IN int __clz(int x) { return x != 0 ? __builtin_clz(x) : 32; }
BUILT_IN int __ffs(int x) { return x != 0 ? __builtin_ctz(x) + 1 : 0; }
BUILT_IN unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) << (shift & 31) >> 32;
}
BUILT_IN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> (shift & 31);
}
BUILT_IN unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}

// Warps.

BUILT_IN void __syncwarp() {}
BUILT_IN unsigned __shfl_sync(unsigned, unsigned value, unsigned) { return value; }
BUILT_IN unsigned __shfl_up_sync(unsigned, unsigned value, unsigned) { return value; }
BUILT_IN unsigned __ballot_sync(unsigned, bool vote) { return vote ? 1 : 0; }
BUILT_IN bool __any_sync(unsigned, bool vote) { return vote; }
BUILT_IN bool __all_sync(unsigned, bool vote) { return vote; }

// Grids, barriers and atomics.

namespace prelude {

struct Index {
  unsigned x;
};
BUILT_IN Index index(size_t x) { return {static_cast<unsigned>(x)}; }

}  // namespace prelude

#ifdef __NVPTX__

#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define threadIdx prelude::index(__nvvm_read_ptx_sreg_tid_x())
#define blockIdx prelude::index(__nvvm_read_ptx_sreg_ctaid_x())
#define blockDim prelude::index(__nvvm_read_ptx_sreg_ntid_x())
#define gridDim prelude::index(__nvvm_read_ptx_sreg_nctaid_x())

BUILT_IN unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }

#else

// LLVM's SPIR-V back end knows these functions by their mangled names.
__device__ __attribute__((const)) size_t get_local_id(unsigned);
__device__ __attribute__((const)) size_t get_group_id(unsigned);
__device__ __attribute__((const)) size_t get_local_size(unsigned);
__device__ __attribute__((const)) size_t get_num_groups(unsigned);
__device__ void __spirv_ControlBarrier(int execution, int memory, int semantics);

#define __launch_bounds__(...)
#define threadIdx prelude::index(get_local_id(0))
#define blockIdx prelude::index(get_group_id(0))
#define blockDim prelude::index(get_local_size(0))
#define gridDim prelude::index(get_num_groups(0))

BUILT_IN void __syncthreads() {
  // The scope Workgroup, and the semantics SequentiallyConsistent, WorkgroupMemory and
  // CrossWorkgroupMemory, from the SPIR-V specification.
  __spirv_ControlBarrier(2, 2, 0x10 | 0x100 | 0x200);
}

// OpBitReverse needs an extension. LLVM would recognise the usual masks as that, so each byte is
// reversed by multiplications (Anderson, "Bit Twiddling Hacks").
BUILT_IN unsigned __brev(unsigned x) {
  unsigned reversed = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const unsigned byte = x >> (8 * i) & 0xff;
    const unsigned spread = (byte * 0x0802 & 0x22110) | (byte * 0x8020 & 0x88440);
    reversed = reversed << 8 | (spread * 0x10101 >> 16 & 0xff);
  }
  return reversed;
}

#endif

#define ATOMIC(name, operation)                                                \
  BUILT_IN unsigned name(unsigned* address, unsigned value) {                  \
    return __scoped_atomic_fetch_##operation(address, value, __ATOMIC_RELAXED, \
                                             __MEMORY_SCOPE_DEVICE);           \
  }
ATOMIC(atomicAdd, add)
ATOMIC(atomicOr, or)
ATOMIC(atomicMin, min)
ATOMIC(atomicMax, max)

#undef ATOMIC
#undef BUILT_IN
