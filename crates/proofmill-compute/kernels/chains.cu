// Batch-affine accumulation: shortens a list of sorted entries, for `accumulate` to finish.
//
// An affine addition takes a division, two products and a square. By Montgomery's trick, many
// divisions share one inversion for three products each, so it costs 5M + 1S against XYZZ's 8M +
// 2S.
//
// The entries are cut into chains. A thread owns some dozens of them, and each pass adds one more
// point to every chain, so all the additions of a block's pass are independent. A chain leaves one
// sum for each bucket that it touches.
//
// Passes run through a thread's chains in alternate directions. So one loop finishes an addition
// and begins the next, and the sum between them never leaves the registers:
//
//   second half:  slope = top·inverse, inverse ·= run, and then the sum's x and y
//   first half:   top = rise·product, product ·= run, and only x and top are stored
//
// The sum's y isn't stored, because the new y can be had from the base, which is fetched again.
#include "async_copy.cuh"
#include "ballast.cuh"
#include "block_inverse.cuh"
#include "chain_layout.cuh"
#include "slope.cuh"

// Half an addition, which is what a chain keeps between two passes. With SETTLED in the flag limb
// of `top` there is nothing to finish, and (x, top) is the sum itself.
struct Record {
  Coordinate x;
  Coordinate top;
#if GROUP_DEGREE == 2
  Fp norm;
#endif
};
// Values are below 2p < R/2, so the bit is free.
constexpr u32 SETTLED = 1U << 31;

DEVICE u32& flag_limb(Coordinate& a) { return reinterpret_cast<Fp&>(a).limbs.v[N - 1]; }

template <class T>
constexpr int QUADS = sizeof(T) / sizeof(uint4);

// A group's records are interleaved in quads of 16 bytes, so that a warp's accesses coalesce.
struct StoredRecord {
  uint4* quads;

  DEVICE void set_x(const Coordinate& x) const { set(0, x); }
  DEVICE void set_top(const Coordinate& top) const { set(QUADS<Coordinate>, top); }
  DEVICE void set_norm(const Fp& norm) const { set(2 * QUADS<Coordinate>, norm); }

  DEVICE void fetch(AsyncCopies& copies, Record* to) const {
#pragma unroll
    for (int k = 0; k < QUADS<Record>; k++) {
      copies.start(reinterpret_cast<uint4*>(to) + k, quads + size_t{WARP} * k);
    }
  }

  template <class T>
  DEVICE void set(int first, const T& value) const {
#pragma unroll
    for (int k = 0; k < QUADS<T>; k++) {
      store_past_l1(quads + size_t{WARP} * (first + k), reinterpret_cast<const uint4*>(&value)[k]);
    }
  }
};

// A thread's operands, which arrive in shared memory half an iteration before they are wanted.
struct Operands {
  Record record;
  Affine base;
  Affine next_base;
  u32 code;
  u32 next_code;
  u32 key;
};

// With an odd number of quads, eight neighbouring lanes reach all the groups of banks.
union Stage {
  Operands operands;
  uint4 quads[QUADS<Operands> | 1];
};
static_assert(sizeof(Stage) == STAGE_BYTES && sizeof(Record) == RECORD_BYTES);
DYNAMIC_SHARED(Stage, stages, CHAIN_THREADS);

// The stages are idle between passes, and lend their memory to the inversion.
struct InStages {
  static DEVICE Fp& node(u32 k) {
    return reinterpret_cast<Fp*>(stages + k % CHAIN_THREADS)[k / CHAIN_THREADS];
  }
};

