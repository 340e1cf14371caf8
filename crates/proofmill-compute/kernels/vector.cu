// Operations on vectors of scalars, which are always canonical and in Montgomery form.
#include "entry.cuh"
#include "fp.cuh"

static_assert(!LAZY, "vectors hold canonical values");

// out = a·b ± c. Without `b` the factor is `constant`; without `c` the other term is `addend`;
// without `a` there is no product. `out` may be any of the inputs. `a` may hold any integers,
// reduced or not.
KERNEL __launch_bounds__(VECTOR_THREADS)
    multiply_add(u32 first_block, Fp* out, const Fp* a, const Fp* b, Fp constant, const Fp* c,
                 Fp addend, u32 subtracts, u32 count) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  const Fp product = a != nullptr ? (b != nullptr ? Fp{b[i]} : constant) * a[i] : Fp{};
  const Fp other = c != nullptr ? Fp{c[i]} : addend;
  out[i] = subtracts != 0 ? product - other : product + other;
}

// out[stride·i] += factor·terms[i].
KERNEL __launch_bounds__(VECTOR_THREADS)
    add_spread(u32 first_block, Fp* out, const Fp* terms, Fp factor, u32 stride, u32 count) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  Fp& sum = out[size_t{stride} * i];
  sum = sum + factor * terms[i];
}

// out[i] is one if bit `skip` + i of the set is, and otherwise zero.
KERNEL __launch_bounds__(VECTOR_THREADS)
    expand_bits(u32 first_block, Fp* out, const u64* words, u32 skip, u32 count) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  const u32 bit = skip + i;
  out[i] = (words[bit / 64] >> (bit % 64) & 1) != 0 ? Fp::one() : Fp{};
}

// out[i] is integer `skip` + i of a packed vector, whose layout `proofmill-cpu` describes. The
// limbs begin with those of the first group. `radix` is the element R, which puts an integer in
// Montgomery form.
KERNEL __launch_bounds__(VECTOR_THREADS)
    expand_packed(u32 first_block, Fp* out, const u64* groups, const u64* limbs, Fp radix, u32 skip,
                  u32 count) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  const u32 place = (skip + i) % 64;
  const u64* group = groups + size_t{3} * ((skip + i) / 64);
  const u64 flags = group[0];
  const u64 stored = group[1];
  const bool flag = (flags >> place & 1) != 0;
  if ((stored >> place & 1) == 0) {
    out[i] = flag ? Fp::one() : Fp{};
    return;
  }
  const u64 before = stored & ((u64{1} << place) - 1);
  const int offset = __popcll(before) + 3 * __popcll(before & flags);
  const u64* own = limbs + (group[2] - groups[2]) + offset;
  Fp integer{};
#pragma unroll
  for (int half = 0; half < N && half < 8; half++) {
    const u64 limb = half < 2 || flag ? own[half / 2] : 0;
    integer.limbs.v[half] = static_cast<u32>(limb >> (half % 2 * 32));
  }
  out[i] = radix * integer;
}

// out[i] = leads[t]·Π factors[j] over the set bits j of i below its top bit t, and out[0] = first.
// Both powers and twiddle factors have this form. The inputs may be secret, so none is a parameter.
KERNEL __launch_bounds__(VECTOR_THREADS)
    bit_products(u32 first_block, Fp* out, const Fp* first, const Fp* leads, const Fp* factors,
                 u32 count) {
  const u32 i = thread_index(first_block);
  if (i >= count) return;
  Fp value = *first;
  if (i > 0) {
    const u32 top = 31 - __clz(static_cast<int>(i));
    value = leads[top];
#pragma unroll 1
    for (u32 rest = i ^ (1U << top); rest != 0; rest &= rest - 1) {
      value = value * factors[__ffs(static_cast<int>(rest)) - 1];
    }
  }
  out[i] = value;
}

// Permutes each of `batch` vectors, which lie one after another.
KERNEL __launch_bounds__(VECTOR_THREADS)
    bit_reverse(u32 first_block, Fp* values, u32 log_n, u32 batch) {
  const u32 i = thread_index(first_block);
  const u32 j = i >> log_n << log_n | reverse_bits(i, log_n);
  if (i >> log_n >= batch || i >= j) return;
  const Fp held = values[i];
  values[i] = values[j];
  values[j] = held;
}

// Splits a page into 2^log_groups groups by the low bits of each index, and stores the groups in
// bit-reversed order. To bit-reverse a vector of that many pages, do this to each page, transpose
// groups and pages, and bit-reverse each page.
KERNEL __launch_bounds__(VECTOR_THREADS)
    deinterleave(u32 first_block, Fp* out, const Fp* page, u32 log_n, u32 log_groups) {
  const u32 i = thread_index(first_block);
  if (i >> log_n != 0) return;
  const u32 group = reverse_bits(i & ((1U << log_groups) - 1), log_groups);
  out[group << (log_n - log_groups) | i >> log_groups] = page[i];
}

// Writes each scalar as Σ d_w·2^(cw) with |d_w| ≤ 2^(c−1), and row w of `out` as the keys of d_w.
//
// A scalar above p/2 is replaced by its negative. That saves a bit, so the top window never
// carries, and it makes small negative scalars as cheap as small positive ones. The scalars are
// those of `batch` vectors, one after another.
KERNEL __launch_bounds__(VECTOR_THREADS) digits(u32* out, const Fp* scalars, u32 count, u32 windows,
                                                u32 window_bits, u32 sets, u32 batch) {
  const u32 i = thread_index();
  if (i >= count) return;
  Integer rest = scalars[i].integer();
  const Integer opposite = Fp::modulus() - rest;
  Integer excess = opposite;
  const bool negated = excess.subtract(rest);
  if (negated) rest = opposite;

  const u32 half = 1U << (window_bits - 1);
  const u32 vector = i / (count / batch);
  u32 carry = 0;
  u32 set = 0;
  for (u32 window = 0; window < windows; window++) {
    const u32 value = (rest.v[0] & (2 * half - 1)) + carry;
    rest = rest.shifted_right(window_bits);
    carry = value > half ? 1 : 0;
    const u32 magnitude = carry != 0 ? 2 * half - value : value;
    const u32 sign = (carry != 0) != negated ? NEGATIVE : 0;
    const u32 key = (set * batch + vector) * half + magnitude - 1;
    out[window * count + i] = magnitude == 0 ? NONE : key | sign;
    set = set + 1 == sets ? 0 : set + 1;
  }
}
