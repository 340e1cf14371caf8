// The product of some rows of a CSR matrix and a window of a vector. Every index is checked, so one
// that was corrupted in transfer gives a wrong sum, but no access out of bounds.
#include "fp.cuh"

struct Product {
  // The window's first element and its length. Terms in other columns are skipped.
  u32 first_column;
  u32 window;
  // Row i goes to position first_row + i, with `reversed_bits` bits reversed unless that is zero.
  u32 first_row;
  u32 reversed_bits;
  // Whether it is added to what an earlier window, or an earlier part of the row, left there.
  u32 adds;
  u32 rows;
  u32 terms;
  // The grid takes this many vectors. Each has a whole window, and `out_len` positions.
  u32 batch;
  u32 out_len;
  // How many values there are: one for each term, or a dictionary's.
  u32 values;

  // Moves to a block's vector, and returns the block's number among that vector's.
  DEVICE u32 select(u32 block, Fp*& out, const Fp*& vector) const {
    out += size_t{block % batch} * out_len;
    vector += size_t{block % batch} * window;
    return block / batch;
  }

  DEVICE void store(Fp* out, u32 row, const Fp& sum) const {
    const u32 natural = first_row + row;
    Fp& to = out[reversed_bits == 0 ? natural : reverse_bits(natural, reversed_bits)];
    to = adds != 0 ? to + sum : sum;
  }
};

struct Terms {
  const u32* columns;
  // Each term's index among the values. Without these, it is the term's own.
  const u32* codes;
  // Without these, all are one.
  const Fp* values;
  const Fp* vector;

  DEVICE Fp sum(const Product& product, u32 first, u32 end, u32 stride) const {
    Fp total{};
#pragma unroll 1
    for (u64 k = first; k < min(end, product.terms); k += stride) {
      const u32 column = columns[k] - product.first_column;
      if (column >= product.window) continue;
      const u64 index = codes != nullptr ? min(codes[k], product.values - 1) : k;
      total = total + (values != nullptr ? values[index] * vector[column] : vector[column]);
    }
    return total;
  }
};

// A thread for each row of at most LONG_ROW terms.
KERNEL __launch_bounds__(SPARSE_THREADS)
    short_rows(u32 first_block, Fp* out, const u32* row_starts, const u32* columns,
               const u32* codes, const Fp* values, const Fp* vector, Product product) {
  const u32 block = product.select(first_block + blockIdx.x, out, vector);
  const u32 row = block * SPARSE_THREADS + threadIdx.x;
  if (row >= product.rows) return;
  const u32 first = row_starts[row];
  const u32 end = row_starts[row + 1];
  if (end - first > LONG_ROW) return;
  product.store(out, row, Terms{columns, codes, values, vector}.sum(product, first, end, 1));
}

// A block for each of the other rows, which `listed` names.
KERNEL __launch_bounds__(SPARSE_THREADS)
    long_rows(u32 first_block, Fp* out, const u32* row_starts, const u32* columns, const u32* codes,
              const Fp* values, const Fp* vector, Product product, const u32* listed) {
  __shared__ Fp sums[SPARSE_THREADS];
  const u32 row = listed[product.select(first_block + blockIdx.x, out, vector)];
  const bool is_row = row < product.rows;
  const Terms terms{columns, codes, values, vector};
  sums[threadIdx.x] = is_row ? terms.sum(product, row_starts[row] + threadIdx.x,
                                         row_starts[row + 1], SPARSE_THREADS)
                             : Fp{};
  for (u32 half = SPARSE_THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + half];
  }
  if (is_row && threadIdx.x == 0) product.store(out, row, sums[0]);
}
