// Integers in shared memory.
#pragma once

#include "columns.cuh"

// A structure of arrays: each plane has 16 bytes of every integer, which avoids bank conflicts.
template <u32 COUNT>
class Planes {
 public:
  DEVICE void put(u32 index, const Integer& value) {
#pragma unroll
    for (int k = 0; k < N; k += 4) {
      const u32* v = value.v + k;
      planes[k / 4][index] = make_uint4(v[0], v[1], v[2], v[3]);
    }
  }

  DEVICE Integer get(u32 index) const {
    Integer value;
#pragma unroll
    for (int k = 0; k < N; k += 4) {
      const uint4 quarter = planes[k / 4][index];
      u32* v = value.v + k;
      v[0] = quarter.x, v[1] = quarter.y, v[2] = quarter.z, v[3] = quarter.w;
    }
    return value;
  }

 private:
  uint4 planes[N / 4][COUNT];
};
