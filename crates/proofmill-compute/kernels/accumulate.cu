// Pippenger's accumulation step: adds bases into buckets, given entries sorted by bucket.
//
// Threads take equal shares of the entries, wherever buckets begin and end, so the work is even for
// any scalars. A bucket belongs to the thread that holds its first entry. A thread that starts in
// the middle of a bucket writes that part as a partial sum, which a merge adds later.
#include "ballast.cuh"
#include "entry.cuh"
#include "point.cuh"

struct BaseList {
  const Affine* points;
  const u32* map;
  Bounds bounds;

  // Loads the signed base of an entry, unless there is none or it is infinity.
  DEVICE bool fetch(Entry entry, Affine& base) const {
    const u32 position = bounds.position(map, entry.scalar());
    if (position >= bounds.stored) return false;
    base = points[u64{entry.row()} * bounds.stored + position];
    if ((entry.index & NEGATIVE) != 0) base.y = -base.y;
    return !base.is_infinity();
  }
};

// Past 256 bits a coordinate, the running sum lives in shared memory. That frees registers for
// more warps, and loads operands straight into the registers where a called product wants them.
constexpr bool SUM_IS_SHARED = sizeof(Coordinate) > 32;

// The padding makes its size an odd multiple of 16 bytes, which avoids bank conflicts among eight
// neighbouring lanes.
struct PaddedSum {
  Xyzz sum;
  uint4 padding;
};

// With a count of NONE it does nothing, and leaves the partial sums to another launch.
KERNEL __launch_bounds__(ACCUMULATE_THREADS, ACCUMULATE_BLOCKS)
    accumulate(u32 first_block, Xyzz* buckets, Xyzz* partial_sums, u32* partial_keys,
               const Entry* __restrict__ entries, const u32* entry_count, u32 threads,
               const Affine* points, const u32* map, Bounds bounds) {
  // Never true, since no launch has zero threads, but the compiler can't know that.
  if ((SUM_IS_SHARED || !TARGET_CARRY_FLAG) && threads == 0) {
    return ballast(*reinterpret_cast<Integer*>(partial_sums));
  }

  const BaseList bases{points, map, bounds};
  const u32 thread = thread_index(first_block);
  const u32 total = *entry_count;
  if (total == NONE) return;
  const u32 share = max((total + threads - 1) / threads, MIN_SHARE);
  u32 next = min(thread * share, total);
  const u32 end = min(next + share, total);

  u32 key = NONE;
  Xyzz* target = nullptr;
  __shared__ PaddedSum shared_sums[SUM_IS_SHARED ? ACCUMULATE_THREADS : 1];
  Xyzz in_registers;
  Xyzz& sum = SUM_IS_SHARED ? shared_sums[threadIdx.x].sum : in_registers;
  sum = {};
  if (next > 0 && next < end && entries[next - 1].key == entries[next].key) {
    key = entries[next].key;
    target = partial_sums + thread;
  }
  partial_keys[thread] = key;

  for (;;) {
    // Each lane first skips the entries that need no addition: missing bases, and the first point
    // of a bucket. So the warp runs the addition with as many lanes busy as possible.
    Affine base;
    bool found = false;
    while (!found && next < end) {
      const Entry entry = entries[next++];
      if (entry.key != key) {
        if (target != nullptr) *target = sum;
        key = entry.key;
        target = buckets + key;
        sum = *target;
      }
      found = bases.fetch(entry, base);
      if (found && sum.is_infinity()) {
        sum = Xyzz::from_finite(base);
        found = false;
      }
    }
    if (!__any_sync(ALL_LANES, found)) break;
    if (found) add_finite(sum, base);
  }
  if (target != nullptr) *target = sum;
}
