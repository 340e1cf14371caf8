// The quadratic extension Fp[u]/(u² + 1), over a lazy field: components are below 2p, and 5p < R.
#pragma once

#include "fp.cuh"

static_assert(LAZY, "the bounds below need 5p < R");

struct Fp2 {
  Fp c0;
  Fp c1;

  static DEVICE Fp2 one() { return {Fp::one(), Fp{}}; }

  DEVICE Fp2 canonical() const { return {c0.canonical(), c1.canonical()}; }
  DEVICE bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  DEVICE bool is_blank() const { return c0.is_blank() && c1.is_blank(); }

  DEVICE Fp2 operator+(const Fp2& b) const { return {c0 + b.c0, c1 + b.c1}; }
  DEVICE Fp2 operator-(const Fp2& b) const { return {c0 - b.c0, c1 - b.c1}; }
  DEVICE Fp2 operator-() const { return {-c0, -c1}; }
};

// Products are always called: inlined, a point addition outgrows the instruction cache.

// Karatsuba on unreduced products: three of them, and two reductions.
//
// a0·b0 − a1·b1 lies within ±4p², so adding p·R when it is negative puts it in [0, p·R), and its
// reduction below 2p. a0·b1 + a1·b0 is below 8p², and its reduction below 4p.
OUTLINED Fp2 operator*(Fp2 a, Fp2 b) {
  Wide real = wide_product(a.c0.limbs, b.c0.limbs);
  Wide imaginary = wide_product(a.c0.limbs + a.c1.limbs, b.c0.limbs + b.c1.limbs);
  subtract(imaginary, real);
  const Wide a1_b1 = wide_product(a.c1.limbs, b.c1.limbs);
  subtract(imaginary, a1_b1);
  const bool negative = subtract(real, a1_b1);
  real.high = real.high + Fp::modulus().masked(negative);
  return {{montgomery_reduce(real.low) + real.high},
          {(montgomery_reduce(imaginary.low) + imaginary.high).reduced_once(Fp::bound())}};
}

OUTLINED Fp2 square(Fp2 a) { return {(a.c0 + a.c1) * (a.c0 - a.c1), (a.c0 + a.c0) * a.c1}; }

DEVICE Fp2 product_difference(const Fp2& a, const Fp2& b, const Fp2& c, const Fp2& d) {
  return a * b - c * d;
}

// The conjugate over the norm.
DEVICE Fp2 inverse(const Fp2& a) {
  const Fp scale = inverse(square(a.c0) + square(a.c1));
  return {a.c0 * scale, -(a.c1 * scale)};
}
