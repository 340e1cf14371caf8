// Inverting one element for each thread of a block, with as little latency as possible.
//
// A tree of products leaves a few roots, as in Montgomery's trick. Those are inverted by the
// division steps of Bernstein and Yang, "Fast constant-time gcd computation and modular inversion"
// (2019). They stop as soon as they are done, so the time depends on the values.
#pragma once

#include "fp.cuh"

using i32 = int;
using i64 = long long;

constexpr int DIGIT_BITS = 30;
constexpr int DIGITS = (32 * N + DIGIT_BITS - 1) / DIGIT_BITS;
constexpr i32 DIGIT_MASK = (1 << DIGIT_BITS) - 1;

// A signed integer in base 2^30. Only its top digit may be negative.
struct Signed {
  i32 v[DIGITS];

  static DEVICE Signed of(const Integer& a) {
    Signed out;
#pragma unroll
    for (int i = 0; i < DIGITS; i++) {
      const int k = DIGIT_BITS * i / 32;
      const u32 above = k + 1 < N ? a.v[k + 1] : 0;
      out.v[i] = __funnelshift_r(a.v[k], above, DIGIT_BITS * i % 32) & DIGIT_MASK;
    }
    return out;
  }

  // The value modulo R.
  DEVICE Integer integer() const {
    Integer out;
#pragma unroll
    for (int k = 0; k < N; k++) {
      const int i = 32 * k / DIGIT_BITS;
      const int skipped = 32 * k % DIGIT_BITS;
      out.v[k] = u32(v[i]) >> skipped | u32(v[i + 1]) << (DIGIT_BITS - skipped);
    }
    return out;
  }

  // −1 if it is negative, and otherwise 0.
  DEVICE i32 sign_mask() const { return v[DIGITS - 1] >> 31; }

  DEVICE bool is_zero() const {
    i32 bits = 0;
#pragma unroll
    for (int i = 0; i < DIGITS; i++) bits |= v[i];
    return bits == 0;
  }
};

// In C++ the compiler would see that digits are positive, and make several products of this.
DEVICE i64 multiply_add(i32 a, i32 b, i64 c) {
#ifdef PROOFMILL_EMULATOR
  return i64{a} * b + c;
#else
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(c) : "r"(a), "r"(b));
  return c;
#endif
}

// (u·a + v·b)/2^30, exactly or else modulo p. With |u| + |v| ≤ 2^30, residues stay in (−2p, p).
DEVICE Signed combined(i32 u, const Signed& a, i32 v, const Signed& b, bool is_modular) {
  const Signed p = Signed::of(Fp::modulus());
  const u32 low = u32(u) * a.v[0] + u32(v) * b.v[0];
  // Adding m·p lifts negative operands by p, and clears the lowest digit.
  const i32 lift = (u & a.sign_mask()) + (v & b.sign_mask());
  const i32 m = is_modular ? lift - i32((lift - low * FIELD_MINUS_INVERSE) & DIGIT_MASK) : 0;
  Signed out;
  i64 sum = 0;
#pragma unroll
  for (int i = 0; i < DIGITS; i++) {
    sum += multiply_add(u, a.v[i], multiply_add(v, b.v[i], multiply_add(m, p.v[i], 0)));
    if (i > 0) out.v[i - 1] = i32(sum) & DIGIT_MASK;
    sum >>= DIGIT_BITS;
  }
  out.v[DIGITS - 1] = i32(sum);
  return out;
}

// The four integers of the method, in the order of the lanes that hold them.
enum Role : u32 { ROLE_F, ROLE_G, ROLE_D, ROLE_E, ROLES };

