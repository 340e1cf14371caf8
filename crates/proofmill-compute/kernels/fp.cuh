// A prime field in Montgomery form, with R = 2^(32N). The module's constants give the modulus.
//
// The modulus always has 2p < R. With FIELD_LAZY it also has 5p < R, and values are kept below 2p
// instead of p: a product is then below (2p)²/R + p < 2p with no final subtraction.
#pragma once

#include "columns.cuh"

// Inlined products are fastest, and called ones compile many times faster.
#if FIELD_INLINE_PRODUCTS && !defined(PROOFMILL_EMULATOR)
#define PRODUCT DEVICE
#else
#define PRODUCT OUTLINED
#endif

constexpr bool LAZY = FIELD_LAZY;

struct Fp {
  Integer limbs;

  static DEVICE Integer modulus() { return {FIELD_MODULUS}; }
  // Every value is below this multiple of p.
  static DEVICE Integer bound() { return LAZY ? Integer{FIELD_TWICE_MODULUS} : modulus(); }
  static DEVICE Fp one() { return {{FIELD_ONE}}; }

  // The same element, below p.
  DEVICE Fp canonical() const { return LAZY ? Fp{limbs.reduced_once(modulus())} : *this; }
  // The element as an integer below p, out of Montgomery form.
  DEVICE Integer integer() const { return montgomery_reduce(limbs).reduced_once(modulus()); }

  DEVICE bool is_zero() const { return is_blank() || (LAZY && limbs == modulus()); }
  // Whether every bit is clear, which is how points mark infinity.
  DEVICE bool is_blank() const { return limbs.is_zero(); }

  DEVICE Fp operator+(const Fp& b) const { return {(limbs + b.limbs).reduced_once(bound())}; }

  // The condition compiles to predicated additions, half the instructions of adding a mask.
  DEVICE Fp operator-(const Fp& b) const {
    Integer difference = limbs;
    if (difference.subtract(b.limbs)) difference = difference + bound();
    return {difference};
  }

  DEVICE Fp operator-() const { return Fp{} - *this; }
};

// a·b for a sparse modulus and a < p. The rounds add M·(R − p) for some M < R, so the running sum
// stays below (a + R − p)·B^(i+1), which fits the accumulator. The quotient less M is
// (a·b − M·p)/R, which lies within ±p when a·b < p·R, and the subtraction's wrap brings it below p.
DEVICE Fp sparse_product(const Fp& a, const Fp& b) {
  Columns sum;
  Fp owed;
#pragma unroll
  for (int i = 0; i < N; i++) {
    sum.add_row(i, a.limbs, b.limbs.v[i]);
    owed.limbs.v[i] = sum.move_limb_up(i);
  }
  return Fp{sum.quotient()} - owed;
}

// The running sum stays below (a + p)·B^(i+1), which fits the accumulator. So `b` may be any
// integer, provided that a·b < p·R.
PRODUCT Fp operator*(Fp a, Fp b) {
  if (SPARSE_MODULUS && !LAZY) return sparse_product(a, b);
  Columns sum;
#pragma unroll
  for (int i = 0; i < N; i++) {
    sum.add_row(i, a.limbs, b.limbs.v[i]);
    sum.clear_limb(i);
  }
  return {LAZY ? sum.quotient() : sum.quotient().reduced_once(Fp::modulus())};
}

// a² = Σ a_i·B^i·(a_i·B^i + 2·Σ_{j>i} a_j·B^j), so row i needs only N − i products. Its factor is
// below 4p, and the running sum below 5p·B^(i+1).
PRODUCT Fp square(Fp a) {
  if (!LAZY) return a * a;
  Integer factor = a.limbs + a.limbs;
  Columns sum;
#pragma unroll
  for (int i = 0; i < N; i++) {
    factor.v[i] = a.limbs.v[i];
    if (i + 1 < N) factor.v[i + 1] = a.limbs.v[i + 1] << 1;
    sum.add_row(i, factor, a.limbs.v[i], i);
    sum.clear_limb(i);
  }
  return {sum.quotient()};
}

// a·b − c·d with one reduction, as a·b + (2p − c)·d. The running sum is below 5p·B^(i+1), and the
// result below 8p²/R + p < 4p.
PRODUCT Fp product_difference(Fp a, Fp b, Fp c, Fp d) {
  if (!LAZY) return a * b - c * d;
  const Integer minus_c = Fp::bound() - c.limbs;
  Columns sum;
#pragma unroll
  for (int i = 0; i < N; i++) {
    sum.add_row(i, a.limbs, b.limbs.v[i]);
    sum.add_row(i, minus_c, d.limbs.v[i]);
    sum.clear_limb(i);
  }
  return {sum.quotient().reduced_once(Fp::bound())};
}

// a^(p−2), which is 1/a, or zero for zero.
DEVICE Fp inverse(const Fp& a) {
  Integer exponent = Fp::modulus() - Integer{{2}};
  Fp power = a;
  Fp result = Fp::one();
#pragma unroll 1
  while (!exponent.is_zero()) {
    if ((exponent.v[0] & 1) != 0) result = result * power;
    power = square(power);
    exponent = exponent.shifted_right(1);
  }
  return result;
}

// a/2^bits for bits < 32, by adding the multiple m·p that makes the division exact. With
// m < 2^bits the quotient is below the same bound as a.
DEVICE Fp halved(const Fp& a, u32 bits) {
  const u32 m = (a.limbs.v[0] * FIELD_MINUS_INVERSE) & ((1U << bits) - 1);
  Columns sum(a.limbs);
  sum.add_row(0, Fp::modulus(), m);
  const Wide multiple = sum.total();
  return {multiple.low.shifted_right(bits, multiple.high.v[0])};
}
