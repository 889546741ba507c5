// Runs the fuzz target on seeded inputs, without libFuzzer.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

TEST(Fuzz, NearlyRightCallsKeepTheContract) {
  std::mt19937 random(1);
  std::vector<uint8_t> script(400);
  for (int i = 0; i < 1000; ++i) {
    std::generate(script.begin(), script.end(), std::ref(random));
    ASSERT_EQ(LLVMFuzzerTestOneInput(script.data(), script.size()), 0);  // It aborts on a breach.
  }
}
