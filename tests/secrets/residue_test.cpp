// After a call, no secret is left in the library's buffers, freed or kept. Host scratch, and the
// emulator's GPU and page-locked memory, all come from the aligned `new` that this file replaces.
#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <mutex>
#include <unordered_set>

#include "exchange.hpp"

namespace {

struct Heap {
  std::mutex mutex;
  std::map<void*, size_t> live;
  std::vector<unsigned char> freed;
};

Heap& heap() {
  static Heap& state = *new Heap;
  return state;
}

using Words = std::unordered_set<uint64_t>;

template <class Visit>
void for_each_word(const void* data, size_t bytes, Visit visit) {
  for (size_t at = 0; at + 8 <= bytes; ++at) {
    uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(data) + at, 8);
    if (word != 0) visit(word);
  }
}

// The runs of eight bytes that only a secret would hold.
Words secrets_of(const Exchange& exchange) {
  Words words;
  for (const Rows* rows : {&exchange.seeds, &exchange.coins, &exchange.sent}) {
    for_each_word(rows->bytes.data(), rows->bytes.size(), [&](uint64_t w) { words.insert(w); });
  }
  for (const Rows* rows : {&exchange.pk, &exchange.ct}) {  // Some coins are published as a salt.
    for_each_word(rows->bytes.data(), rows->bytes.size(), [&](uint64_t w) { words.erase(w); });
  }
  return words;
}

// Visits what has been freed since the last time, and what is still allocated.
template <class Visit>
void for_each_word_left(Visit visit) {
  // A GPU's wipe is queued, and the emulator runs a queue only when something waits for it.
  if (void* byte = nullptr; tkem_allocate(&byte, 1, TKEM_CUDA(0)) == TKEM_OK) {
    tkem_free(byte, 1, TKEM_CUDA(0));
  }
  const std::lock_guard lock(heap().mutex);
  for_each_word(heap().freed.data(), heap().freed.size(), visit);
  for (const auto& [data, bytes] : heap().live) for_each_word(data, bytes, visit);
  heap().freed.clear();
}

size_t count_left(const Words& secrets) {
  size_t found = 0;
  for_each_word_left([&](uint64_t word) { found += secrets.count(word); });
  return found;
}

TEST(Residue, CallsLeaveNoSecret) {
  for (size_t i = 0; i < tkem_scheme_count(); ++i) {
    if (tkem_scheme_has(tkem_scheme_at(i), TKEM_OWN_CODE) == 0) continue;
    const char* scheme = tkem_scheme_name(tkem_scheme_at(i));
    Exchange exchange(scheme, TENSORKEM_TEST_DEVICE, 2);
    exchange.keygen();
    exchange.encaps();
    exchange.decaps();
    EXPECT_EQ(count_left(secrets_of(exchange)), 0) << scheme;
  }
}

// In a large batch kernels wipe the noise themselves. It is unknown here, but it would be new: with
// other coins only the ciphertexts may change, and their hashes.
TEST(Residue, LargeBatchesLeaveNoNoise) {
  constexpr size_t kItems = 130;
  for (const char* scheme : {"ML-KEM-512", "LightSaber"}) {
    Exchange exchange(scheme, TENSORKEM_TEST_DEVICE, kItems);
    Words known;
    const auto learn = [&](uint64_t word) { known.insert(word); };
    exchange.keygen();
    exchange.encaps();
    for_each_word_left(learn);
    for (unsigned char& byte : exchange.coins.bytes) ++byte;
    exchange.encaps();
    for_each_word(exchange.ct.bytes.data(), exchange.ct.bytes.size(), learn);
    const size_t before = known.size();
    for_each_word_left(learn);
    EXPECT_LT(known.size() - before, 64 * kItems) << scheme;
  }
}

// This also shows that the search finds a secret that is there.
TEST(Residue, ATableHoldsItsKeysUntilItIsDestroyed) {
  Exchange exchange("ML-KEM-512", TENSORKEM_TEST_DEVICE, 2);
  exchange.keygen();
  tkem_keys* table = nullptr;
  require_ok(tkem_keys_create(&table, exchange.kem(), TKEM_SECRET_KEYS, 1));
  require_ok(tkem_keys_append(table, nullptr, &exchange.sk.in, nullptr));
  EXPECT_GT(count_left(secrets_of(exchange)), 0);
  tkem_keys_destroy(table);
  EXPECT_EQ(count_left(secrets_of(exchange)), 0);
}

}  // namespace

void* operator new(size_t bytes, std::align_val_t alignment) {
  void* data = nullptr;
  if (posix_memalign(&data, static_cast<size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  std::memset(data, 0, bytes);
  const std::lock_guard lock(heap().mutex);
  heap().live[data] = bytes;
  return data;
}

void operator delete(void* data, std::align_val_t /*alignment*/) noexcept {
  const std::lock_guard lock(heap().mutex);
  const auto* bytes = static_cast<const unsigned char*>(data);
  heap().freed.insert(heap().freed.end(), bytes, bytes + heap().live[data]);
  heap().live.erase(data);
  std::free(data);
}
