// Runs every scheme on every instruction set through the C ABI alone, so that this also serves a
// cross build, which has no Python.
#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <functional>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "tensorkem/ring.h"

namespace {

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

std::vector<std::string> cpu_devices() {
  std::vector<std::string> devices;
  std::istringstream names(tkem_cpu_instruction_sets());
  for (std::string name; names >> name;) devices.push_back("cpu:" + name);
  return devices;
}

// All the results of a few seeded exchanges, on the calling thread.
Bytes exchange(const tkem_scheme* scheme, const std::string& device) {
  const size_t n = tkem_scheme_size(scheme, TKEM_CIPHERTEXT_BYTES) > 4096 ? 2 : 19;
  const auto rows = [&](tkem_size size) { return Rows{n, tkem_scheme_size(scheme, size)}; };
  Rows seeds = rows(TKEM_KEYGEN_COIN_BYTES), coins = rows(TKEM_ENCAPS_COIN_BYTES);
  Rows pk = rows(TKEM_PUBLIC_KEY_BYTES), sk = rows(TKEM_SECRET_KEY_BYTES);
  Rows sent = rows(TKEM_SHARED_SECRET_BYTES), received = rows(TKEM_SHARED_SECRET_BYTES);
  Rows ct = rows(TKEM_CIPHERTEXT_BYTES);
  seeds.randomise();
  coins.randomise();
  tkem_kem* kem = nullptr;
  EXPECT_EQ(tkem_open(&kem, tkem_scheme_name(scheme), device.c_str(), 1), TKEM_OK);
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

Bytes multiply(size_t n, size_t q, const std::string& device) {
  Rows a{2, 2 * n}, result{2, 2 * n};
  a.randomise();
  const tkem_ring_shape shape{"x^n+1", n, q, 1, 1, TKEM_UINT16};
  tkem_product* product = nullptr;
  EXPECT_EQ(tkem_product_open_ring(&product, &shape, device.c_str(), 1, nullptr), TKEM_OK);
  EXPECT_EQ(tkem_multiply(product, &result.out, &a.in, &a.in, nullptr), TKEM_OK);
  tkem_product_close(product);
  return result.bytes;
}

TEST(InstructionSets, AgreeOnEveryScheme) {
  const std::vector<std::string> devices = cpu_devices();
  for (size_t i = 0; i < tkem_scheme_count(); ++i) {
    const tkem_scheme* scheme = tkem_scheme_at(i);
    SCOPED_TRACE(tkem_scheme_name(scheme));
    const Bytes first = exchange(scheme, devices[0]);
    for (size_t d = 1; d < devices.size(); ++d) {
      EXPECT_TRUE(exchange(scheme, devices[d]) == first) << devices[d];
    }
  }
}

TEST(InstructionSets, AgreeOnProducts) {
  for (const std::string& device : cpu_devices()) {
    for (const size_t n : {17, 701, 2048}) {
      for (const size_t q : {8192, 65521, 65536}) {
        EXPECT_TRUE(multiply(n, q, device) == multiply(n, q, "cpu:baseline")) << device << " " << n;
      }
    }
  }
}

void draw_message(const std::string& device) {
  Rows message{1, 32};
  tkem_kem* kem = nullptr;
  EXPECT_EQ(tkem_open(&kem, "ML-KEM-512", device.c_str(), 1), TKEM_OK);
  EXPECT_EQ(tkem_pke_random_messages(kem, &message.out, nullptr), TKEM_OK);
  tkem_close(kem);
}

// How far down a thread's stack is written.
size_t stack_depth(std::function<void()> work) {
  constexpr unsigned char kPaint = 0xC3;
  alignas(4096) static unsigned char stack[1 << 20];
  std::fill(std::begin(stack), std::end(stack), kPaint);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, sizeof stack);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  EXPECT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return std::end(stack) - std::find_if(std::begin(stack), std::end(stack),
                                        [](unsigned char byte) { return byte != kPaint; });
}

// A call ends by wiping a fixed depth of stack, which sets the depth of even the smallest.
TEST(Stack, NoStageGoesBelowWhatIsWiped) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer enlarges frames";
#endif
  constexpr size_t kCallersFrames = 2048;
  for (const std::string& device : cpu_devices()) {
    const size_t limit = stack_depth([&] { draw_message(device); }) + kCallersFrames;
    EXPECT_LE(limit, 128 << 10);
    for (const size_t n : {864, 1728, 2048}) {
      for (const size_t q : {4096, 65521, 65536}) {
        EXPECT_LE(stack_depth([&] { multiply(n, q, device); }), limit)
            << device << " " << n << " " << q;
      }
    }
    for (size_t i = 0; i < tkem_scheme_count(); ++i) {
      EXPECT_LE(stack_depth([&] { exchange(tkem_scheme_at(i), device); }), limit)
          << device << " " << tkem_scheme_name(tkem_scheme_at(i));
    }
  }
}

}  // namespace
