// Multiplications that are compiled but never run.
//
// ptxas balances moves and carries between the adder's and the multiplier's pipes by counting a
// kernel's instructions. It counts a called product only once, however often it runs, so it gives
// too many to the multiplier, which is the bottleneck. These bring the count closer to the real
// mix.
#pragma once

#include "columns.cuh"

DEVICE void ballast([[maybe_unused]] Integer& value) {
#if TARGET_CARRY_FLAG
#pragma unroll
  for (int i = 0; i < 128 / N; i++) value = montgomery_reduce(value);
#elif defined(__NVPTX__)
  u64 sum = value.v[0];
#pragma unroll
  for (int i = 0; i < 512; i++) sum += u64{as_narrow(static_cast<u32>(sum))} * value.v[1];
  value.v[0] = static_cast<u32>(sum >> 32);
#endif
}
