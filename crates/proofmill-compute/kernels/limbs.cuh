// Unsigned integers of 32-bit limbs, least significant first.
#pragma once

#include "common.cuh"
#if TARGET_CARRY_FLAG
#include "ptx.cuh"
#endif

template <int COUNT>
struct __align__(16) Limbs {
  u32 v[COUNT];

#if TARGET_CARRY_FLAG
  // Adds modulo 2^(32·COUNT).
  DEVICE Limbs operator+(const Limbs& b) const {
    Limbs sum;
    sum.v[0] = ptx::add_cc(v[0], b.v[0]);
#pragma unroll
    for (int i = 1; i < COUNT; i++) sum.v[i] = ptx::addc_cc(v[i], b.v[i]);
    return sum;
  }

  // Subtracts modulo 2^(32·COUNT).
  DEVICE Limbs operator-(const Limbs& b) const {
    Limbs difference;
    difference.v[0] = ptx::sub_cc(v[0], b.v[0]);
#pragma unroll
    for (int i = 1; i < COUNT; i++) difference.v[i] = ptx::subc_cc(v[i], b.v[i]);
    return difference;
  }

  // Subtracts in place, and says whether the result wrapped.
  DEVICE bool subtract(const Limbs& b) {
    *this = *this - b;
    return ptx::subc(0, 0) != 0;
  }
#else
  // The same three, with each carry in the upper half of a 64-bit sum.
  DEVICE Limbs operator+(const Limbs& b) const {
    Limbs sum;
    u64 wide = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      wide = u64{v[i]} + b.v[i] + (wide >> 32);
      sum.v[i] = static_cast<u32>(wide);
    }
    return sum;
  }

  DEVICE Limbs operator-(const Limbs& b) const {
    Limbs difference = *this;
    difference.subtract(b);
    return difference;
  }

  // a − b is a + ~b + 1, which carries out unless it wraps.
  DEVICE bool subtract(const Limbs& b) {
    u64 wide = u64{1} << 32;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      wide = u64{v[i]} + ~b.v[i] + (wide >> 32);
      v[i] = static_cast<u32>(wide);
    }
    return wide >> 32 == 0;
  }
#endif

  DEVICE bool operator==(const Limbs& b) const {
    u32 differing = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) differing |= v[i] ^ b.v[i];
    return differing == 0;
  }

  DEVICE bool is_zero() const { return *this == Limbs{}; }

  // Subtracts `bound` if the result isn't negative.
  DEVICE Limbs reduced_once(const Limbs& bound) const {
    Limbs less = *this;
    const bool wrapped = less.subtract(bound);
#pragma unroll
    for (int i = 0; i < COUNT; i++) less.v[i] = wrapped ? v[i] : less.v[i];
    return less;
  }

  // Shifts right by fewer than 32 bits, taking the new top bits from `above`.
  DEVICE Limbs shifted_right(u32 bits, u32 above = 0) const {
    Limbs out;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      out.v[i] = __funnelshift_r(v[i], i + 1 < COUNT ? v[i + 1] : above, bits);
    }
    return out;
  }
};
