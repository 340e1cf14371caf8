// Describes a kernel from its real signature, and calls it with untyped arguments.
#pragma once

#include "abi.h"

namespace emulator {

template <class T>
constexpr bool kIsPointer = false;
template <class T>
constexpr bool kIsPointer<T*> = true;

// Arguments arrive as bytes with no alignment.
template <class T>
struct Aligned {
  explicit Aligned(const void* from) { __builtin_memcpy(bytes, from, sizeof(T)); }
  const T& get() const { return *reinterpret_cast<const T*>(bytes); }
  alignas(T) unsigned char bytes[sizeof(T)];
};

template <auto kFunction, class Signature = decltype(kFunction)>
struct Entry;

template <auto kFunction, class... Parameters>
struct Entry<kFunction, void (*)(Parameters...)> {
  // Recurses until kIndices counts the parameters.
  template <unsigned... kIndices>
  static void run_thread(const void* const* arguments) {
    if constexpr (sizeof...(kIndices) == sizeof...(Parameters)) {
      kFunction(Aligned<Parameters>(arguments[kIndices]).get()...);
    } else {
      run_thread<kIndices..., sizeof...(kIndices)>(arguments);
    }
  }

  // The extra element keeps the array from being empty.
  static constexpr Parameter kParameters[] = {{sizeof(Parameters), kIsPointer<Parameters>}..., {}};
  static constexpr Kernel kKernel = {run_thread<>, kParameters, sizeof...(Parameters)};
};

}  // namespace emulator

#define PROOFMILL_KERNEL(name) \
  PROOFMILL_EXPORT const emulator::Kernel proofmill_kernel_##name = emulator::Entry<name>::kKernel;
