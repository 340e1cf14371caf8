// Makes a real illegal access on the GPU of the program that it is preloaded into, in the middle of
// its work. A program that has started itself again is left alone.
#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

constexpr const char* STORE_TO_NOWHERE = R"(
.version 7.0
.target sm_75
.address_size 64
.entry stray() {
  .reg .u64 address;
  mov.u64 address, 8;
  st.global.u64 [address], address;
  ret;
})";

void strike() {
  CUdevice device = 0;
  unsigned flags = 0;
  int is_active = 0;
  while (cuDevicePrimaryCtxGetState(device, &flags, &is_active) != CUDA_SUCCESS || is_active == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, STORE_TO_NOWHERE);
  cuModuleGetFunction(&kernel, module, "stray");
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const CUresult status = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  std::fprintf(stderr, "launched a stray store, with status %d\n", status);
}

__attribute__((constructor)) void start() {
  if (std::getenv("PROOFMILL_RESTARTED") == nullptr) std::thread(strike).detach();
}

}  // namespace
