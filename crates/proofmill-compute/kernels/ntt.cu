// The number-theoretic transform, in place: coefficients in natural order, values in bit-reversed.
// The forward transform has Cooley–Tukey butterflies, and the inverse Gentleman–Sande ones.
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
#include "factor.cuh"
#include "planes.cuh"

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
  // Blocks beyond the first 2^log_n values take the vectors that follow.
  u32 log_n;
};

// Swizzles an index of the tile, to avoid bank conflicts. Eight neighbouring lanes differ in index
// bits {0,1,2}, {0,1,4}, {0,3,4} or {2,3,4}; this maps each set onto all eight bank groups. It is
// linear over xor.
DEVICE u32 swizzled(u32 index) {
  return index ^ ((index & 8) != 0 ? 3 : 0) ^ ((index & 16) != 0 ? 6 : 0);
}

// The twiddles of a tile's top levels, as a heap. Each serves at least four butterflies, which
// repays converting it to Shoup's form, and each thread converts one.
class Factors {
 public:
  // The tile's subtree starts at `root` of the table.
  DEVICE void fill(const Fp* __restrict__ twiddles, u32 root, u32 levels) {
    const u32 node = threadIdx.x;
    if (node != 0 && node >> levels == 0) {
      const u32 level_start = 1U << (31 - __clz(static_cast<int>(node)));
      const Factor factor = Factor::of(twiddles[root * level_start + (node - level_start)]);
      integers.put(node, factor.integer);
      ratios.put(node, factor.ratio);
    }
    __syncthreads();
  }

  DEVICE Factor operator[](u32 node) const { return {integers.get(node), ratios.get(node)}; }

 private:
  Planes<TILE / 4> integers;
  Planes<TILE / 4> ratios;
};

// Past 256 bits, the tile alone takes all of a block's static shared memory.
constexpr bool FACTORS_FIT = sizeof(Planes<TILE>) + sizeof(Factors) <= 48U << 10;

template <bool INVERSE, class Table>
DEVICE void butterfly(Fp& lo, Fp& hi, const Table& twiddles, u32 node, bool is_one) {
  if (!INVERSE && !is_one) hi = hi * twiddles[node];
  const Fp sum = lo + hi;
  hi = lo - hi;
  lo = sum;
  if (INVERSE && !is_one) hi = hi * twiddles[node];
}

// The nodes that a thread works on in one round.
struct Nodes {
  u32 left;
  u32 right;
  // Whether their parent is among them.
  bool with_parent;
  // Whether the left's twiddle is 1, and so the parent's.
  bool is_one;
};

template <bool INVERSE, class Table>
DEVICE void butterflies(Fp (&x)[4], const Table& twiddles, const Nodes& nodes) {
  if (!INVERSE && nodes.with_parent) {
    butterfly<INVERSE>(x[0], x[2], twiddles, nodes.left / 2, nodes.is_one);
    butterfly<INVERSE>(x[1], x[3], twiddles, nodes.left / 2, nodes.is_one);
  }
  butterfly<INVERSE>(x[0], x[1], twiddles, nodes.left, nodes.is_one);
  butterfly<INVERSE>(x[2], x[3], twiddles, nodes.right, false);
  if (INVERSE && nodes.with_parent) {
    butterfly<INVERSE>(x[0], x[2], twiddles, nodes.left / 2, nodes.is_one);
    butterfly<INVERSE>(x[1], x[3], twiddles, nodes.left / 2, nodes.is_one);
  }
}

// A block's part of a pass.
struct Tile {
  Fp* values;
  u32 log_len;
  // The index bits between its columns and its stages.
  u32 group_bits;
  u32 origin;
  const Pass& pass;

  DEVICE Tile(u32 block, Fp* all, const Pass& pass)
      : log_len(pass.stages + pass.log_columns),
        group_bits(pass.low_bit - pass.log_columns),
        pass(pass) {
    const u32 log_blocks = pass.log_n - log_len;
    values = all + (block >> log_blocks << pass.log_n);
    block &= (1U << log_blocks) - 1;
    origin = (block >> group_bits << (pass.low_bit + pass.stages)) |
             ((block & ((1U << group_bits) - 1)) << pass.log_columns);
  }

  // The mask matters only for n = 2, where a thread's second pair repeats its first.
  DEVICE u32 position(u32 index) const {
    index &= (1U << log_len) - 1;
    return origin | (index >> pass.log_columns << pass.low_bit) |
           (index & ((1U << pass.log_columns) - 1));
  }

  // The node of the butterfly on this bit of an index.
  DEVICE u32 node(u32 index, u32 bit) const {
    return (pass.tree | position(index)) >> (bit + group_bits + 1);
  }

  DEVICE Fp load(u32 index) const { return values[position(index)]; }

  template <bool INVERSE>
  DEVICE void store(u32 index, Fp value) const {
    const bool last_pass = INVERSE ? pass.halvings != 0 : pass.low_bit == 0;
    if (INVERSE && last_pass) value = halved(value, pass.halvings);
    values[position(index)] = last_pass ? value.canonical() : value;
  }
};

