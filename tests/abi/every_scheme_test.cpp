// Runs every scheme on every instruction set through the C ABI alone, so that this also serves a
// cross build, which has no Python.
#include "workloads.hpp"

namespace {

using namespace workloads;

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

}  // namespace
