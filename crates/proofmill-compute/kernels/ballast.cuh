// Multiplications that are compiled but never run.
//
// ptxas balances moves and carries between the adder's and the multiplier's pipes by counting a
// kernel's instructions. It counts a called product only once, however often it runs, so it gives
// too many to the multiplier, which is the bottleneck. These bring the count closer to the real
// mix. They are left out where the arithmetic is not NVIDIA's own.
#pragma once

#include "columns.cuh"

DEVICE void ballast(Integer& value) {
#pragma unroll
  for (int i = 0; i < TARGET_CARRY_FLAG * 128 / N; i++) value = montgomery_reduce(value);
}
