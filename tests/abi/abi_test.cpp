// The C ABI as a program sees it: misuse, small stacks, threads, and the C++ wrapper.
#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <functional>
#include <sstream>
#include <thread>

#include "tensorkem/tensorkem.hpp"

namespace {

bool all_zero(const tkem::Rows& rows) { return rows == tkem::Rows(rows.size(), rows[0].size()); }

std::vector<std::string> cpu_devices() {
  std::istringstream names(tkem_cpu_instruction_sets());
  std::vector<std::string> devices;
  for (std::string name; names >> name;) devices.push_back("cpu:" + name);
  return devices;
}

void run_on_small_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
  ASSERT_EQ(pthread_attr_setguardsize(&attributes, 1 << 20), 0);  // No frame can step over it.
  const auto start = [](void* work) -> void* {
    (*static_cast<std::function<void()>*>(work))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Abi, EverySchemeRunsOnA128KiBStack) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer makes frames larger";
#endif
  run_on_small_stack([] {
    for (const std::string& device : cpu_devices()) {
      for (size_t i = 0; i < tkem_scheme_count(); ++i) {
        const char* name = tkem_scheme_name(tkem_scheme_at(i));
        const tkem::Kem kem(name, device.c_str(), 1);
        const auto keys = kem.keygen(2);
        const auto sent = kem.encaps(keys.public_keys);
        EXPECT_TRUE(kem.decaps(keys.secret_keys, sent.ciphertexts) == sent.shared_secrets)
            << name << " on " << device;
      }
    }
  });
}

class Exchange : public testing::Test {
 protected:
  static constexpr size_t kItems = 5;
  const tkem::Kem kem{"ML-KEM-512", "cpu"};
  tkem::KeyPairs keys = kem.keygen(kItems);
  tkem::Rows ciphertexts = kem.rows(kItems, TKEM_CIPHERTEXT_BYTES);
  tkem::Rows secrets = kem.rows(kItems, TKEM_SHARED_SECRET_BYTES);
};

TEST_F(Exchange, MisuseIsRefusedAndTouchesNothing) {
  const tkem_output ct = ciphertexts;
  const tkem_output ss = secrets;
  const tkem_input pk = keys.public_keys;
  const auto expect_refusal = [&](tkem_result result, const char* cause) {
    EXPECT_EQ(result, TKEM_INVALID_ARGUMENT) << cause;
    EXPECT_NE(std::string(tkem_last_error()).find(cause), std::string::npos) << tkem_last_error();
    EXPECT_TRUE(all_zero(ciphertexts) && all_zero(secrets)) << cause;
  };
  const auto with_keys = [&](const tkem_input& given) {
    return tkem_encaps(kem.get(), &ct, &ss, &given, nullptr, nullptr);
  };
  expect_refusal(tkem_encaps(nullptr, &ct, &ss, &pk, nullptr, nullptr), "kem");
  expect_refusal(tkem_encaps(kem.get(), &ct, nullptr, &pk, nullptr, nullptr), "shared secrets");
  expect_refusal(with_keys({nullptr, kItems, pk.width}), "null");
  expect_refusal(with_keys({pk.data, kItems, pk.width - 1}), "799");
  expect_refusal(with_keys({pk.data, kItems - 1, pk.width}), "rows");
  expect_refusal(with_keys({pk.data, (size_t{1} << 40) + 1, pk.width}), "at most 2^40 rows");
  expect_refusal(with_keys({pk.data, SIZE_MAX, pk.width}), "rows");
  expect_refusal(with_keys({pk.data, kItems, pk.width, 8}), "stride");
  expect_refusal(with_keys({pk.data, kItems, pk.width, SIZE_MAX / 2}), "end of memory");
  expect_refusal(with_keys({pk.data, kItems, pk.width, 0, -1}), "place");
  expect_refusal(with_keys({ct.data, 1, pk.width}), "overlap");
  const tkem_input one_coin{pk.data, 1, 32};
  expect_refusal(tkem_encaps(kem.get(), &ct, &ss, &pk, &one_coin, nullptr), "coins");
  const tkem_call uninitialised{};
  expect_refusal(tkem_encaps(kem.get(), &ct, &ss, &pk, nullptr, &uninitialised), "TKEM_CALL_INIT");
  const tkem::PreparedKeys table(kem, TKEM_PUBLIC_KEYS);
  const tkem_input too_many{pk.data, size_t{1} << 32, pk.width};
  expect_refusal(tkem_keys_append(table.get(), nullptr, &too_many, nullptr), "4294967295 keys");
}

