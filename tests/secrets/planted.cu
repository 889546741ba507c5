// Faults that scripts/scan_machine_code.py must find.
#include <cstdint>

__global__ void DivisionKernel(uint32_t* secret, uint32_t q) { secret[threadIdx.x] %= q; }

namespace lwr {
__global__ void EncryptKernel(uint32_t* secret, uint32_t a) { secret[threadIdx.x] *= a; }
}  // namespace lwr

namespace ntt {
__global__ void CompressKernel(float* secret) { secret[threadIdx.x] *= 1024.0F / 3329; }
}  // namespace ntt

__global__ void SpillingKernel(uint32_t* secret, uint32_t place) {
  uint32_t frame[1024] = {};  // More than the registers could hold.
  frame[threadIdx.x] = secret[threadIdx.x];
  secret[threadIdx.x] = frame[place];
}

using Flags = const volatile uint8_t*;
using Words = const volatile uint32_t*;

__global__ void AddressSelectKernel(uint32_t* result, Flags differs, Words same, Words otherwise) {
  result[threadIdx.x] = (differs[threadIdx.x] != 0 ? otherwise : same)[threadIdx.x];
}

__global__ void PredicateSelectKernel(uint32_t* result, Flags differs, Words same,
                                      Words otherwise) {
  uint32_t value = same[threadIdx.x];
  if (differs[threadIdx.x] != 0) value = otherwise[threadIdx.x];
  result[threadIdx.x] = value;
}

// It has three loads without a predicate.
__global__ void BranchSelectKernel(uint32_t* result, Flags differs, Words same, Words otherwise) {
  result[threadIdx.x] = same[threadIdx.x];
  if (differs[threadIdx.x] != 0) result[threadIdx.x] = otherwise[threadIdx.x];
}

// Its volatile loads are right, and an ordinary one has a chosen address.
__global__ void ExtraLoadSelectKernel(uint32_t* result, Flags differs, Words same, Words otherwise,
                                      const uint32_t* table) {
  result[threadIdx.x] = same[threadIdx.x] ^ otherwise[threadIdx.x] ^ table[differs[threadIdx.x]];
}
