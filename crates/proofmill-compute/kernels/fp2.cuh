// The quadratic extension Fp[u]/(u² + 1), over a lazy field: components are below 2p, and 5p < R.
#pragma once

#include "fp.cuh"

static_assert(LAZY, "the bounds below need 5p < R");

struct Fp2 {
  Fp c0;
  Fp c1;

  static DEVICE Fp2 one() { return {Fp::one(), Fp{}}; }

#ifdef __clang__
  // LLVM's PTX back end would copy a whole struct of 96 bytes or more one byte at a time.
  DEVICE Fp2& operator=(const Fp2& b) { return c0 = b.c0, c1 = b.c1, *this; }
#endif

  DEVICE Fp2 canonical() const { return {c0.canonical(), c1.canonical()}; }
  DEVICE bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  DEVICE bool is_blank() const { return c0.is_blank() && c1.is_blank(); }

  DEVICE Fp2 operator+(const Fp2& b) const { return {c0 + b.c0, c1 + b.c1}; }
  DEVICE Fp2 operator-(const Fp2& b) const { return {c0 - b.c0, c1 - b.c1}; }
  DEVICE Fp2 operator-() const { return {-c0, -c1}; }
};

// (start + a·b)/R mod p, for a ≤ 2p and start + a·b < 12p². The running sum stays below
// R + 3p·(B^(i+1) − 1), which fits the accumulator, and the result below 12p²/R + p < 4p until the
// last subtraction.
PRODUCT Fp reduced_sum(Wide start, Integer a, Integer b) {
  Columns sum(start.low);
#pragma unroll
  for (int i = 0; i < N; i++) {
    sum.add_row(i, a, b.v[i]);
    sum.clear_limb(i);
  }
  return {(sum.quotient() + start.high).reduced_once(Fp::bound())};
}

// Products are always called: inlined, a point addition outgrows the instruction cache.

// Three products and two reductions. Both components start from k = b0·(a0 + a1), so, unlike
// Karatsuba's, no wide product is ever subtracted:
//
//   k + (2p − a1)·(b0 + b1) = a0·b0 + (2p − a1)·b1 + 2p·b0
//   k + a0·(b1 + 2p − b0)   = a0·b1 + a1·b0 + 2p·a0
//
// Each is below 12p².
OUTLINED Fp2 operator*(Fp2 a, Fp2 b) {
  const Wide k = wide_product(b.c0.limbs, a.c0.limbs + a.c1.limbs);
  return {reduced_sum(k, Fp::bound() - a.c1.limbs, b.c0.limbs + b.c1.limbs),
          reduced_sum(k, a.c0.limbs, b.c1.limbs + Fp::bound() - b.c0.limbs)};
}

OUTLINED Fp2 square(Fp2 a) {
  if (TARGET_CARRY_FLAG) return {(a.c0 + a.c1) * (a.c0 - a.c1), (a.c0 + a.c0) * a.c1};
  // The same, in code that the products have already brought into the instruction cache.
  return {reduced_sum({}, (a.c0 + a.c1).limbs, (a.c0 - a.c1).limbs),
          reduced_sum({}, (a.c0 + a.c0).limbs, a.c1.limbs)};
}

DEVICE Fp2 product_difference(const Fp2& a, const Fp2& b, const Fp2& c, const Fp2& d) {
  return a * b - c * d;
}

// The conjugate over the norm.
DEVICE Fp2 inverse(const Fp2& a) {
  const Fp scale = inverse(square(a.c0) + square(a.c1));
  return {a.c0 * scale, -(a.c1 * scale)};
}
