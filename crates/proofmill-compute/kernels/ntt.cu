// The number-theoretic transform, in place: coefficients in natural order, values in bit-reversed.
//
// The forward transform is a tree of remainders. A node holds f mod (X^2m − t²) = lo + X^m·hi, and
// its children are lo ± t·hi, the remainders by X^m ∓ t. All of a node's butterflies share its
// twiddle t, and a coset changes only the twiddles, so it costs nothing. The inverse undoes the
// tree from its leaves with the twiddles' inverses, which leaves a factor of n to divide out.
//
// The butterfly on bit g of position i uses twiddles[(tree | i) >> (g + 1)]. For a subgroup `tree`
// is zero: every level shares one table, whose entry 0 is 1 and needs no product. For a coset it
// is n, and the table is a heap.
//
// Vectors hold canonical values. But where the modulus has room, values need only be below 2p until
// the last pass stores them, which saves every product its final subtraction.
#include "fp.cuh"

constexpr u32 TILE = 1U << NTT_LOG_TILE;

// One launch does the butterflies on bits low_bit to low_bit + stages − 1. A block's tile is those
// bits and the lowest `log_columns`, which keep its accesses contiguous.
struct Pass {
  u32 low_bit;
  u32 stages;
  u32 log_columns;
  u32 tree;
  // The last pass of an inverse divides by 2^halvings.
  u32 halvings;
};

// A tile in shared memory, as planes of 16-byte quarters. Eight neighbouring lanes differ in index
// bits {0,1,2}, {0,1,4}, {0,3,4} or {2,3,4}; the swizzle maps each set onto all eight bank groups.
class Exchange {
 public:
  DEVICE void put(u32 index, const Fp& value) {
#pragma unroll
    for (int k = 0; k < N; k += 4) {
      const u32* v = value.limbs.v + k;
      planes[k / 4][swizzled(index)] = make_uint4(v[0], v[1], v[2], v[3]);
    }
  }

  DEVICE Fp get(u32 index) const {
    Fp value;
#pragma unroll
    for (int k = 0; k < N; k += 4) {
      const uint4 quarter = planes[k / 4][swizzled(index)];
      u32* v = value.limbs.v + k;
      v[0] = quarter.x, v[1] = quarter.y, v[2] = quarter.z, v[3] = quarter.w;
    }
    return value;
  }

 private:
  uint4 planes[N / 4][TILE];

  static DEVICE u32 swizzled(u32 index) {
    return index ^ ((index & 8) != 0 ? 3 : 0) ^ ((index & 16) != 0 ? 6 : 0);
  }
};

template <bool INVERSE>
DEVICE void butterfly(Fp& lo, Fp& hi, const Fp* __restrict__ twiddles, u32 node) {
  if (!INVERSE && node != 0) hi = hi * twiddles[node];
  const Fp sum = lo + hi;
  hi = lo - hi;
  lo = sum;
  if (INVERSE && node != 0) hi = hi * twiddles[node];
}

// A thread holds four values, and does two stages between exchanges.
template <bool INVERSE>
DEVICE void transform(u32 block, Fp* values, const Fp* __restrict__ twiddles, const Pass& pass) {
  __shared__ Exchange exchange;
  const u32 log_tile = pass.stages + pass.log_columns;
  const u32 group_bits = pass.low_bit - pass.log_columns;
  const u32 origin = (block >> group_bits << (pass.low_bit + pass.stages)) |
                     ((block & ((1U << group_bits) - 1)) << pass.log_columns);
  // The mask matters only for n = 2, where the thread's second pair repeats its first.
  const auto position = [&](u32 index) {
    index &= (1U << log_tile) - 1;
    return origin | (index >> pass.log_columns << pass.low_bit) |
           (index & ((1U << pass.log_columns) - 1));
  };

  const u32 rounds = (pass.stages + 1) / 2;
#pragma unroll 1
  for (u32 turn = 0; turn < rounds; turn++) {
    // Round 0 has the top two bits. With an odd number of stages, the last has only its lower bit.
    const u32 round = INVERSE ? rounds - 1 - turn : turn;
    const bool both = 2 * round + 2 <= pass.stages;
    const u32 bit = both ? log_tile - 2 * round - 2 : pass.log_columns;
    const u32 first = (threadIdx.x >> bit << (bit + 2)) | (threadIdx.x & ((1U << bit) - 1));

    Fp x[4];
#pragma unroll
    for (u32 k = 0; k < 4; k++) {
      const u32 index = first | k << bit;
      x[k] = turn == 0 ? values[position(index)] : exchange.get(index);
    }

    const u32 shift = bit + group_bits + 1;
    const u32 left = (pass.tree | position(first)) >> shift;
    const u32 right = (pass.tree | position(first | 2U << bit)) >> shift;
    if (!INVERSE && both) {
      butterfly<INVERSE>(x[0], x[2], twiddles, left / 2);
      butterfly<INVERSE>(x[1], x[3], twiddles, left / 2);
    }
    butterfly<INVERSE>(x[0], x[1], twiddles, left);
    butterfly<INVERSE>(x[2], x[3], twiddles, right);
    if (INVERSE && both) {
      butterfly<INVERSE>(x[0], x[2], twiddles, left / 2);
      butterfly<INVERSE>(x[1], x[3], twiddles, left / 2);
    }

    // A thread writes back just the places that it read, so one barrier a round is enough.
    if (turn + 1 < rounds) {
#pragma unroll
      for (u32 k = 0; k < 4; k++) exchange.put(first | k << bit, x[k]);
      __syncthreads();
    } else {
      const bool last_pass = INVERSE ? pass.halvings != 0 : pass.low_bit == 0;
#pragma unroll
      for (u32 k = 0; k < 4; k++) {
        if (INVERSE && last_pass) x[k] = halved(x[k], pass.halvings);
        if (last_pass) x[k] = x[k].canonical();
        values[position(first | k << bit)] = x[k];
      }
    }
  }
}

KERNEL __launch_bounds__(TILE / 4, NTT_BLOCKS)
    ntt_forward(u32 first_block, Fp* values, const Fp* twiddles, Pass pass) {
  transform<false>(first_block + blockIdx.x, values, twiddles, pass);
}

KERNEL __launch_bounds__(TILE / 4, NTT_BLOCKS)
    ntt_inverse(u32 first_block, Fp* values, const Fp* twiddles, Pass pass) {
  transform<true>(first_block + blockIdx.x, values, twiddles, pass);
}
