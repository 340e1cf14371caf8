// Multiplying each of many points by its own scalar, alone or within a transform's butterflies.
// Results are set aside, for `make_all_affine` in `points.cu`.
#include "multiple.cuh"

KERNEL __launch_bounds__(MULTIPLES_THREADS, REDUCE_BLOCKS)
    scale_points(u32 first_block, Affine* points, Scale* scales, const Scalar* scalars, u32 count,
                 Split split, Coordinate beta) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  set_aside(multiple(Jacobian::of(points[i]), Halves(scalars[i], split), beta), points[i],
            scales[i]);
}

// A stage of a transform. Butterfly j of block b is on the points lo[2·half·b + j] and the same of
// `hi`. Its twiddle is number j·stride of a table, of which block 0 has its own.
struct Stage {
  u32 half;
  u32 blocks;
  u32 stride;
};

// Gentleman–Sande butterflies: (lo, hi) becomes (lo + hi, (lo − hi)·twiddle). Neighbouring threads
// share a twiddle where they can, so that whole warps have the short scalar 1.
KERNEL __launch_bounds__(MULTIPLES_THREADS, REDUCE_BLOCKS)
    butterflies(u32 first_block, Affine* lo, Affine* hi, Scale* lo_scales, Scale* hi_scales,
                const Scalar* first_twiddles, const Scalar* twiddles, Stage stage, Split split,
                Coordinate beta) {
  const u32 j = thread_index(first_block) / stage.blocks;
  const u32 block = thread_index(first_block) % stage.blocks;
  if (j >= stage.half) return;
  const u32 i = 2 * stage.half * block + j;
  const Jacobian first = Jacobian::of(lo[i]);
  const Affine second = hi[i];
  set_aside(plus(first, second), lo[i], lo_scales[i]);
  const Jacobian difference = plus(first, {second.x, -second.y});
  const u32 number = j * stage.stride;
  const Halves twiddle((block == 0 ? first_twiddles : twiddles)[number], split);
  set_aside(multiple(difference, twiddle, beta), hi[i], hi_scales[i]);
}
