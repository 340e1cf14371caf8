// sppark's forward NTT in the scalar field of one curve, on data that stays on the device.

// sppark's headers depend on the order of inclusion.
// clang-format off
#include "curve.cuh"
#include <ntt/ntt.cuh>
// clang-format on

#include <memory>

#include "boundary.cuh"

// `NttApi` in src/sppark/ffi.rs, which gives the layouts.
struct NttApi {
  Status (*create)(void** job, const void* values, uint32_t log_n);
  Status (*run)(void* job);
  Status (*read)(void* job, void* values);
  Status (*destroy)(void* job);
  uint32_t max_log_n;
};

namespace {

static_assert(sizeof(fr_t) == 32);

struct Ntt {
  explicit Ntt(uint32_t log_n) : log_n(log_n), values(size_t{1} << log_n) {}

  uint32_t log_n;
  dev_ptr_t<fr_t> values;
};

Status Create(void** job, const void* values, uint32_t log_n) {
  return Guard([&](const gpu_t& gpu) {
    // Builds the twiddle tables now, so that the first transform does not.
    NTTParameters::all();
    auto ntt = std::make_unique<Ntt>(log_n);
    gpu.HtoD(ntt->values.data(), values, ntt->values.size());
    gpu.sync();
    *job = ntt.release();
    return RustError{};
  });
}

Status Run(void* job) {
  return Guard([&](const gpu_t& gpu) {
    const auto& ntt = *static_cast<Ntt*>(job);
    stream_t& stream = gpu;
    // One point is its own transform, and sppark's launcher needs at least two.
    if (ntt.log_n > 0) {
      NTT::Base_dev_ptr(stream, ntt.values.data(), ntt.log_n, NTT::InputOutputOrder::NR,
                        NTT::Direction::forward, NTT::Type::standard);
    }
    stream.sync();
    return RustError{};
  });
}

Status Read(void* job, void* values) {
  return Guard([&](const gpu_t& gpu) {
    const auto& ntt = *static_cast<Ntt*>(job);
    gpu.DtoH(static_cast<fr_t*>(values), ntt.values.data(), ntt.values.size());
    gpu.sync();
    return RustError{};
  });
}

}  // namespace

extern "C" const NttApi EXPORT = {
    Create, Run, Read, Destroy<Ntt>, MAX_LG_DOMAIN_SIZE,
};
