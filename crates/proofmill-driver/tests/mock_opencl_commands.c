// Adds commands to mock_opencl.c, and does no more for them than the specification demands. The
// kind of command that MOCK_FAILS names, `copy` or `fill`, fails as it runs.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kComplete = 0, kOutOfResources = -5, kOutOfHostMemory = -6 };

// An event points to its status.
typedef const int* Event;

static int enqueue(const char* kind, Event* event) {
  static const int kStatuses[] = {kComplete, kOutOfResources};
  const char* failing = getenv("MOCK_FAILS");
  *event = &kStatuses[failing && strcmp(failing, kind) == 0];
  return 0;
}

// The latest copy. Its bytes arrive only at a synchronisation point.
static struct {
  void* to;
  const void* from;
  size_t size;
} pending;

struct Buffer {
  size_t size;
  char bytes[];
};

// As on NVIDIA's runtime, contexts run out even if each is released.
void* clCreateContext(void* properties, uint32_t count, void* devices, void* notify, void* data,
                      int* status) {
  static int made;
  *status = ++made > 100 ? kOutOfHostMemory : 0;
  return *status ? NULL : &pending;
}

void* clCreateCommandQueueWithProperties(void* context, void* device, void* properties,
                                         int* status) {
  *status = 0;
  return &pending;
}

void* clSVMAlloc(void* context, uint64_t flags, size_t size, uint32_t alignment) {
  return malloc(size);
}

void clSVMFree(void* context, void* memory) { free(memory); }

struct Buffer* clCreateBuffer(void* context, uint64_t flags, size_t size, void* host, int* status) {
  struct Buffer* buffer = malloc(sizeof *buffer + size);
  buffer->size = size;
  *status = 0;
  return buffer;
}

// It keeps the memory, so that a test can see the release.
int clReleaseMemObject(struct Buffer* buffer) {
  memset(buffer->bytes, 0, buffer->size);
  return 0;
}

void* clEnqueueMapBuffer(void* queue, struct Buffer* buffer, uint32_t blocks, uint64_t flags,
                         size_t offset, size_t size, uint32_t count, Event* list, Event* event,
                         int* status) {
  *status = enqueue("map", event);
  return buffer->bytes + offset;
}

int clEnqueueSVMMemFill(void* queue, void* to, void* pattern, size_t width, size_t size,
                        uint32_t count, Event* list, Event* event) {
  return enqueue("fill", event);
}

int clEnqueueSVMMemcpy(void* queue, uint32_t blocks, void* to, const void* from, size_t size,
                       uint32_t count, Event* list, Event* event) {
  pending.to = to;
  pending.from = from;
  pending.size = size;
  return enqueue("copy", event);
}

// As on PoCL, a marker completes even after a command has failed.
int clEnqueueMarkerWithWaitList(void* queue, uint32_t count, Event* list, Event* event) {
  return enqueue("marker", event);
}

int clFlush(void* queue) { return 0; }

int clGetEventInfo(Event event, uint32_t property, size_t room, int* out, size_t* size) {
  *out = *event;
  return 0;
}

int clWaitForEvents(uint32_t count, Event* list) {
  if (pending.size) memcpy(pending.to, pending.from, pending.size);
  pending.size = 0;
  return 0;
}
