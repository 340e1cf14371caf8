// Switches between stacks.
#pragma once

#include <stddef.h>

#if defined(__x86_64__) && !defined(PROOFMILL_UCONTEXT)

// Saves the registers that a callee must keep, and nothing else. swapcontext also makes a system
// call for the signal mask, which would dominate a short thread.
asm(R"(
  .pushsection .text
  .type proofmill_switch, @function
proofmill_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace emulator {

struct Fiber {
  void** stack_pointer;
};

extern "C" __attribute__((visibility("hidden"))) void proofmill_switch(Fiber* from, Fiber* to);

inline void switch_fiber(Fiber& from, Fiber& to) { proofmill_switch(&from, &to); }

// Lays out a frame as proofmill_switch leaves one: six registers, then `entry` to return into.
// The null above it ends backtraces, and aligns the stack as a call would.
inline void prepare_fiber(Fiber& fiber, char* stack, size_t bytes, void (*entry)()) {
  void** top = reinterpret_cast<void**>(stack + bytes);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(entry);
  fiber.stack_pointer = top - 8;
}

}  // namespace emulator

#else

#include <ucontext.h>

namespace emulator {

using Fiber = ucontext_t;

inline void switch_fiber(Fiber& from, Fiber& to) { swapcontext(&from, &to); }

inline void prepare_fiber(Fiber& fiber, char* stack, size_t bytes, void (*entry)()) {
  getcontext(&fiber);
  fiber.uc_stack.ss_sp = stack;
  fiber.uc_stack.ss_size = bytes;
  fiber.uc_link = nullptr;
  makecontext(&fiber, entry, 0);
}

}  // namespace emulator

#endif
