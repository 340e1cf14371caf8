// Merkle subtrees whose nodes are SHA-256 of their children, with the top two bits of the last byte
// cleared. A block hashes one subtree, and passes each row to the next in shared memory.
#include "common.cuh"

// Eight words in the order that SHA-256 reads them, which is big-endian.
struct alignas(16) Node {
  u32 words[8];
};

DEVICE u32 rotate(u32 x, u32 bits) { return __funnelshift_r(x, x, bits); }

DEVICE Node byte_swapped(Node node) {
#pragma unroll
  for (u32& word : node.words)
    word = (rotate(word, 8) & 0xff00ff00U) | (rotate(word, 24) & 0x00ff00ffU);
  return node;
}

// FIPS 180-4, section 6.2.2. Fully unrolled, the schedule of a constant block folds away.
DEVICE Node compress(const Node& start, const Node& low, const Node& high) {
  constexpr u32 ROUND_CONSTANTS[64] = {
      0x428a2f98U, 0x71374491U, 0xb5c0fbcfU, 0xe9b5dba5U, 0x3956c25bU, 0x59f111f1U, 0x923f82a4U,
      0xab1c5ed5U, 0xd807aa98U, 0x12835b01U, 0x243185beU, 0x550c7dc3U, 0x72be5d74U, 0x80deb1feU,
      0x9bdc06a7U, 0xc19bf174U, 0xe49b69c1U, 0xefbe4786U, 0x0fc19dc6U, 0x240ca1ccU, 0x2de92c6fU,
      0x4a7484aaU, 0x5cb0a9dcU, 0x76f988daU, 0x983e5152U, 0xa831c66dU, 0xb00327c8U, 0xbf597fc7U,
      0xc6e00bf3U, 0xd5a79147U, 0x06ca6351U, 0x14292967U, 0x27b70a85U, 0x2e1b2138U, 0x4d2c6dfcU,
      0x53380d13U, 0x650a7354U, 0x766a0abbU, 0x81c2c92eU, 0x92722c85U, 0xa2bfe8a1U, 0xa81a664bU,
      0xc24b8b70U, 0xc76c51a3U, 0xd192e819U, 0xd6990624U, 0xf40e3585U, 0x106aa070U, 0x19a4c116U,
      0x1e376c08U, 0x2748774cU, 0x34b0bcb5U, 0x391c0cb3U, 0x4ed8aa4aU, 0x5b9cca4fU, 0x682e6ff3U,
      0x748f82eeU, 0x78a5636fU, 0x84c87814U, 0x8cc70208U, 0x90befffaU, 0xa4506cebU, 0xbef9a3f7U,
      0xc67178f2U};
  u32 w[16];
  Node s = start;
#pragma unroll
  for (u32 t = 0; t < 64; t++) {
    u32& word = w[t % 16];
    if (t < 16) {
      word = (t < 8 ? low : high).words[t % 8];
    } else {
      const u32 x = w[(t + 1) % 16];
      const u32 y = w[(t + 14) % 16];
      word += (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + w[(t + 9) % 16] +
              (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
    }
    const auto [a, b, c, d, e, f, g, h] = s.words;
    const u32 first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                      ROUND_CONSTANTS[t] + word;
    const u32 second =
        (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    s = {{first + second, a, b, c, d + first, e, f, g}};
  }
#pragma unroll
  for (u32 k = 0; k < 8; k++) s.words[k] += start.words[k];
  return s;
}

DEVICE Node parent(const Node& left, const Node& right) {
  const Node initial = {{0x6a09e667U, 0xbb67ae85U, 0x3c6ef372U, 0xa54ff53aU, 0x510e527fU,
                         0x9b05688cU, 0x1f83d9abU, 0x5be0cd19U}};
  // The second block is the padding of a message of 512 bits.
  Node node =
      compress(compress(initial, left, right), {{0x80000000U}}, {{0, 0, 0, 0, 0, 0, 0, 512}});
  node.words[7] &= 0xffffff3fU;
  return node;
}

constexpr u32 THREADS = 1U << (SUBTREE_HEIGHT - 1);

// Hashes one subtree. `visit(height, index, node)` is given each node, from the leaves up, with its
// bytes in memory's order.
template <typename Visit>
DEVICE void hash_subtree(const Node* leaves, u32 subtree, Visit visit) {
  __shared__ Node below[THREADS];
  const u32 pair = 2 * threadIdx.x;
  Node left = leaves[(subtree << SUBTREE_HEIGHT) + pair];
  Node right = leaves[(subtree << SUBTREE_HEIGHT) + pair + 1];
  visit(0, pair, left);
  visit(0, pair + 1, right);
  left = byte_swapped(left);
  right = byte_swapped(right);
#pragma unroll 1
  for (u32 height = 1; height <= SUBTREE_HEIGHT; height++) {
    const u32 width = 1U << (SUBTREE_HEIGHT - height);
    if (threadIdx.x < width) {
      const Node node = parent(left, right);
      below[threadIdx.x] = node;
      visit(height, threadIdx.x, byte_swapped(node));
    }
    __syncthreads();
    if (pair + 1 < width) left = below[pair], right = below[pair + 1];
    __syncthreads();
  }
}

// How many nodes of a subtree are below this height.
DEVICE u32 nodes_below(u32 height) {
  return (2U << SUBTREE_HEIGHT) - (2U << (SUBTREE_HEIGHT - height));
}

// `rows` gets the rows from height `lowest` up, one after another, each across all `count`
// subtrees.
KERNEL __launch_bounds__(THREADS)
    subtrees(u32 first_block, Node* rows, const Node* leaves, u32 count, u32 lowest) {
  const u32 subtree = first_block + blockIdx.x;
  hash_subtree(leaves, subtree, [&](u32 height, u32 index, const Node& node) {
    if (height < lowest) return;
    const u32 row_start = count * (nodes_below(height) - nodes_below(lowest));
    rows[row_start + (subtree << (SUBTREE_HEIGHT - height)) + index] = node;
  });
}

// Hashes the subtrees again, and gives each one's checksum over its leaves and its rows from height
// `lowest` up, as `checksum.rs` defines it. Blocks take the subtrees in reverse order, so that a
// faulty multiprocessor is unlikely to get the same subtree in both kernels.
KERNEL __launch_bounds__(THREADS)
    checksums(u32 first_block, u64* out, const Node* leaves, u32 count, u32 lowest) {
  __shared__ u64 sums[THREADS];
  const u32 subtree = count - 1 - (first_block + blockIdx.x);
  u64 sum = 0;
  hash_subtree(leaves, subtree, [&](u32 height, u32 index, const Node& node) {
    if (height != 0 && height < lowest) return;
#pragma unroll
    for (u32 k = 0; k < 8; k++) {
      const u32 spread = (8 * (nodes_below(height) + index) + k + 1) * 0x9e3779b9U;
      sum += static_cast<u64>(((spread ^ spread >> 16) * 0x85ebca6bU) | 1) * node.words[k];
    }
  });
  for (u32 half = THREADS / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < half) sum += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) out[subtree] = sum;
}
