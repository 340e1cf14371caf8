// `Columns` for NVIDIA's carry flag.
//
// ptxas fuses a `mad.lo.cc` and a `madc.hi.cc` of the same operands into one IMAD.WIDE, which
// needs an aligned pair of registers. A product a[j]·b[i] lands on limbs i + j and i + j + 1, so
// the sum is kept as two numbers: lane 0 takes the pairs that start on an even limb and lane 1
// those that start on an odd one. Each row is then two carry chains of wide multiply-adds.
//
// Everything is unrolled, so the arrays are only names for registers.
#pragma once

#include "integer.cuh"

class Columns {
 public:
  DEVICE Columns() : lane{} {}

  DEVICE explicit Columns(const Integer& start) : lane{} {
#pragma unroll
    for (int k = 0; k < N; k++) lane[0][k] = start.v[k];
  }

  // Adds a·b·B^i, leaving out a's limbs below `first`. Rows must come in order of i, and the sum
  // must stay below B^(i+N+1): then the odd chain, which ends on limb i + N, can't overflow.
  DEVICE void add_row(int i, const Integer& a, u32 b, int first = 0, bool carry_in = false) {
    u32* odd = lane[(i + 1) & 1] + i;
    chain(odd, a, b, first | 1, carry_in);
    const int first_even = (first + 1) & ~1;
    if (first_even < N) {
      chain(lane[i & 1] + i, a, b, first_even, false);
      odd[N] = ptx::addc(odd[N], 0);
    }
  }

  // One round of Montgomery reduction: adds the m·p·B^i that clears limb i, and returns m. The
  // lanes' parts of that limb are joined first, and their carry enters the odd chain.
  DEVICE u32 clear_limb(int i) {
    u32& limb = lane[i & 1][i];
    if (i > 0) limb = ptx::add_cc(limb, lane[(i + 1) & 1][i]);
    const u32 m = limb * FIELD_MINUS_INVERSE;
    add_row(i, Integer{FIELD_MODULUS}, m, 0, i > 0);
    return m;
  }

  // The same for a sparse modulus, but adds m·(B^N − p)·B^i and returns m, so the caller must
  // subtract m·B^(N+i). The low limbs of B^N − p are B − 1 and 0. So m is limb i itself, and m +
  // m·(B − 1) = m·B just moves it up one limb: the round needs only N − 2 products.
  DEVICE u32 move_limb_up(int i) {
    const Integer minus_p = negated_modulus();
    u32* even = lane[i & 1] + i;
    u32* odd = lane[(i + 1) & 1] + i;
    const u32 m = ptx::add_cc(even[0], odd[0]);
    even[1] = ptx::addc_cc(even[1], m);
    chain(even, minus_p, m, 2, true);
    odd[N] = ptx::addc(odd[N], 0);
    chain(odd, minus_p, m, 3, false);
    return m;
  }

  // The sum divided by B^N, once N limbs have been cleared.
  DEVICE Integer quotient() const { return half(0, N) + half(1, N); }

  // The whole sum, when no limb has been cleared.
  DEVICE Wide total() const {
    Wide sum;
    sum.low = half(0, 0) + half(1, 0);
#pragma unroll
    for (int k = 0; k < N; k++) sum.high.v[k] = ptx::addc_cc(lane[0][N + k], lane[1][N + k]);
    return sum;
  }

 private:
  u32 lane[2][2 * N];

  static DEVICE void chain(u32* sum, const Integer& a, u32 b, int first, bool carry_in) {
#pragma unroll
    for (int j = 0; j < N; j++) {
      if (j < first || (j - first) % 2 != 0) continue;
      sum[j] = j > first || carry_in ? ptx::madc_lo_cc(a.v[j], b, sum[j])
                                     : ptx::mad_lo_cc(a.v[j], b, sum[j]);
      sum[j + 1] = ptx::madc_hi_cc(a.v[j], b, sum[j + 1]);
    }
  }

  DEVICE Integer half(int which, int from) const {
    Integer out;
#pragma unroll
    for (int k = 0; k < N; k++) out.v[k] = lane[which][from + k];
    return out;
  }
};
