// The accumulator behind every field product, in the form that suits the target.
#pragma once

#include "common.cuh"
#if TARGET_CARRY_FLAG
#include "columns_flag.cuh"
#define WIDE_PRODUCT DEVICE
#else
#include "columns_portable.cuh"
// Portable products have twice the instructions, so the cache holds only one copy of each.
#define WIDE_PRODUCT OUTLINED
#endif

WIDE_PRODUCT Wide wide_product(Integer a, Integer b) {
  Columns sum;
#pragma unroll
  for (int i = 0; i < N; i++) sum.add_row(i, a, b.v[i]);
  return sum.total();
}

// a/B^N mod p, which is at most p.
DEVICE Integer montgomery_reduce(const Integer& a) {
  Columns sum(a);
#pragma unroll
  for (int i = 0; i < N; i++) sum.clear_limb(i);
  return sum.quotient();
}
