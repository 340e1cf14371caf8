// Adds bases into buckets, given entries sorted by bucket.
//
// Threads take equal shares of the entries, wherever buckets begin and end, so the work is even
// for any scalars. A bucket belongs to the thread that holds its first entry. A thread that starts
// in the middle of a bucket leaves its part as a spill, for a merge to add.
#include "entry.cuh"
#include "point.cuh"

// How a scalar of the slice finds its base: position = index + shift, modulo 2^32, must be below
// `count`; the base is then map[position], or position itself without a map.
struct BaseList {
  const Affine* points;
  const u32* map;
  u32 shift;
  u32 count;
  // How many points a row has. NONE lies beyond them, as may an index damaged on its way here.
  u32 stored;

  // Loads the signed base of an entry, unless there is none or it is infinity.
  DEVICE bool fetch(u32 signed_index, Affine& base) const {
    u32 position = (signed_index & ((1U << ROW_SHIFT) - 1)) + shift;
    if (position >= count) return false;
    if (map != nullptr) position = map[position];
    if (position >= stored) return false;
    base = points[u64{(signed_index & ~NEGATIVE) >> ROW_SHIFT} * stored + position];
    if ((signed_index & NEGATIVE) != 0) base.y = -base.y;
    return !base.is_infinity();
  }
};

// Past 256 bits a coordinate, the running sum lives in shared memory. That frees registers for
// more warps, and loads operands straight into the registers where a called product wants them.
constexpr bool SUM_IS_SHARED = sizeof(Coordinate) > 32;

// A slot is an odd number of 16-byte quarters, so eight neighbouring lanes reach all bank groups.
struct Slot {
  Xyzz sum;
  uint4 padding;
};

// Multiplications that are compiled but never run.
//
// ptxas shares moves and carries between the adder's and the multiplier's pipes by counting a
// kernel's instructions. It counts a called product once, however often it runs, and so loads the
// multiplier, which is the bottleneck. These make the count as lopsided as the work is.
DEVICE void ballast(Integer& value) {
#pragma unroll
  for (int i = 0; i < 128 / N; i++) value = montgomery_reduce(value);
}

KERNEL __launch_bounds__(ACCUMULATE_THREADS, ACCUMULATE_BLOCKS)
    accumulate(u32 first_block, Xyzz* buckets, Xyzz* spills, u32* spill_keys,
               const Entry* __restrict__ entries, const u32* entry_count, u32 threads,
               const Affine* points, const u32* map, u32 shift, u32 count, u32 stored) {
  // No launch has zero threads.
  if (SUM_IS_SHARED && threads == 0) return ballast(*reinterpret_cast<Integer*>(spills));

  const BaseList bases{points, map, shift, count, stored};
  const u32 thread = thread_index(first_block);
  const u32 total = *entry_count;
  const u32 share = max((total + threads - 1) / threads, MIN_SHARE);
  u32 next = min(thread * share, total);
  const u32 end = min(next + share, total);

  u32 key = NONE;
  Xyzz* home = nullptr;
  __shared__ Slot slots[SUM_IS_SHARED ? ACCUMULATE_THREADS : 1];
  Xyzz in_registers;
  Xyzz& sum = SUM_IS_SHARED ? slots[threadIdx.x].sum : in_registers;
  sum = {};
  if (next > 0 && next < end && entries[next - 1].key == entries[next].key) {
    key = entries[next].key;
    home = spills + thread;
  }
  spill_keys[thread] = key;

  for (;;) {
    // Each lane passes over what needs no arithmetic, so that the warp's addition is never wasted
    // on a missing base or on the first point of a bucket.
    Affine base;
    bool found = false;
    while (!found && next < end) {
      const Entry entry = entries[next++];
      if (entry.key != key) {
        if (home != nullptr) *home = sum;
        key = entry.key;
        home = buckets + key;
        sum = *home;
      }
      found = bases.fetch(entry.index, base);
      if (found && sum.is_infinity()) {
        sum = Xyzz::from_finite(base);
        found = false;
      }
    }
    if (!__any_sync(ALL_LANES, found)) break;
    if (found) add_finite(sum, base);
  }
  if (home != nullptr) *home = sum;
}