// A thread holds four values, and does two stages between exchanges.
template <bool INVERSE>
DEVICE void transform(u32 block, Fp* values, const Fp* __restrict__ twiddles, const Pass& pass) {
  __shared__ Planes<TILE> exchange;
  __shared__ Factors factors;
  const Tile tile(block, values, pass);
  if (FACTORS_FIT) {
    factors.fill(twiddles, (pass.tree | tile.origin) >> (pass.low_bit + pass.stages), pass.stages);
  }

  const u32 rounds = (pass.stages + 1) / 2;
#pragma unroll 1
  for (u32 turn = 0; turn < rounds; turn++) {
    // Round 0 has the top two bits. With an odd number of stages, the last has only its lower bit.
    const u32 round = INVERSE ? rounds - 1 - turn : turn;
    const bool both = 2 * round + 2 <= pass.stages;
    const u32 bit = both ? tile.log_len - 2 * round - 2 : pass.log_columns;
    const u32 first = (threadIdx.x >> bit << (bit + 2)) | (threadIdx.x & ((1U << bit) - 1));
    const auto place = [&](u32 k) { return swizzled(first) ^ swizzled(k << bit); };

    Fp x[4];
#pragma unroll
    for (u32 k = 0; k < 4; k++) {
      x[k] = turn == 0 ? tile.load(first | k << bit) : Fp{exchange.get(place(k))};
    }

    const u32 left = tile.node(first, bit);
    if (FACTORS_FIT && bit >= 2) {
      const u32 in_heap = (1U << tile.log_len | first) >> (bit + 1);
      butterflies<INVERSE>(x, factors, {in_heap, in_heap + 1, both, left == 0});
    } else {
      const u32 right = tile.node(first | 2U << bit, bit);
      butterflies<INVERSE>(x, twiddles, {left, right, both, left == 0});
    }

    // A thread writes back just the places that it read, so one barrier a round is enough. In
    // rounds up to bit 5, 32 neighbouring threads keep to the same 128 places.
    if (turn + 1 < rounds) {
#pragma unroll
      for (u32 k = 0; k < 4; k++) exchange.put(place(k), x[k].limbs);
      if (WARP >= 32 && bit + (INVERSE ? 2 : 0) <= 5) {
        __syncwarp();
      } else {
        __syncthreads();
      }
    } else {
#pragma unroll
      for (u32 k = 0; k < 4; k++) tile.store<INVERSE>(first | k << bit, x[k]);
    }
  }
}

// A transform that can't fill the GPU is bound by latency. So here a thread does one butterfly of
// each stage, and loads the next one's twiddle meanwhile. The tile is at most a quarter as long.
template <bool INVERSE>
DEVICE void transform_in_pairs(u32 block, Fp* values, const Fp* __restrict__ twiddles,
                               const Pass& pass) {
  __shared__ Planes<TILE / 4> exchange;
  const Tile tile(block, values, pass);
  const auto bit_of = [&](u32 turn) {
    return INVERSE ? pass.log_columns + turn : tile.log_len - 1 - turn;
  };
  const auto first_of = [](u32 bit) {
    return (threadIdx.x >> bit << (bit + 1)) | (threadIdx.x & ((1U << bit) - 1));
  };
  const auto twiddle_of = [&](u32 turn) {
    return twiddles[tile.node(first_of(bit_of(turn)), bit_of(turn))];
  };
  Fp next = twiddle_of(0);
#pragma unroll 1
  for (u32 turn = 0; turn < pass.stages; turn++) {
    const u32 first = first_of(bit_of(turn));
    const u32 second = first | 1U << bit_of(turn);
    const Fp twiddle = next;
    next = twiddle_of(min(turn + 1, pass.stages - 1));
    Fp lo = turn == 0 ? tile.load(first) : Fp{exchange.get(first)};
    Fp hi = turn == 0 ? tile.load(second) : Fp{exchange.get(second)};
    butterfly<INVERSE>(lo, hi, &twiddle, 0, false);
    if (turn + 1 < pass.stages) {
      exchange.put(first, lo.limbs);
      exchange.put(second, hi.limbs);
      __syncthreads();
    } else {
      tile.store<INVERSE>(first, lo);
      tile.store<INVERSE>(second, hi);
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

KERNEL __launch_bounds__(TILE / 8)
    ntt_forward_in_pairs(u32 first_block, Fp* values, const Fp* twiddles, Pass pass) {
  transform_in_pairs<false>(first_block + blockIdx.x, values, twiddles, pass);
}

KERNEL __launch_bounds__(TILE / 8)
    ntt_inverse_in_pairs(u32 first_block, Fp* values, const Fp* twiddles, Pass pass) {
  transform_in_pairs<true>(first_block + blockIdx.x, values, twiddles, pass);
}
