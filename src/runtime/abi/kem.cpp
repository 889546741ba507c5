// The C ABI: key encapsulation and the encryption layer. Each call is one job.
#include "runtime/abi/boundary.hpp"
#include "runtime/batch_keys.hpp"
#include "runtime/registry.hpp"

using namespace tensorkem;

namespace {

constexpr Secrecy kPublic = Secrecy::kPublic;
constexpr Secrecy kSecret = Secrecy::kSecret;

// What key generation is for the KEM, and for the encryption layer.
struct Keygen {
  void (Scheme::*recipe)(Tile&, Out, Out, In) const;
  size_t Sizes::*secret_key;
  size_t Sizes::*coins;
};

tkem_result generate(const Keygen& layer, const tkem_kem* kem, const tkem_output* public_keys,
                     const tkem_output* secret_keys, const tkem_input* coins,
                     const tkem_call* call) {
  return guarded([&] {
    const Scheme& scheme = required(kem, "kem").scheme;
    const Sizes& size = scheme.sizes();
    Job job(Operation::kKeygen, call, false);
    const Slot pk = job.output("public keys", public_keys, size.public_key, kPublic);
    const Slot sk = job.output("secret keys", secret_keys, size.*layer.secret_key, kSecret);
    const Slot given = job.optional_input("coins", coins, size.*layer.coins, kSecret);
    const Randomness& random = job.randomness("keygen");
    job.set_recipe([&](Tile& tile, const Views& v) {
      (scheme.*layer.recipe)(tile, v[pk], v[sk], random.coins(tile, v[given], size.*layer.coins));
    });
    kem->device->run(job);
  });
}

}  // namespace

tkem_result tkem_open(tkem_kem** kem, const char* scheme, const char* device, unsigned threads) {
  return guarded([&] {
    required(kem, "kem") = nullptr;
    *kem = new tkem_kem{find_scheme(&required(scheme, "scheme")),
                        std::make_shared<Device>(device == nullptr ? "auto" : device, threads)};
  });
}

void tkem_close(tkem_kem* kem) { delete kem; }

const tkem_scheme* tkem_kem_scheme(const tkem_kem* kem) {
  return kem == nullptr ? nullptr : handle_of(kem->scheme);
}

const char* tkem_kem_device(const tkem_kem* kem) {
  return kem == nullptr ? "" : kem->device->name().c_str();
}

tkem_result tkem_keygen(const tkem_kem* kem, const tkem_output* public_keys,
                        const tkem_output* secret_keys, const tkem_input* coins,
                        const tkem_call* call) {
  return generate({&Scheme::keygen, &Sizes::secret_key, &Sizes::keygen_coins}, kem, public_keys,
                  secret_keys, coins, call);
}

tkem_result tkem_encaps(const tkem_kem* kem, const tkem_output* ciphertexts,
                        const tkem_output* shared_secrets, const tkem_input* public_keys,
                        const tkem_input* coins, const tkem_call* call) {
  return guarded([&] {
    const Scheme& scheme = required(kem, "kem").scheme;
    const Sizes& size = scheme.sizes();
    Job job(is_one_key(public_keys) ? Operation::kEncapsPrepared : Operation::kEncaps, call, true);
    const Slot ct = job.aligned_to(size.ciphertext_alignment, job.output("ciphertexts", ciphertexts,
                                                                         size.ciphertext, kPublic));
    const Slot ss = job.output("shared secrets", shared_secrets, size.shared_secret, kSecret);
    BatchKeys pk(job, KeyKind(scheme, TKEM_PUBLIC_KEYS), public_keys);
    const Slot given = job.optional_input("coins", coins, size.encaps_coins, kSecret);
    const Randomness& random = job.randomness("encaps");
    job.set_recipe([&](Tile& tile, const Views& v) {
      scheme.encaps(tile, v[ct], v[ss], pk.in(v), random.coins(tile, v[given], size.encaps_coins));
      random.spoil_failures(tile, v[ss], v[ct]);
    });
    pk.run(*kem->device);
  });
}

