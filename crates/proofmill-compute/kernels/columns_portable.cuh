// `Columns` without a carry flag. `columns_flag.cuh` states what each method does and requires.
//
// A row is one pass over the limbs, as in the CIOS method (Koç, Acar and Kaliski, 1996). Each step
// is a·b + limb + carry, which is at most (B − 1)² + 2·(B − 1) = B² − 1, and so fits 64 bits.
#pragma once

#include "integer.cuh"

// LLVM widens the limbs to 64 bits, and its PTX back end then no longer sees that a product needs
// only 32×32 of them. This hides where a limb came from, and emits nothing.
DEVICE u32 as_narrow(u32 limb) {
#ifdef __NVPTX__
  if (!__builtin_constant_p(limb)) asm("" : "+r"(limb));
#endif
  return limb;
}

class Columns {
 public:
  DEVICE Columns() : limbs{} {}

  DEVICE explicit Columns(const Integer& start) : limbs{} {
#pragma unroll
    for (int k = 0; k < N; k++) limbs[k] = start.v[k];
  }

  DEVICE void add_row(int i, const Integer& a, u32 b, int first = 0) {
    u64 wide = 0;
#pragma unroll
    for (int j = 0; j < N; j++) {
      if (j < first) continue;
      wide = u64{as_narrow(a.v[j])} * as_narrow(b) + limbs[i + j] + (wide >> 32);
      limbs[i + j] = static_cast<u32>(wide);
    }
    limbs[i + N] += static_cast<u32>(wide >> 32);
  }

  DEVICE u32 clear_limb(int i) {
    const u32 m = limbs[i] * FIELD_MINUS_INVERSE;
    add_row(i, Integer{FIELD_MODULUS}, m);
    return m;
  }

  DEVICE u32 move_limb_up(int i) {
    const u32 m = limbs[i];
    add_row(i, negated_modulus(), m);
    return m;
  }

  DEVICE Integer quotient() const { return half(N); }

  DEVICE Wide total() const { return {half(0), half(N)}; }

 private:
  u32 limbs[2 * N];

  DEVICE Integer half(int from) const {
    Integer out;
#pragma unroll
    for (int k = 0; k < N; k++) out.v[k] = limbs[from + k];
    return out;
  }
};
