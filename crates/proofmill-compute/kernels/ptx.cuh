// The instructions that read or write the carry flag. `volatile` keeps each chain in order.
//
// The emulator replaces only these with portable code, so it runs the same chains as the GPU. No
// chain crosses a barrier, so one flag serves all of the emulator's fibers.
#pragma once

#include "common.cuh"

namespace ptx {

#ifndef PROOFMILL_EMULATOR

#define CARRY_OPERATION(name, instruction)                                 \
  DEVICE u32 name(u32 a, u32 b) {                                          \
    u32 out;                                                               \
    asm volatile(instruction " %0, %1, %2;" : "=r"(out) : "r"(a), "r"(b)); \
    return out;                                                            \
  }
CARRY_OPERATION(add_cc, "add.cc.u32")
CARRY_OPERATION(addc_cc, "addc.cc.u32")
CARRY_OPERATION(addc, "addc.u32")
CARRY_OPERATION(sub_cc, "sub.cc.u32")
CARRY_OPERATION(subc_cc, "subc.cc.u32")
CARRY_OPERATION(subc, "subc.u32")
#undef CARRY_OPERATION

#define MULTIPLY_ADD(name, instruction)                                                \
  DEVICE u32 name(u32 a, u32 b, u32 c) {                                               \
    u32 out;                                                                           \
    asm volatile(instruction " %0, %1, %2, %3;" : "=r"(out) : "r"(a), "r"(b), "r"(c)); \
    return out;                                                                        \
  }
MULTIPLY_ADD(mad_lo_cc, "mad.lo.cc.u32")
MULTIPLY_ADD(madc_lo_cc, "madc.lo.cc.u32")
MULTIPLY_ADD(madc_hi_cc, "madc.hi.cc.u32")
#undef MULTIPLY_ADD

#else

static bool carry;

DEVICE u32 set_carry(u64 wide) {
  carry = (wide >> 32) != 0;
  return static_cast<u32>(wide);
}
DEVICE u32 carry_in() { return carry ? 1 : 0; }

DEVICE u32 add_cc(u32 a, u32 b) { return set_carry(u64{a} + b); }
DEVICE u32 addc_cc(u32 a, u32 b) { return set_carry(u64{a} + b + carry_in()); }
DEVICE u32 addc(u32 a, u32 b) { return a + b + carry_in(); }
DEVICE u32 sub_cc(u32 a, u32 b) { return set_carry(u64{a} - b); }
DEVICE u32 subc_cc(u32 a, u32 b) { return set_carry(u64{a} - b - carry_in()); }
DEVICE u32 subc(u32 a, u32 b) { return a - b - carry_in(); }
DEVICE u32 mad_lo_cc(u32 a, u32 b, u32 c) { return add_cc(a * b, c); }
DEVICE u32 madc_lo_cc(u32 a, u32 b, u32 c) { return addc_cc(a * b, c); }
DEVICE u32 madc_hi_cc(u32 a, u32 b, u32 c) {
  return addc_cc(static_cast<u32>((u64{a} * b) >> 32), c);
}

#endif

}  // namespace ptx
