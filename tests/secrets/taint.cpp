// Runs schemes under Valgrind with their secrets marked as undefined, which makes an error of every
// branch and address that depends on one. Secret keys are marked whole, public parts and all.
//
//     valgrind --error-exitcode=3 taint DEVICE KEYS ITEMS [NAME...]
//
// Each scheme makes KEYS key pairs, and an exchange with each. It then prepares them, for ITEMS
// exchanges more. A NAME is a scheme, "products", "hpke", "refresh", or "branch" or "index", which
// misuse a secret and so must fail. With no NAME it runs all that must pass.
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#include <cstdio>
#include <string>

#include "abi/refresh.h"
#include "builtins.hpp"
#include "exchange.hpp"
#include "tensorkem/hpke.h"
#include "tensorkem/ring.h"

// The library binds to this, so its own seeds are secrets too.
[[gnu::visibility("default")]] ssize_t getrandom(void* data, size_t bytes, unsigned flags) {
  const ssize_t got = syscall(SYS_getrandom, data, bytes, flags);
  VALGRIND_MAKE_MEM_UNDEFINED(data, bytes);
  return got;
}

namespace {

void hide(const Rows& rows) { VALGRIND_MAKE_MEM_UNDEFINED(rows.bytes.data(), rows.bytes.size()); }
void show(const Rows& rows) { VALGRIND_MAKE_MEM_DEFINED(rows.bytes.data(), rows.bytes.size()); }

// A mark that got lost on the way would have left the later steps unchecked.
void show_result(const Rows& rows) {
  std::vector<unsigned char> marks(rows.bytes.size());
  if (VALGRIND_GET_VBITS(rows.bytes.data(), marks.data(), marks.size()) != 1 ||
      *std::max_element(marks.end() - 2, marks.end()) == 0) {
    throw std::runtime_error("a result is not marked: is this running under Valgrind?");
  }
  show(rows);
}

void require_agreement(const Exchange& exchange) {
  show_result(exchange.sent);
  show_result(exchange.received);
  if (exchange.sent.bytes != exchange.received.bytes) throw std::runtime_error("secrets differ");
}

void run(Exchange& exchange) {
  hide(exchange.seeds);
  exchange.keygen();
  show(exchange.pk);
  hide(exchange.coins);
  exchange.encaps();
  show(exchange.ct);
  hide(exchange.sk);
  exchange.decaps();
}

auto prepared(const Exchange& owner, tkem_key_kind kind, const Rows& keys) {
  tkem_keys* table = nullptr;
  require_ok(tkem_keys_create(&table, owner.kem(), kind, 1));
  hide(owner.sk);  // The last call has declassified its public parts.
  require_ok(tkem_keys_append(table, nullptr, &keys.in, nullptr));
  return std::unique_ptr<tkem_keys, decltype(&tkem_keys_destroy)>(table, tkem_keys_destroy);
}

void run_prepared(Exchange& exchange, const Exchange& owner) {
  std::vector<int32_t> rows(exchange.ct.rows);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<int32_t>(i % owner.pk.rows);
  const tkem_input index{rows.data(), rows.size(), sizeof(int32_t)};
  require_ok(tkem_encaps_prepared(prepared(owner, TKEM_PUBLIC_KEYS, owner.pk).get(),
                                  &exchange.ct.out, &exchange.sent.out, &index, nullptr, nullptr));
  show(exchange.ct);
  require_ok(tkem_decaps_prepared(prepared(owner, TKEM_SECRET_KEYS, owner.sk).get(),
                                  &exchange.received.out, &index, &exchange.ct.in, nullptr));
}

void multiply(tkem_product* product, const Rows& left, const Rows& right, const Rows& results) {
  hide(left);
  hide(right);
  require_ok(tkem_multiply(product, &results.out, &left.in, &right.in, nullptr));
  tkem_product_close(product);
  show_result(results);
}

void run_products(const char* device, size_t items) {
  constexpr size_t kN = 48;
  tkem_product* product = nullptr;
  for (const size_t q : {3329, 8192, 65521}) {
    for (const tkem_number right : {TKEM_UINT16, TKEM_INT8}) {
      const size_t bytes = right == TKEM_INT8 ? 1 : 2;
      for (const char* ring : {"x^n+1", "x^n-1", "x^n-x^(n/2)+1"}) {
        const tkem_ring_shape shape{ring, kN, q, 1, 2, right};
        require_ok(tkem_product_open_ring(&product, &shape, device, 1, nullptr));
        multiply(product, {items, 4 * kN}, {items, 2 * bytes * kN}, {items, 2 * kN});
      }
      const tkem_matrix_shape shape{q, 3, kN, 5, TKEM_UINT16, right};
      require_ok(tkem_product_open_matrix(&product, &shape, device, 1));
      multiply(product, {items, 6 * kN}, {items, 5 * bytes * kN}, {items, 30});
    }
  }
}

// Every KDF and AEAD, with a secret message, key and PSK. The last item is then forged.
void run_hpke(const char* device, size_t items) {
  Exchange keys("ML-KEM-512", device, items);
  hide(keys.seeds);
  keys.keygen();
  show(keys.pk);
  const Rows psk{items, 40};
  const Rows label{1, 5};
  const Rows exported{items, 70};
  const auto run_suite = [&](unsigned kdf, unsigned aead, size_t bytes) {
    const Rows messages{items, bytes};
    Rows sealed{items, keys.ct.width + bytes + TKEM_HPKE_TAG_BYTES};
    tkem_hpke hpke{sizeof hpke, kdf, aead, keys.kem(), &keys.pk.in};
    hpke.aad = hpke.psk_id = {label.in};
    hpke.psk = {psk.in};
    hide(psk);
    hide(messages);
    const tkem_texts plain_in{messages.in};
    const tkem_texts sealed_in{sealed.in};
    const tkem_texts_output plain_out{messages.out};
    const tkem_texts_output sealed_out{sealed.out};
    require_ok(tkem_hpke_seal(&hpke, &sealed_out, &exported.out, &plain_in, nullptr, nullptr));
    show_result(sealed);
    hpke.keys = &keys.seeds.in;
    sealed.bytes.back() ^= items > 1 ? 1 : 0;
    const tkem_result result =
        tkem_hpke_open(&hpke, &plain_out, &exported.out, &sealed_in, nullptr);
    if (result != (items > 1 ? TKEM_INVALID_ITEMS : TKEM_OK))
      throw std::runtime_error("no round trip");
    show_result(exported);
  };
  run_suite(TKEM_HKDF_SHA256, TKEM_AES_256_GCM, 37);
  run_suite(TKEM_HKDF_SHA384, TKEM_AES_128_GCM, 16 << 10);
  run_suite(TKEM_SHAKE256, TKEM_CHACHA20_POLY1305, 70);
  run_suite(TKEM_SHAKE128, TKEM_CHACHA20_POLY1305, 16 << 10);
}

// From a secret PSK and shared secret to a record that is sealed and opened. Always on the CPU.
void run_refresh(size_t items) {
  const Rows psk{items, 32}, secret{items, 32}, open{items, 40}, epoch{items, 4};
  const Rows link{items, 104}, material{items, 120}, key{items, 110};
  const Rows record{items, 56}, opened{items, 40};
  hide(psk);
  hide(secret);
  require_ok(tkem_refresh_link(&link.out, &psk.in, &open.in));
  require_ok(tkem_refresh_agree(&material.out, &key.out, &link.in, &epoch.in, &open.in, &open.in,
                                &secret.in));
  show_result(key);
  require_ok(tkem_refresh_verify(&link.in, &key.in, nullptr));
  require_ok(tkem_refresh_seal(&record.out, &material.in, &open.in, 1));
  show_result(record);
  require_ok(tkem_refresh_open(&opened.out, &material.in, &record.in, 1, nullptr));
  show_result(opened);
}

void misuse(const std::string& how, unsigned secret) {
  static volatile unsigned char table[256];
  if (how == "index") table[0] = table[secret];
  if (how == "branch" && secret % 2 == 0) table[0] = 1;
}

// For the GPU the misuse is in a kernel, after the secret has passed between two threads.
void run_planted(const std::string& how, const std::string& device) {
  Exchange exchange("ML-KEM-512", device.c_str(), 1);
  run(exchange);
  const unsigned secret = exchange.received.bytes[0];
  if (device != "cuda") return misuse(how, secret);
  static_cast<void>(simt::run_grid(1, simt::kLanes, [&] {
    const unsigned passed = __shfl_sync(~0U, threadIdx.x == 0 ? secret : 0, 0);
    if (threadIdx.x == 1) misuse(how, passed);
  }));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: taint DEVICE KEYS ITEMS [NAME...]");
  const char* const device = argv[1];
  const size_t keys = std::stoul(argv[2]);
  const size_t items = std::stoul(argv[3]);
  std::vector<std::string> names(argv + 4, argv + argc);
  if (names.empty()) {
    for (size_t i = 0; i < tkem_scheme_count(); ++i) {
      names.emplace_back(tkem_scheme_name(tkem_scheme_at(i)));
    }
    names.insert(names.end(), {"products", "hpke", "refresh"});
  }
  for (const std::string& name : names) {
    const unsigned errors = VALGRIND_COUNT_ERRORS;
    if (name == "branch" || name == "index") {
      run_planted(name, device);
    } else if (name == "products") {
      run_products(device, items);
    } else if (name == "hpke") {
      run_hpke(device, keys);
    } else if (name == "refresh") {
      run_refresh(keys);
    } else {
      Exchange first(name.c_str(), device, keys);
      run(first);
      require_agreement(first);
      Exchange second(name.c_str(), device, items);
      run_prepared(second, first);
      require_agreement(second);
    }
    if (VALGRIND_COUNT_ERRORS != errors) std::printf("%s fails on %s\n", name.c_str(), device);
  }
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
