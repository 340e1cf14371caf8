// Names that every kernel uses.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ __forceinline__
#define OUTLINED __device__ __noinline__
// Mesa has no generic pointers, so in SPIR-V the compiler must see where each one points. A
// function that takes some is inlined there, and no conditional may choose between two kinds of
// memory.
#ifdef __SPIRV__
#define OUTLINED_WITH_POINTERS DEVICE
#else
#define OUTLINED_WITH_POINTERS OUTLINED
#endif
#define KERNEL extern "C" __global__ void

// An array that takes all of a block's dynamic shared memory.
#ifdef PROOFMILL_EMULATOR
#define DYNAMIC_SHARED(Type, name, count) __shared__ Type name[count]
#else
#define DYNAMIC_SHARED(Type, name, count) extern __shared__ Type name[]
#endif

// The properties of the target. These are CUDA's, and another target's prelude defines its own.
#ifndef TARGET_WARP_LANES
#define TARGET_WARP_LANES 32
#endif
#ifndef TARGET_CARRY_FLAG
#define TARGET_CARRY_FLAG 1
#endif
// Whether a whole block may return before a barrier.
#ifndef TARGET_EARLY_RETURN
#define TARGET_EARLY_RETURN 1
#endif

// Marks an absent key or index.
constexpr u32 NONE = 0xffffffffU;
constexpr u32 WARP = TARGET_WARP_LANES;
constexpr u32 ALL_LANES = 0xffffffffU;

// The thread's index in the whole grid. A long operation is split into several launches, each of
// which is told the number of its first block.
DEVICE u32 thread_index(u32 first_block = 0) {
  return (first_block + blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE u32 reverse_bits(u32 index, u32 width) {
  return width == 0 ? 0 : __brev(index) >> (32 - width);
}
