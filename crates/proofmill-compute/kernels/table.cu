// Precomputes a table of the bases' multiples, each row from the row before.
#include "point.cuh"

// The point (x/z², y/z³), which is infinity if z is zero.
struct Jacobian {
  Coordinate x;
  Coordinate y;
  Coordinate z;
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

// For Montgomery's batch inversion: a point's z, and the product of the non-zero z that its thread
// met before it.
struct Scale {
  Coordinate z;
  Coordinate before;
};

// next[i] = 2^doublings·points[i]. A thread takes every `threads`-th point, and inverts once for
// all.
KERNEL __launch_bounds__(MULTIPLES_THREADS)
    table_row(u32 first_block, Affine* next, Scale* scales, const Affine* points, u32 count,
              u32 threads, u32 doublings) {
  const u32 thread = thread_index(first_block);
  if (thread >= threads) return;
  Coordinate product = Coordinate::one();
  u32 i = thread;
  for (; i < count; i += threads) {
    const Affine base = points[i];
    Jacobian p{base.x, base.y, base.is_infinity() ? Coordinate{} : Coordinate::one()};
#pragma unroll 1
    for (u32 k = 0; k < doublings; k++) double_in_place(p);
    next[i] = {p.x, p.y};
    scales[i] = {p.z, product};
    if (!p.z.is_zero()) product = product * p.z;
  }

  Coordinate over_product = inverse(product);
  while (i > thread) {
    i -= threads;
    const Scale scale = scales[i];
    if (scale.z.is_zero()) {
      next[i] = {};
      continue;
    }
    const Coordinate over_z = over_product * scale.before;
    const Coordinate over_zz = square(over_z);
    over_product = over_product * scale.z;
    next[i] = {(next[i].x * over_zz).canonical(), (next[i].y * over_zz * over_z).canonical()};
  }
}
