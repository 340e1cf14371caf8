// Points of y² = x³ + b. No formula here needs b.
//
// The formulas and their letters are those for XYZZ coordinates in Bernstein and Lange's
// Explicit-Formulas Database. The costs count products (M) and squarings (S) of coordinates.
#pragma once

#if GROUP_DEGREE == 2
#include "fp2.cuh"
using Coordinate = Fp2;
#else
#include "fp.cuh"
using Coordinate = Fp;
#endif

// All-zero bytes are infinity; (0, 0) is on no curve with b ≠ 0.
struct Affine {
  Coordinate x;
  Coordinate y;

#ifdef __clang__
  // Points are assigned by coordinates, for the reason given in `Fp2`.
  DEVICE Affine& operator=(const Affine& p) { return x = p.x, y = p.y, *this; }
#endif

  DEVICE bool is_infinity() const { return x.is_blank() && y.is_blank(); }
};

// The point (x/zz, y/zzz), where zz³ = zzz². All-zero zz is infinity, so cleared memory is too.
struct Xyzz {
  Coordinate x;
  Coordinate y;
  Coordinate zz;
  Coordinate zzz;

#ifdef __clang__
  DEVICE Xyzz& operator=(const Xyzz& p) { return x = p.x, y = p.y, zz = p.zz, zzz = p.zzz, *this; }
#endif

  DEVICE bool is_infinity() const { return zz.is_blank(); }

  static DEVICE Xyzz from_finite(const Affine& p) {
    return {p.x, p.y, Coordinate::one(), Coordinate::one()};
  }
};

// 2p for finite p, by dbl-2008-s-1 with a = 0. 6M + 3S. Sums rarely come here.
OUTLINED Xyzz doubled(Xyzz p) {
  if (p.y.is_zero()) return {};
  const Coordinate U = p.y + p.y;
  const Coordinate V = square(U);
  const Coordinate W = U * V;
  const Coordinate S = p.x * V;
  const Coordinate xx = square(p.x);
  const Coordinate M = xx + xx + xx;
  const Coordinate x = square(M) - S - S;
  return {x, product_difference(M, S - x, W, p.y), p.zz * V, p.zzz * W};
}

// The part that both additions share. p's x and y are U1 and S1, P = U2 − U1, and R = S2 − S1.
// 6M + 2S. If P is zero, the points are equal or opposite.
DEVICE void finish_addition(Xyzz& p, const Coordinate& P, const Coordinate& R) {
  if (P.is_zero()) {
    p = R.is_zero() ? doubled(p) : Xyzz{};
    return;
  }
  const Coordinate PP = square(P);
  const Coordinate PPP = P * PP;
  p.zz = p.zz * PP;
  const Coordinate Q = p.x * PP;
  p.zzz = p.zzz * PPP;
  p.x = square(R) - PPP - Q - Q;
  p.y = product_difference(R, Q - p.x, p.y, PPP);
}

// p += q, both finite, by madd-2008-s. 8M + 2S.
DEVICE void add_finite(Xyzz& p, const Affine& q) {
  finish_addition(p, q.x * p.zz - p.x, q.y * p.zzz - p.y);
}

// p += q for any points, by add-2008-s. 12M + 2S.
DEVICE void add(Xyzz& p, const Xyzz& q) {
  if (q.is_infinity()) return;
  if (p.is_infinity()) {
    p = q;
    return;
  }
  p.x = p.x * q.zz;
  const Coordinate P = q.x * p.zz - p.x;
  p.zz = p.zz * q.zz;
  p.y = p.y * q.zzz;
  const Coordinate R = q.y * p.zzz - p.y;
  p.zzz = p.zzz * q.zzz;
  finish_addition(p, P, R);
}
