// No stage may go below the depth of stack that is wiped, on any instruction set of this processor.
#include <pthread.h>

#include <functional>

#include "tensorkem/search.h"
#include "workloads.hpp"

namespace {

using namespace workloads;

// How far a thread's stack is written below the last KiB that was wiped.
size_t unwiped_depth(std::function<void()> work) {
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
  const auto* deepest = std::ranges::find_if(stack, [](int byte) { return byte != kPaint; });
  return std::search_n(deepest, std::cend(stack), 1 << 10, 0) - deepest;
}

void exchange_with_prepared_keys(const tkem_scheme* scheme, const std::string& device) {
  const auto rows = [&](size_t n, tkem_size size) {
    return Rows{n, tkem_scheme_size(scheme, size)};
  };
  constexpr size_t kItems = 8;  // Enough for the paths of a shared key.
  Rows pk = rows(1, TKEM_PUBLIC_KEY_BYTES), sk = rows(1, TKEM_SECRET_KEY_BYTES);
  Rows ct = rows(kItems, TKEM_CIPHERTEXT_BYTES), secrets = rows(kItems, TKEM_SHARED_SECRET_BYTES);
  tkem_kem* kem = nullptr;
  tkem_keys *public_keys = nullptr, *secret_keys = nullptr;
  ASSERT_EQ(tkem_open(&kem, tkem_scheme_name(scheme), device.c_str(), 1), TKEM_OK);
  ASSERT_EQ(tkem_keygen(kem, &pk.out, &sk.out, nullptr, nullptr), TKEM_OK);
  ASSERT_EQ(tkem_keys_create(&public_keys, kem, TKEM_PUBLIC_KEYS, 1), TKEM_OK);
  ASSERT_EQ(tkem_keys_create(&secret_keys, kem, TKEM_SECRET_KEYS, 1), TKEM_OK);
  EXPECT_EQ(tkem_keys_append(public_keys, nullptr, &pk.in, nullptr), TKEM_OK);
  EXPECT_EQ(tkem_keys_append(secret_keys, nullptr, &sk.in, nullptr), TKEM_OK);
  EXPECT_EQ(tkem_encaps_prepared(public_keys, &ct.out, &secrets.out, nullptr, nullptr, nullptr),
            TKEM_OK);
  EXPECT_EQ(tkem_decaps_prepared(secret_keys, &secrets.out, nullptr, &ct.in, nullptr), TKEM_OK);
  tkem_keys_destroy(secret_keys);
  tkem_keys_destroy(public_keys);
  tkem_close(kem);
}

void multiply_matrices(size_t q, const std::string& device) {
  constexpr size_t kSide = 64;
  Rows a{2, 2 * kSide * kSide}, result{2, 2 * kSide * kSide};
  const tkem_matrix_shape shape{q, kSide, kSide, kSide, TKEM_UINT16, TKEM_UINT16};
  tkem_product* product = nullptr;
  ASSERT_EQ(tkem_product_open_matrix(&product, &shape, device.c_str(), 1), TKEM_OK);
  EXPECT_EQ(tkem_multiply(product, &result.out, &a.in, &a.in, nullptr), TKEM_OK);
  tkem_product_close(product);
}

// The key's coins are zeros, so its seed is one flip from the base.
void find_seed(const char* name, const std::string& device) {
  tkem_kem* kem = nullptr;
  ASSERT_EQ(tkem_open(&kem, name, device.c_str(), 1), TKEM_OK);
  const auto row = [&](tkem_size size) {
    return Rows{1, tkem_scheme_size(tkem_kem_scheme(kem), size)};
  };
  Rows pk = row(TKEM_PUBLIC_KEY_BYTES), sk = row(TKEM_SECRET_KEY_BYTES);
  Rows coins = row(TKEM_KEYGEN_COIN_BYTES), base{1, 32};
  base.bytes[0] = 1;
  EXPECT_EQ(tkem_keygen(kem, &pk.out, &sk.out, &coins.in, nullptr), TKEM_OK);
  const tkem_search_options options = TKEM_SEARCH_INIT;
  tkem_search_result result{};
  EXPECT_EQ(tkem_search(kem, &result, &base.in, &pk.in, &options, nullptr), TKEM_OK);
  EXPECT_EQ(result.distance, 1);
  tkem_close(kem);
}

// The deepest thing that a call does must be to wipe. Only the frames of that may lie lower.
void expect_wiped(const std::function<void(const std::string& device)>& work) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer enlarges frames";
#endif
  for (const std::string& device : cpu_devices()) {
    work(device);  // The dynamic linker's frames are deep.
    EXPECT_LE(unwiped_depth([&] { work(device); }), 512U) << device;
  }
}

TEST(Stack, ThatIsNotWipedIsNoticed) {
  const auto leak = [] {
    volatile char frame[100 << 10];
    for (volatile char& byte : frame) byte = 1;
  };
  EXPECT_GT(unwiped_depth(leak), 90U << 10);
}

TEST(Stack, IsWipedAfterEveryScheme) {
  for (size_t i = 0; i < tkem_scheme_count(); ++i) {
    const tkem_scheme* scheme = tkem_scheme_at(i);
    SCOPED_TRACE(tkem_scheme_name(scheme));
    expect_wiped([&](auto& device) { exchange(scheme, device); });
    expect_wiped([&](auto& device) { exchange_with_prepared_keys(scheme, device); });
  }
}

TEST(Stack, IsWipedAfterProducts) {
  for (const size_t q : {4096, 65521, 65536}) {
    SCOPED_TRACE(q);
    expect_wiped([&](auto& device) { multiply_matrices(q, device); });
    for (const size_t n : {864, 1728, 2048}) {
      SCOPED_TRACE(n);
      expect_wiped([&](auto& device) { multiply(n, q, device); });
    }
  }
}

TEST(Stack, IsWipedAfterNamedMethods) {
  const tkem_scheme* saber = nullptr;
  ASSERT_EQ(tkem_scheme_find(&saber, "FireSaber"), TKEM_OK);
  for (const char* method : {"schoolbook", "dot", "tmvp2", "tmvp3", "tmvp4"}) {
    SCOPED_TRACE(method);
    expect_wiped([&](auto& device) { multiply(2048, 8192, device, method); });
    expect_wiped([&](auto& device) { exchange(saber, device, method); });
  }
}

TEST(Stack, IsWipedAfterSearches) {
  for (const char* name : {"LightSaber", "Saber", "FireSaber", "ML-KEM-1024"}) {
    SCOPED_TRACE(name);
    expect_wiped([&](auto& device) { find_seed(name, device); });
  }
}

}  // namespace