// Starts to copy each lane's point to its stage. A team of lanes takes each point together, so that
// every request is for whole sectors.
DEVICE void gather(AsyncCopies& copies, Affine* to, const Affine* points, u32 code) {
  constexpr int TEAM = QUADS<Affine> % 4 == 0 ? 4 : 2;
  const u32 member = threadIdx.x % TEAM;
  const u32 place = (code & PLACE) == MISSING ? 0 : (code & PLACE) * (QUADS<Affine> / TEAM);
  uint4* const first = reinterpret_cast<uint4*>(to) - size_t{member} * (QUADS<Stage> - 1);
  __syncwarp();
#pragma unroll
  for (int owner = 0; owner < TEAM; owner++) {
    const u64 theirs = __shfl_sync(ALL_LANES, place, owner, TEAM);
    const uint4* from = reinterpret_cast<const uint4*>(points) + member + theirs * TEAM;
#pragma unroll
    for (int k = 0; k < QUADS<Affine>; k += TEAM) {
      copies.start(first + (owner * QUADS<Stage> + k), from + k);
    }
  }
}

// It is called, so that only doublings pay for it.
OUTLINED Coordinate tangent_run(Coordinate y, bool is_negative) {
  return is_negative ? -(y + y) : y + y;
}

// Finishes the addition that the last pass began, and says whether the sum is finite. `inverse` is
// that of the product of this run and all that follow.
DEVICE bool second_half(Affine& sum, Fp& inverse, Operands& in, bool is_negative) {
  if ((flag_limb(in.record.top) & SETTLED) != 0) {
    sum = {in.record.x, in.record.top};
    flag_limb(sum.y) &= ~SETTLED;
    return !sum.is_infinity();
  }
#if GROUP_DEGREE == 2
  const Fp bottom = in.record.norm;
#else
  Fp bottom = in.base.x - in.record.x;
  if (bottom.is_blank()) bottom = tangent_run(in.base.y, is_negative);
#endif
  const Slope slope = scaled({in.record.top, bottom}, inverse);
  inverse = slope.bottom;
  const Coordinate squared = square(slope.top);
  sum.x = squared - in.record.x - in.base.x;
  sum.y = slope.top * (in.base.x - sum.x);
  Coordinate y = in.base.y;
  if (is_negative) y = opposite(y);
  sum.y = sum.y - y;
  return true;
}

// Begins to add the base that `code` names to a sum, which means nothing unless it is finite.
// Whatever needs no division is settled here, and so never brings a zero into the product.
DEVICE void first_half(StoredRecord record, Fp& product, Affine sum, bool is_finite, Affine base,
                       u32 code) {
  const bool is_present = (code & PLACE) != MISSING && !base.is_infinity();
  if ((code & NEGATIVE) != 0) base.y = opposite(base.y);
  Coordinate run = base.x - sum.x;
  Coordinate rise = base.y - sum.y;
  if (!is_finite || !is_present || run.is_zero()) {
    // This brings 2p back to zero.
    base.y = base.y + Coordinate{};
    if (!is_finite || !is_present || (base.y + sum.y).is_zero()) {
      if (is_finite == is_present) sum = {};
      if (is_present && !is_finite) sum = base;
      flag_limb(sum.y) |= SETTLED;
      record.set_x(sum.x);
      record.set_top(sum.y);
      return;
    }
    // A doubling differs only in its slope, 3x²/2y. The second half knows it by the very same x.
    sum.x = base.x;
    run = base.y + base.y;
    rise = square(base.x);
    rise = rise + rise + rise;
  }
  record.set_x(sum.x);
  const Slope slope = slope_of(rise, run);
  if (GROUP_DEGREE == 2) record.set_norm(slope.bottom);
  const Slope carried = scaled(slope, product);
  record.set_top(carried.top);
  product = carried.bottom;
}

