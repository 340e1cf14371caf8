// A libcuda whose devices compute nothing. Variables choose how it misbehaves, and the
// calls that release things are appended to the file that MOCK_LOG names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int setting(const char* name, int otherwise) {
  const char* value = getenv(name);
  return value ? atoi(value) : otherwise;
}

static int logged(const char* call) {
  FILE* log = fopen(getenv("MOCK_LOG"), "a");
  fprintf(log, "%s ", call);
  return fclose(log);
}

#define SUCCEEDS(name) \
  int name(void) { return 0; }
#define LOGS(name) \
  int name(void) { return logged(#name); }
#define REPORTS(name, variable) \
  int name(void) { return setting(variable, 0); }
#define YIELDS(name, type, value) \
  int name(type* out) { return *out = (value), 0; }

REPORTS(cuInit, "MOCK_INIT")
REPORTS(cuMemCreate, "MOCK_CREATE")
REPORTS(cuEventQuery, "MOCK_QUERY")
REPORTS(cuStreamQuery, "MOCK_QUERY")
YIELDS(cuDriverGetVersion, int, setting("MOCK_VERSION", 13000))
YIELDS(cuDeviceGetCount, int, setting("MOCK_COUNT", 1))
YIELDS(cuDeviceTotalMem_v2, size_t, 80ull << 30)
LOGS(cuEventDestroy_v2)
LOGS(cuStreamDestroy_v2)
LOGS(cuModuleUnload)

// How many contexts are pushed on this thread.
static _Thread_local int pushed;

int cuCtxPushCurrent_v2(void) { return pushed++, 0; }

int cuCtxPopCurrent_v2(void) { return pushed--, 0; }

int cuDevicePrimaryCtxRelease_v2(void) {
  return logged(pushed == 0 ? "cuDevicePrimaryCtxRelease_v2" : "a context is still pushed");
}

int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }

int cuDeviceGetName(char* name, int length) { return strncpy(name, "Mock GPU", length), 0; }

int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
  for (int i = 0; i < 16; i++) uuid[i] = 17 * i + device;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { kMultiprocessors = 16, kMajor = 75 };
  const int arch = device == 0 ? setting("MOCK_ARCH", 90) : 90;
  *value = attribute == kMultiprocessors ? 132 : attribute == kMajor ? arch / 10 : arch % 10;
  return 0;
}

SUCCEEDS(cuCtxEnablePeerAccess)
SUCCEEDS(cuDeviceCanAccessPeer)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventElapsedTime)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuGetErrorName)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuMemAlloc_v2)
SUCCEEDS(cuMemFreeHost)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemGetInfo_v2)
SUCCEEDS(cuMemHostAlloc)
SUCCEEDS(cuMemHostRegister_v2)
SUCCEEDS(cuMemHostUnregister)
SUCCEEDS(cuMemcpyDtoDAsync_v2)
SUCCEEDS(cuMemcpyDtoHAsync_v2)
SUCCEEDS(cuMemcpyHtoDAsync_v2)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuOccupancyMaxActiveBlocksPerMultiprocessor)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuGraphAddKernelNode_v2)
SUCCEEDS(cuGraphCreate)
SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphExecDestroy)
SUCCEEDS(cuGraphInstantiateWithFlags)
SUCCEEDS(cuGraphLaunch)
SUCCEEDS(cuMemAllocManaged)
SUCCEEDS(cuMemAddressFree)
SUCCEEDS(cuMemAddressReserve)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemRelease)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemUnmap)
#ifndef INCOMPLETE
SUCCEEDS(cuLaunchKernel)
#endif
