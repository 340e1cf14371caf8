// The product of a matrix in compressed rows and a vector.
//
// Row i goes to position i, or with `reversed_bits` set, to i with that many bits reversed.
#include "fp.cuh"

struct Terms {
  const u32* columns;
  const Fp* values;
  const Fp* vector;

  DEVICE Fp sum(u32 first, u32 end, u32 stride) const {
    Fp total{};
#pragma unroll 1
    for (u64 k = first; k < end; k += stride) total = total + values[k] * vector[columns[k]];
    return total;
  }
};

DEVICE u32 position(u32 row, u32 reversed_bits) {
  return reversed_bits == 0 ? row : reverse_bits(row, reversed_bits);
}

// A thread for each row of at most LONG_ROW terms.
KERNEL __launch_bounds__(SPARSE_THREADS)
    short_rows(u32 first_block, Fp* out, const u32* row_starts, const u32* columns,
               const Fp* values, const Fp* vector, u32 reversed_bits, u32 rows) {
  const u32 row = thread_index(first_block);
  if (row >= rows) return;
  const u32 first = row_starts[row];
  const u32 end = row_starts[row + 1];
  if (end - first > LONG_ROW) return;
  out[position(row, reversed_bits)] = Terms{columns, values, vector}.sum(first, end, 1);
}

// A block for each of the other rows, which `listed` names.
KERNEL __launch_bounds__(SPARSE_THREADS)
    long_rows(u32 first_block, Fp* out, const u32* row_starts, const u32* columns, const Fp* values,
              const Fp* vector, u32 reversed_bits, const u32* listed) {
  __shared__ Fp sums[SPARSE_THREADS];
  const u32 row = listed[first_block + blockIdx.x];
  sums[threadIdx.x] = Terms{columns, values, vector}.sum(row_starts[row] + threadIdx.x,
                                                         row_starts[row + 1], SPARSE_THREADS);
  for (u32 half = SPARSE_THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) out[position(row, reversed_bits)] = sums[0];
}
