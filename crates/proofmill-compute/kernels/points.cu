// The operations on vectors of points that need no scalars.
#include "multiple.cuh"

KERNEL __launch_bounds__(MULTIPLES_THREADS)
    make_all_affine(u32 first_block, Affine* points, Scale* scales, u32 count, u32 threads) {
  const u32 thread = thread_index(first_block);
  if (thread < threads) make_affine(points, scales, count, thread, threads);
}

// Sets aside the sum of each run of points. Whatever the starts are, it reads only those points.
KERNEL __launch_bounds__(MULTIPLES_THREADS)
    sum_runs(u32 first_block, Affine* sums, Scale* scales, const Affine* points, const u32* starts,
             u32 runs, u32 count) {
  const u32 run = thread_index(first_block);
  if (run >= runs) return;
  const u32 end = min(starts[run + 1], count);
  Jacobian sum{};
#pragma unroll 1
  for (u32 i = starts[run]; i < end; i++) sum = plus(sum, points[i]);
  set_aside(sum, sums[run], scales[run]);
}

KERNEL __launch_bounds__(MULTIPLES_THREADS)
    reverse_points(u32 first_block, Affine* points, u32 log_count) {
  const u32 i = thread_index(first_block);
  const u32 j = reverse_bits(i, log_count);
  if (i >= j) return;
  const Affine first = points[i];
  points[i] = points[j];
  points[j] = first;
}

DEVICE Coordinate conjugate(Coordinate a) {
#if GROUP_DEGREE == 2
  a.c1 = -a.c1;
#endif
  return a;
}

struct Eigenvalue {
  u32 v[4];
};

// The host's `SubgroupTest`. These additions are right for points of any order.
KERNEL __launch_bounds__(MULTIPLES_THREADS, REDUCE_BLOCKS)
    test_subgroup(u32 first_block, u32* verdicts, const Affine* points, u32 count,
                  Eigenvalue eigenvalue, Affine factors) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  const Affine p = points[i];
  Jacobian sum{};
  if (!p.is_infinity()) {
#pragma unroll 1
    for (int bit = 127; bit >= 0; bit--) {
      if (!sum.z.is_zero()) double_in_place(sum);
      // This must not be a call. If only a call's result makes a sum differ between lanes,
      // ptxas 13.0 takes the branches on it for uniform, and lanes that part then share the loop's
      // counter.
      if ((eigenvalue.v[bit / 32] >> bit % 32 & 1) != 0) add_finite(sum, p);
    }
    sum = plus(sum, {conjugate(p.x) * factors.x, -(conjugate(p.y) * factors.y)});
  }
  verdicts[i] = sum.z.is_zero() ? IN_SUBGROUP : 0;
}
