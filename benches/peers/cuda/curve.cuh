// Brings in sppark's fp_t, fp2_t and fr_t for the curve that build.rs names.
#pragma once

#if defined(FEATURE_BN254)
#include <ff/alt_bn128-fp2.hpp>
#elif defined(FEATURE_BLS12_381)
#include <ff/bls12-381-fp2.hpp>
#else
#error "define FEATURE_BN254 or FEATURE_BLS12_381"
#endif
