// Runs a grid: one block at a time, with its threads as fibers, in an order drawn from a seed.
// The state is static, so the caller runs one launch of a shared object at a time.
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "abi.h"
#include "fiber.h"

namespace emulator {

Index thread_index, block_index, block_size, grid_size;

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kLanes = 32;
// CUDA's limit on a thread's local memory.
constexpr size_t kStackBytes = 512 << 10;
// A multiple of every page size in use.
constexpr size_t kStackGuardBytes = 64 << 10;

struct Thread {
  Fiber fiber;
  int stack;  // Negative until the thread starts.
  WarpOperation operation;
  unsigned mask;
  unsigned source_lane;
  unsigned long long value;
  WarpResult result;
};

// Sets of lanes.
struct Warp {
  unsigned live;
  unsigned waiting;
};

struct List {
  void push(unsigned item) { items[size++] = item; }
  unsigned take(unsigned position) {
    const unsigned item = items[position];
    items[position] = items[--size];
    return item;
  }

  unsigned size;
  unsigned items[kMaxThreads];
};

Launch launch;
Fiber scheduler;
Thread threads[kMaxThreads];
Warp warps[kMaxThreads / kLanes];
List ready, at_barrier, spare_stacks;
unsigned live_threads;
bool failed;
char failure[256];

// Gives the scheduler's TLS an address, which tells this object's segment from the others.
thread_local volatile char shared_anchor;

struct Span {
  char* start;
  size_t bytes;
};

Span find_shared_memory() {
  shared_anchor = 0;
  Span shared = {};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* found) {
        char* start = static_cast<char*>(object->dlpi_tls_data);
        for (int i = 0; start && i < object->dlpi_phnum; i++) {
          const auto& segment = object->dlpi_phdr[i];
          if (segment.p_type == PT_TLS && start <= &shared_anchor &&
              &shared_anchor < start + segment.p_memsz) {
            *static_cast<Span*>(found) = {start, segment.p_memsz};
            return 1;
          }
        }
        return 0;
      },
      &shared);
  return shared;
}

// The high half of Knuth's MMIX generator, scaled.
unsigned random_below(unsigned bound) {
  launch.seed = launch.seed * 6364136223846793005 + 1442695040888963407;
  return (launch.seed >> 32) * bound >> 32;
}

unsigned gcd(unsigned a, unsigned b) { return b ? gcd(b, a % b) : a; }

template <class Visit>
void for_each_lane(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

void record_failure(const char* cause) {
  snprintf(failure, sizeof failure, "in block %u, thread %u: %s", block_index.x, thread_index.x,
           cause);
  failed = true;
}

void suspend() { switch_fiber(threads[thread_index.x].fiber, scheduler); }

void release_barrier_if_full() {
  if (at_barrier.size < live_threads) return;
  while (at_barrier.size) ready.push(at_barrier.take(0));
}

// Completes the operation that a thread waits in, if all its partners have arrived.
void release_warp_if_full(unsigned thread) {
  Warp& warp = warps[thread / kLanes];
  const unsigned first = thread / kLanes * kLanes;
  Thread* lanes = threads + first;
  const Thread& leader = threads[thread];
  const unsigned present = leader.mask & warp.live;
  if (present & ~warp.waiting) return;

  bool agreed = true;
  unsigned nonzero = 0;
  for_each_lane(present, [&](unsigned lane) {
    agreed &= lanes[lane].mask == leader.mask && lanes[lane].operation == leader.operation;
    nonzero |= unsigned{lanes[lane].value != 0} << lane;
  });
  if (!agreed) return;

  const unsigned long long undefined = launch.poison * 0x0101010101010101ull;
  for_each_lane(present, [&](unsigned lane) {
    const unsigned source = lanes[lane].source_lane;
    const bool gave = source < kLanes && (present >> source & 1);
    lanes[lane].result = {gave ? lanes[source].value : undefined, nonzero, present};
    ready.push(first + lane);
  });
  warp.waiting &= ~present;
}

void run_thread() {
  launch.kernel->run_thread(launch.arguments);

  const unsigned self = thread_index.x;
  Warp& warp = warps[self / kLanes];
  live_threads--;
  warp.live &= ~(1u << self % kLanes);
  release_barrier_if_full();
  for_each_lane(warp.waiting, [&](unsigned lane) {
    if (warp.waiting >> lane & 1) release_warp_if_full(self / kLanes * kLanes + lane);
  });
  spare_stacks.push(threads[self].stack);
  suspend();
}

// Takes the stack freed last, so that threads that never wait all run on one, hot in the cache.
bool start_thread(Thread& thread) {
  thread.stack = spare_stacks.take(spare_stacks.size - 1);
  char*& stack = launch.stacks[thread.stack];
  if (!stack) {
    void* mapping = mmap(nullptr, kStackGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, kStackGuardBytes, PROT_NONE)) return false;
    stack = static_cast<char*>(mapping) + kStackGuardBytes;
  }
  // Staggered tops keep the stacks from competing for the same cache sets.
  prepare_fiber(thread.fiber, stack, kStackBytes - thread.stack % 64 * size_t{320}, run_thread);
  return true;
}