TEST(Abi, AFailedOpenGivesNoHandle) {
  int placeholder = 0;
  auto* kem = reinterpret_cast<tkem_kem*>(&placeholder);
  EXPECT_EQ(tkem_open(&kem, "ML-KEM-769", nullptr, 0), TKEM_UNKNOWN_SCHEME);
  EXPECT_EQ(kem, nullptr);
  EXPECT_EQ(tkem_open(&kem, nullptr, nullptr, 0), TKEM_INVALID_ARGUMENT);
  EXPECT_EQ(tkem_open(&kem, "ML-KEM-768", "cuda:999", 0), TKEM_DEVICE_ERROR);
  tkem_close(nullptr);
  tkem_keys_destroy(nullptr);
}

TEST_F(Exchange, ABadKeyThrowsUnlessThereIsAStatus) {
  std::ranges::fill(keys.public_keys[3], 0xFF);
  EXPECT_THROW(kem.encaps(ciphertexts, secrets, keys.public_keys), tkem::Error);

  std::vector<uint8_t> status(kItems, 0xFF);
  const tkem_output status_rows{status.data(), kItems, 1};
  tkem_call call = TKEM_CALL_INIT;
  call.status = &status_rows;
  kem.encaps(ciphertexts, secrets, keys.public_keys, nullptr, &call);
  EXPECT_EQ(status, (std::vector<uint8_t>{0, 0, 0, TKEM_ITEM_INVALID_KEY, 0}));
}

TEST_F(Exchange, ARefusedReplacementWritesNoStatus) {
  tkem::PreparedKeys table(kem, TKEM_PUBLIC_KEYS);
  table.append(keys.public_keys);
  std::array<uint8_t, 2> status{0xFF, 0xFF};
  const tkem_output status_rows{status.data(), 2, 1};
  tkem_call call = TKEM_CALL_INIT;
  call.status = &status_rows;
  const auto replace = [&](std::array<int32_t, 2> rows, size_t width) {
    const tkem_input index{rows.data(), 2, sizeof(int32_t)};
    const tkem_input two{keys.public_keys[0].data(), 2, width};
    return tkem_keys_replace(table.get(), &index, &two, &call);
  };
  EXPECT_EQ(replace({3, 3}, 800), TKEM_INVALID_ARGUMENT);
  EXPECT_EQ(replace({3, 4}, 799), TKEM_INVALID_ARGUMENT);
  EXPECT_EQ(status, (std::array<uint8_t, 2>{0xFF, 0xFF}));
}

TEST_F(Exchange, AnInterruptedCallLeavesZeros) {
  constexpr size_t kMany = 100'000;
  const tkem::Kem slow("ML-KEM-512", "cpu:baseline", 1);
  tkem::Encapsulations made{kem.rows(kMany, TKEM_CIPHERTEXT_BYTES),
                            kem.rows(kMany, TKEM_SHARED_SECRET_BYTES)};
  const tkem_output ct = made.ciphertexts;
  const tkem_output ss = made.shared_secrets;
  const tkem_input pk{keys.public_keys[0].data(), 1, keys.public_keys[0].size()};
  tkem_call call = TKEM_CALL_INIT;
  call.should_stop = [](void*) { return 1; };
  EXPECT_EQ(tkem_encaps(slow.get(), &ct, &ss, &pk, nullptr, &call), TKEM_INTERRUPTED);
  EXPECT_TRUE(all_zero(made.ciphertexts) && all_zero(made.shared_secrets));
}

TEST_F(Exchange, ATableOutlivesItsKemAndServesManyThreads) {
  tkem::PreparedKeys table(tkem::Kem("ML-KEM-512", "cpu"), TKEM_SECRET_KEYS);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int turn = 0; turn < 20; ++turn) {
        const auto pair = kem.keygen(1);
        const auto sent = kem.encaps(pair.public_keys);
        const auto row = static_cast<int64_t>(table.append(pair.secret_keys));
        const tkem_input index{&row, 1, sizeof row};
        tkem::Rows received = kem.rows(1, TKEM_SHARED_SECRET_BYTES);
        table.decaps(received, &index, sent.ciphertexts);
        EXPECT_TRUE(received == sent.shared_secrets);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(table.size(), 160);
}

}  // namespace
