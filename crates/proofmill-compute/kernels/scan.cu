// Running sums, products and Horner's rule, and batch inversion.
//
// A thread takes a run of SCAN_RUN elements. `run_totals` turns each run into one element; the host
// applies the whole operation to those, recursively; and a second kernel goes over each run again,
// starting from that result.
#include "fp.cuh"

// The values of the host's `Operator::kind`. 1 is the plain product.
constexpr u32 SUM = 0;
constexpr u32 HORNER = 2;
constexpr u32 NONZERO_PRODUCT = 3;

struct Run {
  u32 number;
  u32 first;
  u32 len;

  DEVICE Run(u32 first_block, u32 count)
      : number(thread_index(first_block)),
        first(number * SCAN_RUN),
        len(first < count ? min(count - first, SCAN_RUN) : 0) {}

  // Horner's rule starts from the top coefficient.
  DEVICE u32 at(u32 kind, u32 k) const { return first + (kind == HORNER ? len - 1 - k : k); }
};

DEVICE Fp identity(u32 kind) { return kind == SUM || kind == HORNER ? Fp{} : Fp::one(); }

DEVICE Fp step(u32 kind, const Fp& so_far, const Fp& value, const Fp& point) {
  if (kind == SUM) return so_far + value;
  if (kind == NONZERO_PRODUCT && value.is_zero()) return so_far;
  const Fp product = so_far * (kind == HORNER ? Fp{point} : value);
  return kind == HORNER ? product + value : product;
}

KERNEL __launch_bounds__(SCAN_RUN_THREADS)
    run_totals(u32 first_block, Fp* totals, const Fp* values, u32 count, u32 kind, Fp point) {
  const Run run(first_block, count);
  if (run.len == 0) return;
  Fp total = identity(kind);
#pragma unroll 1
  for (u32 k = 0; k < run.len; k++) total = step(kind, total, values[run.at(kind, k)], point);
  totals[run.number] = total;
}

// Replaces each element by the result of those before it. Without `carries` there is one run.
KERNEL __launch_bounds__(SCAN_RUN_THREADS)
    run_scan(u32 first_block, Fp* values, const Fp* carries, u32 count, u32 kind, Fp point) {
  const Run run(first_block, count);
  if (run.len == 0) return;
  Fp so_far = carries != nullptr ? carries[run.number] : identity(kind);
#pragma unroll 1
  for (u32 k = 0; k < run.len; k++) {
    const Fp value = values[run.at(kind, k)];
    values[run.at(kind, k)] = so_far;
    so_far = step(kind, so_far, value, point);
  }
}

// Montgomery's trick, given the inverse of each run's product. Without `inverses` it finds that.
KERNEL __launch_bounds__(SCAN_RUN_THREADS)
    run_invert(u32 first_block, Fp* values, const Fp* inverses, u32 count) {
  const Run run(first_block, count);
  if (run.len == 0) return;
  Fp before[SCAN_RUN];
  Fp product = Fp::one();
#pragma unroll 1
  for (u32 k = 0; k < run.len; k++) {
    before[k] = product;
    product = step(NONZERO_PRODUCT, product, values[run.first + k], product);
  }
  Fp rest = inverses != nullptr ? inverses[run.number] : inverse(product);
#pragma unroll 1
  for (u32 k = run.len; k-- > 0;) {
    const Fp value = values[run.first + k];
    if (value.is_zero()) continue;
    values[run.first + k] = rest * before[k];
    rest = rest * value;
  }
}
