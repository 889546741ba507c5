// One batch of a scheme's inputs and results, through the C ABI.
#pragma once

#include <algorithm>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "tensorkem/tensorkem.h"

struct Rows {
  size_t rows;
  size_t width;
  std::vector<unsigned char> bytes = std::vector<unsigned char>(rows * width);
  tkem_input in{bytes.data(), rows, width};
  tkem_output out{bytes.data(), rows, width};
};

inline void require_ok(tkem_result result) {
  if (result != TKEM_OK) throw std::runtime_error(tkem_last_error());
}

class Exchange {
  std::unique_ptr<tkem_kem, decltype(&tkem_close)> kem_;
  size_t count_;

 public:
  Exchange(const char* scheme, const char* device, size_t count)
      : kem_(opened(scheme, device), tkem_close), count_(count) {
    static std::minstd_rand random;
    for (Rows* each : {&seeds, &coins}) {
      std::generate(each->bytes.begin(), each->bytes.end(), std::ref(random));
    }
  }

  [[nodiscard]] const tkem_kem* kem() const { return kem_.get(); }
  void keygen() { require_ok(tkem_keygen(kem(), &pk.out, &sk.out, &seeds.in, nullptr)); }
  void encaps() { require_ok(tkem_encaps(kem(), &ct.out, &sent.out, &pk.in, &coins.in, nullptr)); }
  void decaps() { require_ok(tkem_decaps(kem(), &received.out, &sk.in, &ct.in, nullptr)); }

  Rows seeds = rows(TKEM_KEYGEN_COIN_BYTES);
  Rows coins = rows(TKEM_ENCAPS_COIN_BYTES);
  Rows pk = rows(TKEM_PUBLIC_KEY_BYTES);
  Rows sk = rows(TKEM_SECRET_KEY_BYTES);
  Rows ct = rows(TKEM_CIPHERTEXT_BYTES);
  Rows sent = rows(TKEM_SHARED_SECRET_BYTES);
  Rows received = rows(TKEM_SHARED_SECRET_BYTES);

 private:
  static tkem_kem* opened(const char* scheme, const char* device) {
    tkem_kem* kem = nullptr;
    require_ok(tkem_open(&kem, scheme, device, 1));
    return kem;
  }

  [[nodiscard]] Rows rows(tkem_size size) const {
    return {count_, tkem_scheme_size(tkem_kem_scheme(kem()), size)};
  }
};
