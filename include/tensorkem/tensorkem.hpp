// A thin C++20 wrapper over the C ABI: handles that close themselves, and exceptions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "tensorkem/tensorkem.h"

namespace tkem {

class Error : public std::runtime_error {
 public:
  Error(tkem_result code, const char* message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] tkem_result code() const { return code_; }

 private:
  tkem_result code_;
};

// Failed items throw as well, unless `call` has a status array to report them in.
inline void check(tkem_result result, const tkem_call* call = nullptr) {
  const bool reported = result == TKEM_INVALID_ITEMS && call != nullptr && call->status != nullptr;
  if (result != TKEM_OK && !reported) throw Error(result, tkem_last_error());
}

// Packed rows in host memory, which are wiped when they are freed.
class Rows {
 public:
  Rows(size_t rows, size_t width) : rows_(rows), width_(width) {
    if (width != 0 && rows > bytes_.max_size() / width) throw std::length_error("too many rows");
    bytes_.resize(rows * width);
  }

  [[nodiscard]] size_t size() const { return rows_; }
  std::span<uint8_t> operator[](size_t row) { return {&bytes_[row * width_], width_}; }
  std::span<const uint8_t> operator[](size_t row) const { return {&bytes_[row * width_], width_}; }
  bool operator==(const Rows&) const = default;  // Not in constant time.

  // NOLINTBEGIN(google-explicit-constructor)
  operator tkem_input() const { return {bytes_.data(), rows_, width_, 0, TKEM_HOST}; }
  operator tkem_output() & { return {bytes_.data(), rows_, width_, 0, TKEM_HOST}; }
  // NOLINTEND(google-explicit-constructor)

 private:
  template <class T>
  struct Wiping : std::allocator<T> {
    template <class U>
    struct rebind {
      using other = Wiping<U>;
    };
    void deallocate(T* data, size_t count) {
      for (size_t i = 0; i < count; ++i) static_cast<volatile T*>(data)[i] = 0;
      std::allocator<T>::deallocate(data, count);
    }
  };

  size_t rows_;
  size_t width_;
  std::vector<uint8_t, Wiping<uint8_t>> bytes_;
};

struct KeyPairs {
  Rows public_keys;
  Rows secret_keys;
};

struct Encapsulations {
  Rows ciphertexts;
  Rows shared_secrets;
};

// The short calls allocate host results. The long ones are those of the C ABI.
class Kem {
 public:
  explicit Kem(const char* scheme, const char* device = "auto", unsigned threads = 0) {
    tkem_kem* kem = nullptr;
    check(tkem_open(&kem, scheme, device, threads));
    handle_.reset(kem);
  }

  [[nodiscard]] const tkem_kem* get() const { return handle_.get(); }
  [[nodiscard]] size_t size(tkem_size which) const {
    return tkem_scheme_size(tkem_kem_scheme(get()), which);
  }
  [[nodiscard]] Rows rows(size_t count, tkem_size which) const { return {count, size(which)}; }

  [[nodiscard]] KeyPairs keygen(size_t count) const {
    KeyPairs made{rows(count, TKEM_PUBLIC_KEY_BYTES), rows(count, TKEM_SECRET_KEY_BYTES)};
    keygen(made.public_keys, made.secret_keys);
    return made;
  }
  [[nodiscard]] Encapsulations encaps(const tkem_input& public_keys) const {
    Encapsulations made{rows(public_keys.rows, TKEM_CIPHERTEXT_BYTES),
                        rows(public_keys.rows, TKEM_SHARED_SECRET_BYTES)};
    encaps(made.ciphertexts, made.shared_secrets, public_keys);
    return made;
  }
  [[nodiscard]] Rows decaps(const tkem_input& secret_keys, const tkem_input& ciphertexts) const {
    Rows secrets = rows(ciphertexts.rows, TKEM_SHARED_SECRET_BYTES);
    decaps(secrets, secret_keys, ciphertexts);
    return secrets;
  }

  void keygen(const tkem_output& public_keys, const tkem_output& secret_keys,
              const tkem_input* coins = nullptr, const tkem_call* call = nullptr) const {
    check(tkem_keygen(get(), &public_keys, &secret_keys, coins, call), call);
  }
  void encaps(const tkem_output& ciphertexts, const tkem_output& shared_secrets,
              const tkem_input& public_keys, const tkem_input* coins = nullptr,
              const tkem_call* call = nullptr) const {
    check(tkem_encaps(get(), &ciphertexts, &shared_secrets, &public_keys, coins, call), call);
  }
  void decaps(const tkem_output& shared_secrets, const tkem_input& secret_keys,
              const tkem_input& ciphertexts, const tkem_call* call = nullptr) const {
    check(tkem_decaps(get(), &shared_secrets, &secret_keys, &ciphertexts, call), call);
  }

 private:
  std::unique_ptr<tkem_kem, void (*)(tkem_kem*)> handle_{nullptr, tkem_close};
};

class PreparedKeys {
 public:
  PreparedKeys(const Kem& kem, tkem_key_kind kind, bool expand = true) {
    tkem_keys* keys = nullptr;
    check(tkem_keys_create(&keys, kem.get(), kind, static_cast<int>(expand)));
    handle_.reset(keys);
  }

  [[nodiscard]] tkem_keys* get() const { return handle_.get(); }
  [[nodiscard]] size_t size() const { return tkem_keys_count(get()); }

  // These three change nothing and throw if one item is bad. `append` gives the first new index.
  size_t append(const tkem_input& keys, const tkem_call* call = nullptr) {
    size_t first = 0;
    check(tkem_keys_append(handle_.get(), &first, &keys, call));
    return first;
  }
  void replace(const tkem_input& index, const tkem_input& keys, const tkem_call* call = nullptr) {
    check(tkem_keys_replace(handle_.get(), &index, &keys, call));
  }
  void wipe(const tkem_input& index, const tkem_call* call = nullptr) {
    check(tkem_keys_wipe(handle_.get(), &index, call));
  }

  void encaps(const tkem_output& ciphertexts, const tkem_output& shared_secrets,
              const tkem_input* index = nullptr, const tkem_input* coins = nullptr,
              const tkem_call* call = nullptr) const {
    check(tkem_encaps_prepared(get(), &ciphertexts, &shared_secrets, index, coins, call), call);
  }
  void decaps(const tkem_output& shared_secrets, const tkem_input* index,
              const tkem_input& ciphertexts, const tkem_call* call = nullptr) const {
    check(tkem_decaps_prepared(get(), &shared_secrets, index, &ciphertexts, call), call);
  }

 private:
  std::unique_ptr<tkem_keys, void (*)(tkem_keys*)> handle_{nullptr, tkem_keys_destroy};
};

}  // namespace tkem