// 1/a for a ≠ 0. Throughout, d·a ≡ f·R² and e·a ≡ g·R², and it ends with g = 0 and f = ±1.
//
// Thirty steps at a time are found from the low words of f and g, and applied as a 2×2 matrix. Four
// lanes share each `a`, and each works out one column of the matrix. The whole warp calls it, and
// the lanes of d get the results.
DEVICE Fp inverse_by_four_lanes(const Fp& a) {
  const u32 role = threadIdx.x % ROLES;
  const bool is_second = role % 2 == 1;
  Signed own = Signed::of(role == ROLE_F   ? Fp::modulus()
                          : role == ROLE_G ? a.limbs
                          : role == ROLE_D ? Integer{}
                                           : Integer{FIELD_RADIX_SQUARED});
  // −(δ + 1/2), for a δ that starts at 1/2.
  i32 zeta = -1;
#pragma unroll 1
  while (__any_sync(ALL_LANES, role == ROLE_G && !own.is_zero())) {
    u32 f = __shfl_sync(ALL_LANES, own.v[0], ROLE_F, ROLES);
    u32 g = __shfl_sync(ALL_LANES, own.v[0], ROLE_G, ROLES);
    Signed other;
#pragma unroll
    for (int i = 0; i < DIGITS; i++) other.v[i] = __shfl_xor_sync(ALL_LANES, own.v[i], 1);
    // Rather than halve g, each step doubles f and looks one bit higher.
    i32 upper = is_second ? 0 : 1;
    i32 lower = is_second ? 1 : 0;
#pragma unroll
    for (int step = 0; step < DIGIT_BITS; step++) {
      const i32 sign = zeta >> 31 | 1;
      const bool is_odd = (g & 1U << step) != 0;
      const bool swaps = is_odd && zeta < 0;
      const u32 next_f = swaps ? g : f;
      const i32 next_upper = swaps ? lower : upper;
      if (is_odd) {
        g += sign * f;
        lower += sign * upper;
      }
      f = 2 * next_f;
      upper = 2 * next_upper;
      zeta = swaps ? -2 - zeta : zeta - 1;
    }
    const i32 across = __shfl_xor_sync(ALL_LANES, is_second ? upper : lower, 1);
    own = combined(is_second ? lower : upper, own, across, other, role >= ROLE_D);
  }
  const bool is_negated = __shfl_sync(ALL_LANES, own.sign_mask(), ROLE_F, ROLES) != 0;
  const Integer out = is_negated ? Integer{} - own.integer() : own.integer();
  return {i32(out.v[N - 1]) < 0 ? out + Fp::bound() : out};
}

// The inverse of each thread's value, none of which is zero. THREADS is 96 or 128 times a power of
// two. `Tree::node` gives shared memory for 2·THREADS elements: the level of w nodes is at [w, 2w),
// and its node i has nodes i and i + w of the next level for children. On entry and on return, a
// thread touches only its own leaf.
template <u32 THREADS, class Tree>
OUTLINED Fp block_inverse(Fp value) {
  constexpr u32 ROOTS = THREADS % 3 == 0 ? 24 : 32;
  const u32 i = threadIdx.x;
  Tree::node(THREADS + i) = value;
  __syncthreads();
#pragma unroll 1
  for (u32 w = THREADS / 2; w >= ROOTS; w /= 2) {
    if (i < w) Tree::node(w + i) = Tree::node(2 * w + i) * Tree::node(3 * w + i);
    __syncthreads();
  }
  if (i < ROLES * ROOTS) {
    value = inverse_by_four_lanes(Tree::node(ROOTS + i / ROLES));
    __syncwarp();
    if (i % ROLES == ROLE_D) Tree::node(ROOTS + i / ROLES) = value;
  }
  // A node's inverse is its parent's inverse times its sibling.
#pragma unroll 1
  for (u32 w = ROOTS; w < THREADS; w *= 2) {
    __syncthreads();
    if (i < 2 * w) value = Tree::node(i < w ? w + i : i) * Tree::node(i < w ? 3 * w + i : w + i);
    __syncthreads();
    if (i < 2 * w) Tree::node(2 * w + i) = value;
  }
  return value;
}
