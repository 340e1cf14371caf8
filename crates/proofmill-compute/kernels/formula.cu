// A caller's formula. `gpu/context/source.rs` generates FORMULA_LOADS and FORMULA_STEPS from it.
#include "fp.cuh"

// In a bit-reversed vector of 2^log_n elements, the position of the row that comes `rotation` rows
// after the one at position i.
DEVICE u32 rotated(u32 i, u32 rotation, u32 log_n) {
  if (rotation == 0) return i;
  return reverse_bits((reverse_bits(i, log_n) + rotation) & ((1U << log_n) - 1), log_n);
}

// FORMULA_LOADS declares a pointer and a rotation for each load. `out` may be an input whose
// rotation is zero.
KERNEL __launch_bounds__(FORMULA_THREADS)
    formula(u32 first_block, Fp* out, [[maybe_unused]] const Fp* constants, u32 count,
            [[maybe_unused]] u32 log_n FORMULA_LOADS) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  FORMULA_STEPS
}
