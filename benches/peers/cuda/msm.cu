// sppark's MSM in G1 and G2 of one curve, with resident bases and pinned scalars.

// sppark's headers depend on the order of inclusion.
// clang-format off
#include "curve.cuh"
#include <ec/jacobian_t.hpp>
#include <ec/xyzz_t.hpp>
// The header's own instantiations serve one group; `Msm` instantiates the kernels for both.
#define SPPARK_DONT_INSTANTIATE_TEMPLATES
#include <msm/pippenger.cuh>
// clang-format on

#include <cstring>
#include <memory>

#include "boundary.cuh"

// `MsmApi` in src/sppark/ffi.rs, which gives the layouts.
struct MsmApi {
  Status (*create)(void** job, const void* bases, const void* scalars, size_t count);
  Status (*run)(void* job, void* sum);
  Status (*destroy)(void* job);
};

namespace {

using PinnedScalars = std::unique_ptr<fr_t, decltype(&cudaFreeHost)>;

PinnedScalars Pin(const void* scalars, size_t count) {
  void* pinned;
  CUDA_OK(cudaMallocHost(&pinned, count * sizeof(fr_t)));
  std::memcpy(pinned, scalars, count * sizeof(fr_t));
  return {static_cast<fr_t*>(pinned), cudaFreeHost};
}

// sppark allocates scratch space in every MSM. By default the pool gives freed memory back at the
// next synchronisation, and the following MSM would pay to map it again.
void KeepFreedMemory(const gpu_t& gpu) {
  uint64_t threshold = UINT64_MAX;
  CUDA_OK(cudaMemPoolSetAttribute(DefaultPool(gpu), cudaMemPoolAttrReleaseThreshold, &threshold));
}

template <class Field>
class Msm {
  using Bucket = xyzz_t<Field>;
  using Jacobian = jacobian_t<Field>;
  // The form without an infinity flag is the smaller, and so the faster to gather.
  using Affine = typename Bucket::affine_t;

  static_assert(sizeof(fr_t) == 32);
#ifndef __CUDA_ARCH__  // On the device, two lanes share an element of fp2_t.
  static_assert(sizeof(Affine) == 2 * sizeof(Field) && sizeof(Jacobian) == 3 * sizeof(Field));
  static_assert(sizeof(Field) == Field::degree * sizeof(fp_t) && alignof(Field) == 8);
#endif

 public:
  static Status Create(void** job, const void* bases, const void* scalars, size_t count) {
    return Guard([&](const gpu_t& gpu) {
      KeepFreedMemory(gpu);
      auto* msm = new Msm(static_cast<const Affine*>(bases), scalars, count);
      // The bases go up on a stream that the MSM does not wait for.
      gpu.sync();
      *job = msm;
      return RustError{};
    });
  }

  static Status Run(void* job, void* sum) {
    return Guard([&](const gpu_t&) {
      auto& msm = *static_cast<Msm*>(job);
      const Affine* resident_bases = nullptr;
      const fr_t* scalars = msm.scalars_.get();
      return msm.engine_.invoke(*static_cast<Jacobian*>(sum), resident_bases, msm.count_, scalars,
                                /*mont=*/false);
    });
  }

 private:
  Msm(const Affine* bases, const void* scalars, size_t count)
      : count_(count), scalars_(Pin(scalars, count)), engine_(bases, count) {}

  size_t count_;
  PinnedScalars scalars_;
  msm_t<Bucket, Jacobian, Affine, fr_t> engine_;
};

template <class Field>
constexpr MsmApi Api() {
  return {Msm<Field>::Create, Msm<Field>::Run, Destroy<Msm<Field>>};
}

}  // namespace

extern "C" const MsmApi EXPORT[2] = {Api<fp_t>(), Api<fp2_t>()};
