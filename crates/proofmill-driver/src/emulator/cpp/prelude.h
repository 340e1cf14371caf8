// What NVRTC has built in, for a host compiler.
#pragma once

#include "abi.h"

// A kernel is only called from its entry, and inlining it there would compile it twice.
#define __global__ __attribute__((noinline))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
// With its callees inlined and its loops unrolled, a field product keeps its carries in registers.
#define __noinline__ __attribute__((noinline, flatten))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A host compiler would move restricted accesses across barriers.
#define __restrict__
// A block's fibers share one host thread, so this is one variable for the block. It gathers shared
// memory in the TLS segment, where the scheduler poisons it. A named section can't do that,
// because GCC before 14 ignores one inside a template.
#define __shared__ thread_local

#define threadIdx (static_cast<const emulator::Index&>(emulator::thread_index))
#define blockIdx (static_cast<const emulator::Index&>(emulator::block_index))
#define blockDim (static_cast<const emulator::Index&>(emulator::block_size))
#define gridDim (static_cast<const emulator::Index&>(emulator::grid_size))
constexpr int warpSize = 32;

using size_t = decltype(sizeof(0));
extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;
extern "C" int printf(const char*, ...);

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

template <class A, class B>
inline auto min(A a, B b) -> decltype(a + b) {
  return a < b ? a : b;
}
template <class A, class B>
inline auto max(A a, B b) -> decltype(a + b) {
  return a < b ? b : a;
}

[[noreturn]] inline void __trap() { emulator::fail("it trapped"); }

template <class T>
inline T __ldg(const T* address) {
  return *address;
}

// Bits.

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __brev(unsigned x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
  return __builtin_bswap32(x);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> (shift & 31);
}
inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}

// Atomics. Fibers switch only at barriers and warp operations, so plain accesses are enough.

inline void __threadfence() {}
inline unsigned atomicExch(unsigned* address, unsigned value) {
  const unsigned old = *address;
  *address = value;
  return old;
}
inline unsigned atomicAdd(unsigned* at, unsigned value) { return atomicExch(at, *at + value); }
inline unsigned atomicSub(unsigned* at, unsigned value) { return atomicExch(at, *at - value); }
inline unsigned atomicOr(unsigned* at, unsigned value) { return atomicExch(at, *at | value); }
inline unsigned atomicMin(unsigned* at, unsigned value) { return atomicExch(at, min(*at, value)); }
inline unsigned atomicMax(unsigned* at, unsigned value) { return atomicExch(at, max(*at, value)); }

// Barriers, shuffles and votes.

namespace emulator {

inline unsigned lane() { return thread_index.x % warpSize; }

template <class T>
inline T shuffle(unsigned mask, T value, unsigned source_lane) {
  static_assert(sizeof(T) <= 8 && !__is_class(T), "CUDA shuffles only scalars");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = meet_warp(WarpOperation::kShuffle, mask, bits, source_lane).value;
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

inline WarpResult vote(unsigned mask, int predicate) {
  return meet_warp(WarpOperation::kVote, mask, predicate != 0, lane());
}

}  // namespace emulator

inline void __syncthreads() { emulator::sync_block(); }
inline void __syncwarp(unsigned mask = ~0u) {
  emulator::meet_warp(emulator::WarpOperation::kSync, mask, 0, emulator::lane());
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)));
}
template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = emulator::lane(), step = delta % warpSize;
  return emulator::shuffle(mask, value, lane % width >= step ? lane - step : lane);
}
template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = emulator::lane(), step = delta % warpSize;
  return emulator::shuffle(mask, value, lane % width + step < width ? lane + step : lane);
}
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  // A lane may read from an earlier group of `width` lanes, but not from a later one.
  const unsigned lane = emulator::lane(), source = (lane ^ bits) % warpSize;
  return emulator::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return emulator::vote(mask, predicate).nonzero;
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) {
  const emulator::WarpResult votes = emulator::vote(mask, predicate);
  return votes.nonzero == votes.present;
}