void run_block() {
  live_threads = launch.threads;
  ready.size = at_barrier.size = 0;
  memset(warps, 0, sizeof warps);
  for (unsigned i = 0; i < launch.threads; i++) {
    threads[i].stack = -1;
    warps[i / kLanes].live |= 1u << i % kLanes;
    ready.push(i);
  }
  while (ready.size && !failed) {
    thread_index.x = ready.take(random_below(ready.size));
    Thread& thread = threads[thread_index.x];
    if (thread.stack < 0 && !start_thread(thread)) {
      return record_failure("the host has no memory for its stack");
    }
    switch_fiber(scheduler, thread.fiber);
  }
  if (live_threads && !failed) {
    snprintf(failure, sizeof failure,
             "in block %u: deadlock, with %u threads at __syncthreads and %u in warp operations",
             block_index.x, at_barrier.size, live_threads - at_barrier.size);
    failed = true;
  }
}

}  // namespace

void sync_block() {
  at_barrier.push(thread_index.x);
  release_barrier_if_full();
  suspend();
}

WarpResult meet_warp(WarpOperation operation, unsigned mask, unsigned long long value,
                     unsigned source_lane) {
  const unsigned self = thread_index.x, bit = 1u << self % kLanes;
  if (!(mask & bit)) fail("the mask of a warp operation leaves out the calling lane");
  Thread& thread = threads[self];
  thread.operation = operation;
  thread.mask = mask;
  thread.value = value;
  thread.source_lane = source_lane;
  warps[self / kLanes].waiting |= bit;
  release_warp_if_full(self);
  suspend();
  return thread.result;
}

void fail(const char* cause) {
  record_failure(cause);
  suspend();
  __builtin_unreachable();
}

// Returns null, or what went wrong.
PROOFMILL_EXPORT const char* proofmill_launch(const Launch* request) {
  launch = *request;
  failed = false;
  block_size = {launch.threads, 1, 1};
  grid_size = {launch.blocks, 1, 1};
  spare_stacks.size = 0;
  for (unsigned i = launch.threads; i--;) spare_stacks.push(i);
  const Span shared = find_shared_memory();

  // A stride coprime to the number of blocks visits each once.
  unsigned stride = 1 + random_below(launch.blocks);
  while (gcd(stride, launch.blocks) != 1) stride++;
  block_index.x = random_below(launch.blocks);
  for (unsigned i = 0; i < launch.blocks && !failed; i++) {
    memset(shared.start, launch.poison, shared.bytes);
    run_block();
    block_index.x = (block_index.x + stride) % launch.blocks;
  }
  return failed ? failure : nullptr;
}

}  // namespace emulator