// Runs the passes of launch number `part`, of `parts`. Each thread's inverse waits in `inverses`
// from one launch to the next.
KERNEL __launch_bounds__(CHAIN_THREADS, 1)
    add_chains(u32 part, u32 parts, Affine* sums, Entry* sum_entries, uint4* records, Fp* inverses,
               const Layout* decided, const u32* codes, const Entry* entries,
               const Affine* points) {
  // Never true, but the compiler can't know that.
  if (parts == 0) {
#pragma unroll
    for (int i = 0; i < 2 * GROUP_DEGREE; i++) ballast(*reinterpret_cast<Integer*>(sums));
    return;
  }

  // The shuffles tell the compiler that a warp's loops are uniform.
  const auto uniform = [](u32 value) { return __shfl_sync(ALL_LANES, value, 0); };
  const Layout layout{0, 0, uniform(decided->entries), uniform(decided->length),
                      uniform(decided->groups)};
  const u32 warp = uniform(threadIdx.x / WARP) * gridDim.x + blockIdx.x;
  const u32 warps = gridDim.x * (CHAIN_THREADS / WARP);
  const u32 lane = threadIdx.x % WARP;
  const u32 first = warp * (layout.groups / warps) + min(warp, layout.groups % warps);
  const u32 share = layout.groups / warps + (warp < layout.groups % warps ? 1 : 0);
  const auto is_own = [&](u32 group) { return group - first < share; };
  const auto record = [&](u32 group) {
    return StoredRecord{records + (group * QUADS<Record> * WARP + lane)};
  };
  Operands& in = stages[threadIdx.x].operands;
  AsyncCopies copies;

  u32 pass = layout.length * part / parts;
  const u32 end = layout.length * (part + 1) / parts;
  if (pass == end) return;
  Fp inverse = pass > 0 ? inverses[thread_index()] : Fp{};
#pragma unroll 1
  for (; pass < end; pass++) {
    const bool is_last = pass + 1 == layout.length;
    const int step = pass % 2 == 0 ? 1 : -1;
    const auto codes_of = [&](u32 group) {
      return codes + ((group * layout.length + pass) * WARP + lane);
    };
    // Codes are fetched one group further ahead than the points that they name.
    const auto fetch_for_second_half = [&](u32 group, u32 code) {
      if (is_own(group)) gather(copies, &in.base, points, code);
      if (is_own(group) && pass > 0) record(group).fetch(copies, &in.record);
      if (is_own(group + step)) {
        copies.start(&in.code, codes_of(group + step));
        if (!is_last) copies.start(&in.next_code, codes_of(group + step) + WARP);
      }
      copies.commit();
    };
    const auto fetch_for_first_half = [&](u32 group, u32 next_code) {
      if (is_own(group) && !is_last) gather(copies, &in.next_base, points, next_code);
      if (is_own(group) && (next_code & NEW_BUCKET) != 0) {
        const u32 chain = group * WARP + lane;
        copies.start(&in.key, &layout.entry(entries, chain * layout.length + pass).key);
      }
      copies.commit();
    };

    Fp product = Fp::one();
    u32 group = step > 0 ? first : first + share - 1;
    u32 code = share > 0 ? codes_of(group)[0] : MISSING;
    u32 next_code = share > 0 && !is_last ? codes_of(group)[WARP] : NEW_BUCKET;
    fetch_for_second_half(group, code);
    fetch_for_first_half(group, next_code);
#pragma unroll 1
    for (; is_own(group); group += step) {
      copies.await_older();
      Affine sum;
      bool is_finite;
      if (pass > 0) {
        is_finite = second_half(sum, inverse, in, (code & NEGATIVE) != 0);
      } else {
        sum = {in.base.x, (code & NEGATIVE) != 0 ? -in.base.y : in.base.y};
        is_finite = (code & PLACE) != MISSING && !sum.is_infinity();
      }
      code = in.code;
      const u32 coming_code = is_last ? NEW_BUCKET : in.next_code;
      fetch_for_second_half(group + step, code);

      copies.await_older();
      if ((next_code & NEW_BUCKET) != 0 && is_finite) {
        const u32 place = group * WARP + lane + in.key;
        sums[place] = sum;
        sum_entries[place].index = place;
        is_finite = false;
      }
      const Affine base = in.next_base;
      fetch_for_first_half(group + step, coming_code);
      if (!is_last) first_half(record(group), product, sum, is_finite, base, next_code);
      next_code = coming_code;
    }
    if (is_last) return;
    inverse = block_inverse<CHAIN_THREADS, InStages>(product);
  }
  inverses[thread_index()] = inverse;
}
