// Small seeded workloads, through the C ABI alone.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "tensorkem/ring.h"

namespace workloads {

using Bytes = std::vector<unsigned char>;

// Without slack, so that a sanitizer sees any access past the last row.
struct Rows {
  size_t rows;
  size_t width;
  Bytes bytes = Bytes(rows * width);
  tkem_input in{bytes.data(), rows, width};
  tkem_output out{bytes.data(), rows, width};

  void randomise() { std::generate(bytes.begin(), bytes.end(), std::minstd_rand(width)); }
};

inline std::vector<std::string> cpu_devices() {
  std::vector<std::string> devices;
  std::istringstream names(tkem_cpu_instruction_sets());
  for (std::string name; names >> name;) devices.push_back("cpu:" + name);
  return devices;
}

// All the results of a few seeded exchanges, on the calling thread.
inline Bytes exchange(const tkem_scheme* scheme, const std::string& device,
                      const char* method = "auto") {
  const size_t n = tkem_scheme_size(scheme, TKEM_CIPHERTEXT_BYTES) > 4096 ? 2 : 19;
  const auto rows = [&](tkem_size size) { return Rows{n, tkem_scheme_size(scheme, size)}; };
  Rows seeds = rows(TKEM_KEYGEN_COIN_BYTES), coins = rows(TKEM_ENCAPS_COIN_BYTES);
  Rows pk = rows(TKEM_PUBLIC_KEY_BYTES), sk = rows(TKEM_SECRET_KEY_BYTES);
  Rows sent = rows(TKEM_SHARED_SECRET_BYTES), received = rows(TKEM_SHARED_SECRET_BYTES);
  Rows ct = rows(TKEM_CIPHERTEXT_BYTES);
  seeds.randomise();
  coins.randomise();
  tkem_kem* kem = nullptr;
  EXPECT_EQ(tkem_open_with_method(&kem, tkem_scheme_name(scheme), device.c_str(), 1, method),
            TKEM_OK);
  EXPECT_EQ(tkem_keygen(kem, &pk.out, &sk.out, &seeds.in, nullptr), TKEM_OK);
  EXPECT_EQ(tkem_encaps(kem, &ct.out, &sent.out, &pk.in, &coins.in, nullptr), TKEM_OK);
  ct.bytes[0] ^= 1;
  EXPECT_EQ(tkem_decaps(kem, &received.out, &sk.in, &ct.in, nullptr), TKEM_OK);
  tkem_close(kem);
  const auto agreeing =
      std::mismatch(sent.bytes.rbegin(), sent.bytes.rend(), received.bytes.rbegin());
  EXPECT_EQ((agreeing.first - sent.bytes.rbegin()) / sent.width, n - 1);
  Bytes all;
  for (const Rows* made : {&pk, &sk, &ct, &received}) {
    all.insert(all.end(), made->bytes.begin(), made->bytes.end());
  }
  return all;
}

inline Bytes multiply(size_t n, size_t q, const std::string& device, const char* method = "auto") {
  Rows a{2, 2 * n}, result{2, 2 * n};
  a.randomise();
  const tkem_ring_shape shape{"x^n+1", n, q, 1, 1, TKEM_UINT16};
  tkem_product* product = nullptr;
  EXPECT_EQ(tkem_product_open_ring(&product, &shape, device.c_str(), 1, method), TKEM_OK);
  EXPECT_EQ(tkem_multiply(product, &result.out, &a.in, &a.in, nullptr), TKEM_OK);
  tkem_product_close(product);
  return result.bytes;
}

}  // namespace workloads
