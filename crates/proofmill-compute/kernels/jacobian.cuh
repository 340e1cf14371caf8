// Jacobian coordinates, whose doubling is the cheapest, and making many such points affine at once.
#pragma once

#include "point.cuh"

// The point (x/z², y/z³), which is infinity if z is zero.
struct Jacobian {
  Coordinate x;
  Coordinate y;
  Coordinate z;

  static DEVICE Jacobian of(const Affine& p) {
    return {p.x, p.y, p.is_infinity() ? Coordinate{} : Coordinate::one()};
  }
};

DEVICE Coordinate twice(const Coordinate& a) { return a + a; }

// Jacobian doubling for a = 0, with M = 3x² and S = 4xy². It takes 3 products and 4 squarings, and
// infinity needs no special case.
DEVICE void double_in_place(Jacobian& p) {
  const Coordinate xx = square(p.x);
  const Coordinate M = twice(xx) + xx;
  const Coordinate yy2 = twice(square(p.y));
  const Coordinate S = twice(p.x * yy2);
  p.z = twice(p.y * p.z);
  p.x = square(M) - twice(S);
  p.y = M * (S - p.x) - twice(square(yy2));
}

// A Jacobian point waits to be made affine with its x and y in an `Affine`, and its z here.
struct Scale {
  Coordinate z;
  // For Montgomery's batch inversion: the product of the non-zero z that its thread met before it.
  Coordinate before;
};

DEVICE void set_aside(const Jacobian& p, Affine& point, Scale& scale) {
  point = {p.x, p.y};
  scale.z = p.z;
}

// Makes every `threads`-th point affine, from point `thread` on, with one inversion.
DEVICE void make_affine(Affine* points, Scale* scales, u32 count, u32 thread, u32 threads) {
  Coordinate product = Coordinate::one();
  u32 i = thread;
  for (; i < count; i += threads) {
    const Coordinate z = scales[i].z;
    scales[i].before = product;
    if (!z.is_zero()) product = product * z;
  }

  Coordinate over_product = inverse(product);
  while (i > thread) {
    i -= threads;
    const Scale scale = scales[i];
    if (scale.z.is_zero()) {
      points[i] = {};
      continue;
    }
    const Coordinate over_z = over_product * scale.before;
    const Coordinate over_zz = square(over_z);
    over_product = over_product * scale.z;
    points[i] = {(points[i].x * over_zz).canonical(), (points[i].y * over_zz * over_z).canonical()};
  }
}
