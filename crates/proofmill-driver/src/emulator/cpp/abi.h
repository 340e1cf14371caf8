// What the kernels, the scheduler and object.rs agree on. It includes no standard header, because
// kernels written for NVRTC define names such as uint64_t themselves.
#pragma once

#define PROOFMILL_EXPORT extern "C" __attribute__((visibility("default")))

namespace emulator {

struct Parameter {
  unsigned bytes;
  bool is_pointer;
};

struct Kernel {
  void (*run_thread)(const void* const* arguments);
  const Parameter* parameters;
  unsigned parameter_count;
};

struct Launch {
  const Kernel* kernel;
  const void* const* arguments;
  // One stack for each thread that a block can have, null until first needed. The caller owns
  // them, so that all modules share them.
  char** stacks;
  unsigned long long seed;
  unsigned blocks;
  unsigned threads;
  unsigned char poison;
};

struct Index {
  unsigned x, y, z;
};

// Lanes meet only in the same kind of operation.
enum class WarpOperation { kSync, kShuffle, kVote };

struct WarpResult {
  unsigned long long value;  // What the source lane gave.
  unsigned nonzero;          // The lanes that gave a value other than zero.
  unsigned present;          // The lanes that took part.
};

extern Index thread_index, block_index, block_size, grid_size;

void sync_block();
WarpResult meet_warp(WarpOperation operation, unsigned mask, unsigned long long value,
                     unsigned source_lane);
[[noreturn]] void fail(const char* cause);

}  // namespace emulator
