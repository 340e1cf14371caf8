// Copies from global to shared memory that run while a thread computes, and take no registers.
//
// They are `cp.async` from sm_80 on, and plain loads before. The emulator poisons a copy's target
// at once and fills it as late as it may, so it exposes both a missing wait and an early overwrite.
#pragma once

#include "common.cuh"

// One thread's copies, which it commits in groups.
class AsyncCopies {
 public:
#if defined(PROOFMILL_EMULATOR)
  template <class T>
  DEVICE void start(T* to, const T* from) {
    if (count == CAPACITY) __trap();
    memset(to, 0xa5, sizeof(T));
    pending[count++] = {to, from, sizeof(T), groups};
  }
  DEVICE void commit() { groups++; }

 private:
  static constexpr u32 CAPACITY = 96;
  struct {
    void* to;
    const void* from;
    u32 bytes;
    u32 group;
  } pending[CAPACITY];
  u32 count = 0;
  u32 groups = 0;

  DEVICE void await_own() {
    u32 left = 0;
    for (u32 i = 0; i < count; i++) {
      const auto copy = pending[i];
      if (copy.group + 1 < groups) {
        memcpy(copy.to, copy.from, copy.bytes);
      } else {
        pending[left++] = copy;
      }
    }
    count = left;
  }
#elif __CUDA_ARCH__ >= 800
  DEVICE void start(u32* to, const u32* from) {
    const u32 address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(from) : "memory");
  }
  DEVICE void start(uint4* to, const uint4* from) {
    const u32 address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  }
  DEVICE void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

 private:
  DEVICE void await_own() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }
#else
  template <class T>
  DEVICE void start(T* to, const T* from) {
    *to = *from;
  }
  DEVICE void commit() {}

 private:
  DEVICE void await_own() {}
#endif

 public:
  // Waits for all of the warp's copies but those that were committed last.
  DEVICE void await_older() {
    await_own();
    __syncwarp();
  }
};

// A store that goes straight to the L2 cache, which is where such copies read.
DEVICE void store_past_l1(uint4* to, uint4 value) {
#ifdef PROOFMILL_EMULATOR
  *to = value;
#else
  __stcg(to, value);
#endif
}
