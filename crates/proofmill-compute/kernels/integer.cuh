// Integers of the size of the module's field. B stands for 2^32, the base of their limbs.
#pragma once

#include "limbs.cuh"

constexpr int N = FIELD_LIMBS;
using Integer = Limbs<N>;

// An integer of 2N limbs.
struct Wide {
  Integer low;
  Integer high;
};

// Whether p ≡ B² − B + 1 modulo B², as in BLS12-381's scalar field.
constexpr bool SPARSE_MODULUS =
    Integer{FIELD_MODULUS}.v[0] == 1 && Integer{FIELD_MODULUS}.v[1] == 0xffffffffU;

// B^N − p. As p is odd, adding 1 to its complement carries nowhere.
DEVICE Integer negated_modulus() {
  Integer negated{FIELD_MODULUS};
#pragma unroll
  for (int k = 0; k < N; k++) negated.v[k] = ~negated.v[k];
  negated.v[0] += 1;
  return negated;
}