tkem_result tkem_decaps(const tkem_kem* kem, const tkem_output* shared_secrets,
                        const tkem_input* secret_keys, const tkem_input* ciphertexts,
                        const tkem_call* call) {
  return guarded([&] {
    const Scheme& scheme = required(kem, "kem").scheme;
    const Sizes& size = scheme.sizes();
    Job job(is_one_key(secret_keys) ? Operation::kDecapsPrepared : Operation::kDecaps, call, true);
    const Slot ss = job.output("shared secrets", shared_secrets, size.shared_secret, kSecret);
    BatchKeys sk(job, KeyKind(scheme, TKEM_SECRET_KEYS), secret_keys);
    const Slot ct = job.input("ciphertexts", ciphertexts, size.ciphertext, kPublic);
    const Randomness& random = job.randomness("decaps");
    job.set_recipe([&](Tile& tile, const Views& v) {
      scheme.decaps(tile, v[ss], sk.in(v), v[ct]);
      random.spoil_failures(tile, v[ss], {});
    });
    sk.run(*kem->device);
  });
}

tkem_result tkem_pke_keygen(const tkem_kem* kem, const tkem_output* public_keys,
                            const tkem_output* secret_keys, const tkem_input* coins,
                            const tkem_call* call) {
  return generate({&Scheme::pke_keygen, &Sizes::pke_secret_key, &Sizes::pke_keygen_coins}, kem,
                  public_keys, secret_keys, coins, call);
}

tkem_result tkem_pke_random_messages(const tkem_kem* kem, const tkem_output* messages,
                                     const tkem_call* call) {
  return guarded([&] {
    const Scheme& scheme = required(kem, "kem").scheme;
    const Sizes& size = scheme.sizes();
    Job job(Operation::kOther, call, false);
    const Slot m = job.output("messages", messages, size.pke_message, kSecret);
    const Randomness& random = job.randomness("plains");
    job.set_recipe([&](Tile& tile, const Views& v) {
      scheme.pke_message(tile, v[m], random.coins(tile, {}, size.pke_message_coins));
    });
    kem->device->run(job);
  });
}

tkem_result tkem_pke_encrypt(const tkem_kem* kem, const tkem_output* ciphertexts,
                             const tkem_input* public_keys, const tkem_input* messages,
                             const tkem_input* coins, const tkem_call* call) {
  return guarded([&] {
    const Scheme& scheme = required(kem, "kem").scheme;
    const Sizes& size = scheme.sizes();
    Job job(Operation::kEncrypt, call, true);
    const Slot ct = job.output("ciphertexts", ciphertexts, size.pke_ciphertext, kPublic);
    const Slot pk = job.shareable_input("public keys", public_keys, size.public_key, kPublic);
    const Slot m = job.input("messages", messages, size.pke_message, kSecret);
    const Slot given = job.optional_input("coins", coins, size.pke_encrypt_coins, kSecret);
    const Randomness& random = job.randomness("cipher");
    job.set_recipe([&](Tile& tile, const Views& v) {
      scheme.pke_encrypt(tile, v[ct], v[pk], v[m],
                         random.coins(tile, v[given], size.pke_encrypt_coins));
      random.spoil_failures(tile, {}, v[ct]);
    });
    kem->device->run(job);
  });
}

tkem_result tkem_pke_decrypt(const tkem_kem* kem, const tkem_output* messages,
                             const tkem_input* secret_keys, const tkem_input* ciphertexts,
                             const tkem_call* call) {
  return guarded([&] {
    const Scheme& scheme = required(kem, "kem").scheme;
    const Sizes& size = scheme.sizes();
    Job job(Operation::kDecrypt, call, true);
    const Slot m = job.output("messages", messages, size.pke_message, kSecret);
    const Slot sk = job.shareable_input("secret keys", secret_keys, size.pke_secret_key, kSecret);
    const Slot ct = job.input("ciphertexts", ciphertexts, size.pke_ciphertext, kPublic);
    const Randomness& random = job.randomness("decaps");
    job.set_recipe([&](Tile& tile, const Views& v) {
      scheme.pke_decrypt(tile, v[m], v[sk], v[ct]);
      random.spoil_failures(tile, v[m], {});
    });
    kem->device->run(job);
  });
}
