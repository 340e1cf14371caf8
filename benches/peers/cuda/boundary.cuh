// What every call from Rust has in common.
#pragma once

#include <util/rusterror.h>

#include <exception>
#include <util/gpu_t.cuh>

// `sppark::Error` in Rust, which frees the message.
using Status = RustError::by_value;

constexpr int kDevice = 0;

// Runs `body` and reports what it throws, since an exception must not unwind into Rust. The device
// is selected each time because another library may have changed this thread's context.
template <class Body>
Status Guard(Body body) {
  try {
    return body(select_gpu(kDevice));
  } catch (const std::exception& error) {
    return RustError{-1, error.what()};
  }
}

// The pool from which sppark allocates.
inline cudaMemPool_t DefaultPool(const gpu_t& gpu) {
  cudaMemPool_t pool;
  CUDA_OK(cudaDeviceGetDefaultMemPool(&pool, gpu.cid()));
  return pool;
}

// Deletes a job and returns its device memory to the driver, for other libraries to use.
template <class Job>
Status Destroy(void* job) {
  return Guard([&](const gpu_t& gpu) {
    // On a lost device this throws and leaks the job, whose destructor would abort the process.
    gpu.sync();
    delete static_cast<Job*>(job);
    gpu.sync();
    CUDA_OK(cudaMemPoolTrimTo(DefaultPool(gpu), 0));
    return RustError{};
  });
}
