// Products by a factor that is used many times, by Shoup's method.
//
// Write the factor as w·R = v + m·p, where v is its Montgomery form: one Montgomery reduction of v
// gives both w and m. Then m/R is just under w/p, so q = ⌊x·m/R⌋ is nearly the quotient of x·w by
// p, and x·w − q·p is small enough to be computed modulo R. That takes the top half of one product
// and the bottom halves of two, a fifth fewer multiplications than Montgomery's two whole ones.
#pragma once

#include "fp.cuh"

struct Factor {
  // w, below p.
  Integer integer;
  // m.
  Integer ratio;

  // The element must be canonical.
  static DEVICE Factor of(const Fp& element) {
    Factor factor;
    Columns sum(element.limbs);
#pragma unroll
    for (int i = 0; i < N; i++) factor.ratio.v[i] = sum.clear_limb(i);
    factor.integer = sum.quotient();
    return factor;
  }
};

// ⌊x·m/R⌋, less the limb products below column N − 2. Those sum to under N·B^(N−1), so the result
// is within 1 + N/B of x·m/R.
DEVICE Integer estimated_quotient(const Integer& x, const Integer& ratio) {
  Columns sum;
#pragma unroll
  for (int i = 0; i < N; i++) sum.add_row(i, x, ratio.v[i], i < N - 2 ? N - 2 - i : 0);
  return sum.total().high;
}

// x·w − q·p = x·v/R + p·(x·m/R − q). As x < R/2 and v < p, that lies between 0 and 2p.
PRODUCT Fp operator*(Fp x, Factor factor) {
  const Integer q = estimated_quotient(x.limbs, factor.ratio);
  // Subtracting q·p is adding q·(R − p). For a sparse modulus, the two low limbs of R − p are
  // together B − 1, which needs no product. The accumulator may overflow, but only past limb N − 1.
  Integer moved_up{};
#pragma unroll
  for (int k = 1; k < N; k++) moved_up.v[k] = q.v[k - 1];
  Columns sum(SPARSE_MODULUS ? moved_up - q : Integer{});
#pragma unroll
  for (int i = 0; i < N; i++) {
    sum.add_row(i, x.limbs, factor.integer.v[i]);
    sum.add_row(i, negated_modulus(), q.v[i], SPARSE_MODULUS ? 2 : 0);
  }
  const Integer product = sum.total().low;
  return {LAZY ? product : product.reduced_once(Fp::modulus())};
}
