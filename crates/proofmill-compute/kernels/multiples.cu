// Many multiples of one base.
#include "point.cuh"

// `scalars` holds `bytes` bytes of each plain integer, and table[256·j + d] is d·256^j times the
// base. Each thread makes one multiple, and inverts to leave it affine.
// With no number of blocks, ptxas gives BLS12-381's G2 only 32 registers on sm_80, and spills.
KERNEL __launch_bounds__(MULTIPLES_THREADS, 1)
    multiples(u32 first_block, Affine* out, const unsigned char* scalars, const Affine* table,
              u32 count, u32 bytes) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  Xyzz sum{};
#pragma unroll 1
  for (u32 j = 0; j < bytes; j++) {
    const Affine term = table[256 * j + scalars[u64{i} * bytes + j]];
    if (term.is_infinity()) continue;
    if (sum.is_infinity()) {
      sum = Xyzz::from_finite(term);
    } else {
      add_finite(sum, term);
    }
  }
  // 1/zz = (zz/zzz)². The inverse of zero is zero, so infinity comes out as (0, 0).
  const Coordinate over_zzz = inverse(sum.zzz);
  out[i] = {(sum.x * square(sum.zz * over_zzz)).canonical(), (sum.y * over_zzz).canonical()};
}
