// Points of y² = x³ + b. No formula here needs b.
//
// The costs count products (M) and squarings (S) of coordinates.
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

  DEVICE bool is_infinity() const { return x.is_blank() && y.is_blank(); }
};

// The point (x/zz, y/zzz), where zz³ = zzz². All-zero zz is infinity, so cleared memory is too.
struct Xyzz {
  Coordinate x;
  Coordinate y;
  Coordinate zz;
  Coordinate zzz;

  DEVICE bool is_infinity() const { return zz.is_blank(); }

  static DEVICE Xyzz from_finite(const Affine& p) {
    return {p.x, p.y, Coordinate::one(), Coordinate::one()};
  }
};

// 2p for finite p: the tangent's slope is 3x²/2y. 6M + 3S. Sums rarely come here.
OUTLINED Xyzz doubled(Xyzz p) {
  if (p.y.is_zero()) return {};
  const Coordinate run = p.y + p.y;
  const Coordinate run2 = square(run);
  const Coordinate run3 = run * run2;
  const Coordinate scaled_x = p.x * run2;
  const Coordinate xx = square(p.x);
  const Coordinate rise = xx + xx + xx;
  const Coordinate x = square(rise) - scaled_x - scaled_x;
  return {x, product_difference(rise, scaled_x - x, run3, p.y), p.zz * run2, p.zzz * run3};
}

// Moves p along the chord to the point that lies `run` and `rise` away, in p's scale. 6M + 2S.
// A run of zero means the same point or its opposite.
DEVICE void add_by_chord(Xyzz& p, const Coordinate& run, const Coordinate& rise) {
  if (run.is_zero()) {
    p = rise.is_zero() ? doubled(p) : Xyzz{};
    return;
  }
  const Coordinate run2 = square(run);
  const Coordinate run3 = run * run2;
  p.zz = p.zz * run2;
  const Coordinate scaled_x = p.x * run2;
  p.zzz = p.zzz * run3;
  p.x = square(rise) - run3 - scaled_x - scaled_x;
  p.y = product_difference(rise, scaled_x - p.x, p.y, run3);
}

// p += q, both finite. 8M + 2S.
DEVICE void add_finite(Xyzz& p, const Affine& q) {
  add_by_chord(p, q.x * p.zz - p.x, q.y * p.zzz - p.y);
}

// p += q for any points: p is brought to the scale that both share. 12M + 2S.
DEVICE void add(Xyzz& p, const Xyzz& q) {
  if (q.is_infinity()) return;
  if (p.is_infinity()) {
    p = q;
    return;
  }
  p.x = p.x * q.zz;
  const Coordinate run = q.x * p.zz - p.x;
  p.zz = p.zz * q.zz;
  p.y = p.y * q.zzz;
  const Coordinate rise = q.y * p.zzz - p.y;
  p.zzz = p.zzz * q.zzz;
  add_by_chord(p, run, rise);
}
