// A caller's formula, which the module's constants spell out.
#include "fp.cuh"

// Where an input of 2^log_n elements in bit-reversed order has the one `turn` rows after that at i.
DEVICE u32 rotated(u32 i, u32 turn, u32 log_n) {
  if (turn == 0) return i;
  return reverse_bits((reverse_bits(i, log_n) + turn) & ((1U << log_n) - 1), log_n);
}

// FORMULA_LOADS are a pointer and a turn for each input and rotation. `out` may be an input whose
// turn is zero.
KERNEL __launch_bounds__(FORMULA_THREADS)
    formula(u32 first_block, Fp* out, [[maybe_unused]] const Fp* constants, u32 count,
            [[maybe_unused]] u32 log_n FORMULA_LOADS) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  FORMULA_STEPS
}
