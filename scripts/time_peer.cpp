// Times the C ABI against a library that exports crypto_kem_keypair, _enc and _dec, on one thread:
//
//     build/tests/time_peer SCHEME DEVICE BATCH LIB.so
//
// `tensorkem bench --peer` does the same through Python, whose time shows in small batches.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "tensorkem/tensorkem.h"

namespace {

enum Operation : uint8_t { kKeygen, kEncaps, kDecaps };

void check(tkem_result result) {
  if (result != TKEM_OK) throw std::runtime_error(tkem_last_error());
}

struct Rows {
  static constexpr size_t kSlack = 1 << 16;  // For a peer of a larger scheme, until it is refused.
  size_t width;
  std::vector<uint8_t> bytes;

  Rows(const tkem_kem* kem, tkem_size size, size_t count)
      : width(tkem_scheme_size(tkem_kem_scheme(kem), size)), bytes(width * count + kSlack) {}
  uint8_t* operator[](size_t row) { return &bytes[row * width]; }
};

class Contest {
 public:
  Contest(const tkem_kem* kem, size_t batch, const char* library)
      : kem_(kem), batch_(batch), library_(dlopen(library, RTLD_NOW)) {}

  void require_equal_secrets() const {
    if (sent_.bytes != received_.bytes) throw std::runtime_error("the peer's secrets are not ours");
  }

  void require_agreement() {
    ours(kKeygen);
    theirs(kEncaps);
    ours(kDecaps);
    require_equal_secrets();
    theirs(kKeygen);
    ours(kEncaps);
    theirs(kDecaps);
    require_equal_secrets();
  }

  // The two take turns for half a second. The 20th percentile leaves out disturbed turns.
  void report(const char* name, Operation operation) {
    using Clock = std::chrono::steady_clock;
    std::vector<Clock::duration> our_turns;
    std::vector<Clock::duration> their_turns;
    for (const auto end = Clock::now() + std::chrono::milliseconds(500); Clock::now() < end;) {
      const auto start = Clock::now();
      ours(operation);
      const auto middle = Clock::now();
      theirs(operation);
      their_turns.push_back(Clock::now() - middle);
      our_turns.push_back(middle - start);
    }
    const auto an_item = [&](std::vector<Clock::duration>& turns) {
      std::ranges::sort(turns);
      return std::chrono::duration<double, std::micro>(turns[turns.size() / 5] / count_).count();
    };
    const double our_time = an_item(our_turns);
    const double their_time = an_item(their_turns);
    std::printf("%s: %.2f times as fast (ours %.2f us an item, theirs %.2f)\n", name,
                their_time / our_time, our_time, their_time);
  }

 private:
  void ours(Operation operation) {
    for (size_t i = 0; i < count_; i += batch_) {
      const auto out = [&](Rows& rows) { return tkem_output{rows[i], batch_, rows.width}; };
      const auto in = [&](Rows& rows) { return tkem_input{rows[i], batch_, rows.width}; };
      if (operation == kKeygen) {
        const tkem_output pk = out(pk_), sk = out(sk_);
        check(tkem_keygen(kem_, &pk, &sk, nullptr, nullptr));
      } else if (operation == kEncaps) {
        const tkem_output ct = out(ct_), sent = out(sent_);
        const tkem_input pk = in(pk_);
        check(tkem_encaps(kem_, &ct, &sent, &pk, nullptr, nullptr));
      } else {
        const tkem_output received = out(received_);
        const tkem_input sk = in(sk_), ct = in(ct_);
        check(tkem_decaps(kem_, &received, &sk, &ct, nullptr));
      }
    }
  }

  void theirs(Operation operation) {
    for (size_t i = 0; i < count_; ++i) {
      if (operation == kKeygen) keypair_(pk_[i], sk_[i]);
      if (operation == kEncaps) enc_(ct_[i], sent_[i], pk_[i]);
      if (operation == kDecaps) dec_(received_[i], ct_[i], sk_[i]);
    }
  }

  template <class Function>
  Function* find(const char* name) const {
    void* const found = library_ ? dlsym(library_, name) : nullptr;
    if (!found) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(found);
  }

  using Two = int(uint8_t*, uint8_t*);
  using Three = int(uint8_t*, uint8_t*, uint8_t*);

  const tkem_kem* kem_;
  size_t batch_;
  size_t count_ = (15 / batch_ + 1) * batch_;  // A turn has at least 16 distinct items.
  void* library_;
  Two* keypair_ = find<Two>("crypto_kem_keypair");
  Three* enc_ = find<Three>("crypto_kem_enc");
  Three* dec_ = find<Three>("crypto_kem_dec");
  Rows pk_{kem_, TKEM_PUBLIC_KEY_BYTES, count_};
  Rows sk_{kem_, TKEM_SECRET_KEY_BYTES, count_};
  Rows ct_{kem_, TKEM_CIPHERTEXT_BYTES, count_};
  Rows sent_{kem_, TKEM_SHARED_SECRET_BYTES, count_};
  Rows received_{kem_, TKEM_SHARED_SECRET_BYTES, count_};
};

}  // namespace

int main(int count, char** arguments) try {
  const long batch = count == 5 ? std::strtol(arguments[3], nullptr, 10) : 0;
  if (batch < 1 || batch > 4096) {
    throw std::runtime_error("expected SCHEME DEVICE BATCH LIB.so, with a batch from 1 to 4096");
  }
  tkem_kem* kem = nullptr;
  check(tkem_open(&kem, arguments[1], arguments[2], 1));
  Contest contest(kem, batch, arguments[4]);
  contest.require_agreement();
  contest.report("keygen", kKeygen);
  contest.report("encaps", kEncaps);
  contest.report("decaps", kDecaps);
  contest.require_equal_secrets();
  tkem_close(kem);
} catch (const std::exception& error) {
  std::cerr << "time_peer: " << error.what() << '\n';
  return 1;
}
