// Precomputes a table of the bases' multiples, each row from the row before.
#include "jacobian.cuh"

// next[i] = 2^doublings·points[i]. A thread takes every `threads`-th point.
KERNEL __launch_bounds__(MULTIPLES_THREADS)
    table_row(u32 first_block, Affine* next, Scale* scales, const Affine* points, u32 count,
              u32 threads, u32 doublings) {
  const u32 thread = thread_index(first_block);
  if (thread >= threads) return;
  for (u32 i = thread; i < count; i += threads) {
    Jacobian p = Jacobian::of(points[i]);
#pragma unroll 1
    for (u32 k = 0; k < doublings; k++) double_in_place(p);
    set_aside(p, next[i], scales[i]);
  }
  make_affine(next, scales, count, thread, threads);
}
