// One point times one scalar, by the method of Gallant, Lambert and Vanstone (2001).
//
// The curve has an endomorphism (x, y) → (βx, y), which multiplies the subgroup's points by some λ.
// So k·P = k₀·P + k₁·λP for two halves k₀ and k₁, and they share their doublings. Each half has
// signed digits of four bits, so that all of a warp's lanes add at the same times.
#pragma once

#include "jacobian.cuh"

OUTLINED Jacobian doubled(Jacobian p) {
  double_in_place(p);
  return p;
}

// p += q for finite q, by madd-2004-hmv. 8M + 3S.
DEVICE void add_finite(Jacobian& p, const Affine& q) {
  if (p.z.is_zero()) {
    p = {q.x, q.y, Coordinate::one()};
    return;
  }
  const Coordinate zz = square(p.z);
  const Coordinate H = q.x * zz - p.x;
  const Coordinate R = q.y * (zz * p.z) - p.y;
  if (H.is_zero()) {
    p = R.is_zero() ? doubled(p) : Jacobian{};
    return;
  }
  const Coordinate HH = square(H);
  const Coordinate HHH = H * HH;
  const Coordinate V = p.x * HH;
  p.z = p.z * H;
  p.x = square(R) - HHH - twice(V);
  p.y = product_difference(R, V - p.x, p.y, HHH);
}

OUTLINED Jacobian plus(Jacobian p, Affine q) {
  if (!q.is_infinity()) add_finite(p, q);
  return p;
}

// The host's `Split`, which says what these are.
constexpr int HALF_LIMBS = 5;
constexpr int HALF_DIGITS = 33;
struct Split {
  u32 quotients[2][HALF_LIMBS];
  u32 factors[2][2][HALF_LIMBS];
};

// A plain integer.
struct Scalar {
  u32 v[8];
};

// sum += a·b, modulo the size of the sum.
template <int SUM, int A, int B>
DEVICE void add_product(u32 (&sum)[SUM], const u32 (&a)[A], const u32 (&b)[B]) {
#pragma unroll
  for (int i = 0; i < A; i++) {
    u64 carry = 0;
#pragma unroll
    for (int j = 0; i + j < SUM; j++) {
      carry += sum[i + j] + (j < B ? u64{a[i]} * b[j] : 0);
      sum[i + j] = static_cast<u32>(carry);
      carry >>= 32;
    }
  }
}

// A half of a scalar, with 8 added to each digit.
struct Half {
  u32 v[HALF_LIMBS] = {0x88888888U, 0x88888888U, 0x88888888U, 0x88888888U, 8};

  // Removes the highest digit.
  DEVICE int pop() {
    const int digit = static_cast<int>(v[HALF_LIMBS - 1] & 15) - 8;
#pragma unroll
    for (int i = HALF_LIMBS - 1; i > 0; i--) v[i] = v[i] << 4 | v[i - 1] >> 28;
    v[0] <<= 4;
    return digit;
  }
};

struct Halves {
  Half plain;
  Half mapped;

  DEVICE Halves(const Scalar& k, const Split& split) {
    const u32 one[1] = {1};
    add_product(plain.v, one, k.v);
#pragma unroll
    for (int row = 0; row < 2; row++) {
      u32 wide[8 + HALF_LIMBS] = {};
      add_product(wide, k.v, split.quotients[row]);
      const u32 coordinate[HALF_LIMBS] = {wide[8], wide[9], wide[10], wide[11], wide[12]};
      add_product(plain.v, coordinate, split.factors[row][0]);
      add_product(mapped.v, coordinate, split.factors[row][1]);
    }
  }
};

// Fills a table with P to 8P, for a finite P of large order. They all get the same z, which this
// returns. No formula involves b, so the entries serve as affine points, of an isomorphic curve.
//
// Each step is Meloni's addition of two points with the same z (2007), which brings P to the new z
// too. The earlier entries are brought to the last z at the end.
OUTLINED_WITH_POINTERS Coordinate fill_multiples(Affine (&table)[8], Jacobian p) {
  Coordinate growth[8];
  const Jacobian second = doubled(p);
  const Coordinate yy2 = twice(square(p.y));
  Affine first{twice(p.x * yy2), twice(square(yy2))};
  Affine last{second.x, second.y};
  table[1] = last;
#pragma unroll 1
  for (int k = 2; k < 8; k++) {
    const Coordinate H = last.x - first.x;
    const Coordinate R = last.y - first.y;
    const Coordinate HH = square(H);
    const Coordinate W = last.x * HH;
    first.x = first.x * HH;
    first.y = first.y * (W - first.x);
    last.x = square(R) - first.x - W;
    last.y = R * (first.x - last.x) - first.y;
    table[k] = last;
    growth[k] = H;
  }
  table[0] = first;
  Coordinate ratio = Coordinate::one();
#pragma unroll 1
  for (int k = 6; k > 0; k--) {
    ratio = ratio * growth[k + 1];
    const Coordinate squared = square(ratio);
    table[k] = {table[k].x * squared, table[k].y * (squared * ratio)};
  }
  return second.z * ratio;
}

// k·p, for p in the subgroup. A short k takes fewer doublings.
DEVICE Jacobian multiple(const Jacobian& p, Halves k, const Coordinate& beta) {
  if (p.z.is_zero()) return {};
  Affine table[8];
  const Coordinate z = fill_multiples(table, p);
  Jacobian sum{};
#pragma unroll 1
  for (int place = 0; place < HALF_DIGITS; place++) {
    if (!sum.z.is_zero()) {
#pragma unroll 1
      for (int bit = 0; bit < 4; bit++) double_in_place(sum);
    }
    const int plain = k.plain.pop();
    const int mapped = k.mapped.pop();
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
      const int digit = half == 0 ? plain : mapped;
      if (digit == 0) continue;
      Affine term = table[(digit < 0 ? -digit : digit) - 1];
      if (half == 1) term.x = term.x * beta;
      if (digit < 0) term.y = -term.y;
      add_finite(sum, term);
    }
  }
  sum.z = sum.z * z;
  return sum;
}
