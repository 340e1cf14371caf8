// Slopes as fractions, whose divisions are put off so that many can share one inversion.
#pragma once

#include "point.cuh"

static_assert(LAZY, "the bounds below need 5p < R");

// A factor a, prepared for a few products that each take ROUNDS rounds of reduction instead of N.
//
// The other operand's top ROUNDS limbs multiply a itself. Each lower run of its limbs multiplies a
// copy of a that is already divided by a power of B, so all the runs land on the same limbs. The
// copies cost N − ROUNDS rounds, once. Runs end a round early, so they add less than p/2^30 to a
// result that is below a·b/R + p. Copies exceed p by as little, so the running sum is about
// (a + COPIES·p + p)·B^(i+1) at most.
class SharedFactor {
 public:
  DEVICE explicit SharedFactor(const Fp& a)
      : whole((COPIES + 3 <= FIELD_ROOM ? a : a.canonical()).limbs) {
#pragma unroll
    for (int j = 0; j < COPIES; j++) copies[j] = lowered(j == 0 ? whole : copies[j - 1], width(j));
  }

  DEVICE Fp operator*(const Fp& b) const {
    Columns sum;
#pragma unroll
    for (int i = 0; i < ROUNDS; i++) {
      sum.add_row(LOW + i, whole, b.limbs.v[LOW + i]);
#pragma unroll
      for (int j = 0; j < COPIES; j++) {
        if (i < width(j)) sum.add_row(LOW + i, copies[j], b.limbs.v[start(j) + i]);
      }
      sum.clear_limb(LOW + i);
    }
    return {sum.quotient()};
  }

 private:
  static constexpr int ROUNDS = 4;
  static constexpr int LOW = N - ROUNDS;
  static constexpr int RUN = ROUNDS - 1;
  static constexpr int COPIES = (LOW + RUN - 1) / RUN;
  static_assert(COPIES + 2 <= FIELD_ROOM);

  Integer whole;
  Integer copies[COPIES];

  // Run j of the other operand's limbs, counting down from LOW.
  static DEVICE int start(int j) { return LOW > (j + 1) * RUN ? LOW - (j + 1) * RUN : 0; }
  static DEVICE int width(int j) { return start(j - 1) - start(j); }

  // a/B^limbs modulo p, which is at most p + a/B^limbs.
  static DEVICE Integer lowered(const Integer& a, int limbs) {
    Integer low{};
    Integer high{};
#pragma unroll
    for (int k = 0; k < N; k++) (k < limbs ? low.v[k + N - limbs] : high.v[k - limbs]) = a.v[k];
    Columns sum(low);
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i >= N - limbs) sum.clear_limb(i);
    }
    return sum.quotient() + high;
  }
};

// Its denominator lies in the base field, so that G2 inverts there too.
struct Slope {
  Coordinate top;
  Fp bottom;
};

// 2p − a. It is cheaper than −a, but turns zero into 2p, which only products and subtractions may
// be given.
DEVICE Fp opposite(const Fp& a) { return {Fp::bound() - a.limbs}; }

#if GROUP_DEGREE == 2
DEVICE Fp2 opposite(const Fp2& a) { return {opposite(a.c0), opposite(a.c1)}; }

// c0² + c1² with one reduction, by the rows of `square`. The running sum is below 9p·B^(i+1), or
// 5p·B^(i+1) for canonical components.
DEVICE Fp norm(const Fp2& a) {
  const Fp2 b = FIELD_ROOM >= 9 ? a : a.canonical();
  const Integer parts[2] = {b.c0.limbs, b.c1.limbs};
  Integer factors[2] = {parts[0] + parts[0], parts[1] + parts[1]};
  Columns sum;
#pragma unroll
  for (int i = 0; i < N; i++) {
#pragma unroll
    for (int c = 0; c < 2; c++) {
      factors[c].v[i] = parts[c].v[i];
      if (i + 1 < N) factors[c].v[i + 1] = parts[c].v[i + 1] << 1;
      sum.add_row(i, factors[c], parts[c].v[i], i);
    }
    sum.clear_limb(i);
  }
  return {sum.quotient()};
}

// Both are multiplied by the run's conjugate.
DEVICE Slope slope_of(const Fp2& rise, const Fp2& run) {
  return {rise * Fp2{run.c0, opposite(run.c1)}, norm(run)};
}
#else
DEVICE Slope slope_of(const Fp& rise, const Fp& run) { return {rise, run}; }
#endif

// Multiplies the top and the bottom by one factor.
//
// Its caller's loop has to fit the instruction cache. So past 256 bits its own loop stays rolled,
// and it is called where a point has 96 or 128 bytes. Larger results would go through the stack.
#if (FIELD_LIMBS > 8) != (GROUP_DEGREE == 2) || defined(PROOFMILL_EMULATOR)
#define SCALING OUTLINED
#else
#define SCALING DEVICE
#endif
SCALING Slope scaled(Slope slope, Fp by) {
  const SharedFactor factor(by);
  // The parts rotate, since registers can't be indexed.
  Fp* parts = reinterpret_cast<Fp*>(&slope);
  [[maybe_unused]] constexpr int UNROLL = N > 8 ? 1 : GROUP_DEGREE + 1;
#pragma unroll UNROLL
  for (int i = 0; i <= GROUP_DEGREE; i++) {
    const Fp product = factor * parts[0];
#pragma unroll
    for (int k = 0; k < GROUP_DEGREE; k++) parts[k] = parts[k + 1];
    parts[GROUP_DEGREE] = product;
  }
  return slope;
}
