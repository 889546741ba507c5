// The C ABI: key refresh. The names are those of docs/key-refresh.md.
#include "abi/refresh.h"

#include <algorithm>

#include "abi/boundary.hpp"
#include "primitives/aead/stages.hpp"
#include "primitives/kdf/stages.hpp"
#include "primitives/sha2/stages.hpp"
#include "runtime/texts.hpp"

using namespace tensorkem;

namespace {

using kdf::Hkdf;
using kdf::Piece;

constexpr size_t kHashBytes = 32;  // Also of a psk, a tag, an offer's nonce and an AES key.
constexpr size_t kLinkKeyBytes = 2 * kHashBytes;
constexpr size_t kEpochBytes = 4;
constexpr size_t kSeqBytes = 4;
constexpr size_t kHeaderBytes = 2 + kEpochBytes;
constexpr size_t kRecordHeaderBytes = kHeaderBytes + kSeqBytes;
constexpr size_t kDirectionBytes = kHashBytes + aead::kNonceBytes;
constexpr size_t kMaterialBytes = kHashBytes + 2 * kDirectionBytes;
constexpr uint8_t kVersion = 1;
constexpr uint8_t kKeyType = 3;

// There is too little work for each byte to be worth the way to a GPU.
void run_on_the_cpu(Job& job) {
  static const Device& cpu = *new Device("cpu", 0);  // Threads may outlive us.
  cpu.run(job);
}

// For rows whose width follows from the scheme or the payload.
Slot input_of_at_least(size_t least, Job& job, const char* name, const tkem_input* rows,
                       Secrecy secrecy) {
  return job.input(name, rows, std::max(required(rows, name).width, least), secrecy);
}

void hmac(Recorder& plan, const char* name, Out tag, In key, const Piece& message) {
  plan.add(name, Hkdf{Hkdf::Step::kExtract, kHashBytes, key, {message}, tag});
}

void hkdf(Recorder& plan, Out output, In salt, In secret, In info) {
  const Out key = plan.scratch(kHashBytes);
  hmac(plan, "extract", key, salt, Piece("", {secret}));
  plan.add("expand", Hkdf{Hkdf::Step::kExpand, kHashBytes, key, {Piece("", {info})}, output});
}

In auth_of(In link) { return link.first(kHashBytes); }
In body_of(In message) { return message.first(message.width - kHashBytes); }

void write_tag(Recorder& plan, Out message, In link) {
  hmac(plan, "tag", message.last(kHashBytes), auth_of(link), Piece("", {body_of(message)}));
}

// Seals or opens, as the job can fail or not.
void crypt(Job& job, const tkem_output* output, const tkem_input* materials,
           const tkem_input* input, bool up) {
  const bool opening = job.can_fail();
  const size_t least = kRecordHeaderBytes + (opening ? aead::kTagBytes : 0);
  const Slot from = input_of_at_least(least, job, "records", input, Secrecy::kSecret);
  const size_t width = opening ? input->width - aead::kTagBytes : input->width + aead::kTagBytes;
  const Slot to = job.output("results", output, width, Secrecy::kSecret);
  const Slot material = job.input("materials", materials, kMaterialBytes, Secrecy::kSecret);
  const size_t key_at = kHashBytes + (up ? 0 : kDirectionBytes);

  // nonce = iv XOR seq
  const PaddedRows nonces(job.count(), aead::kNonceBytes);
  auto* next = static_cast<uint8_t*>(nonces.output().data);
  const Views given = job.views_at(TKEM_HOST);
  if (job.gpu() != TKEM_HOST) fail(TKEM_INVALID_ARGUMENT, "expected rows in host memory");
  for (size_t item = 0; item < job.count(); ++item) {
    next = std::copy_n(given[material][item] + key_at + kHashBytes, aead::kNonceBytes, next);
    const uint8_t* const seq = given[from][item] + kHeaderBytes;
    std::transform(seq, seq + kSeqBytes, next - kSeqBytes, next - kSeqBytes, std::bit_xor());
  }
  const tkem_input nonce_rows = nonces.input();
  const Slot nonce = job.input("nonces", &nonce_rows, aead::kNonceBytes, Secrecy::kSecret);

  const auto recipe = [&](Recorder& plan, const Views& v) {
    const In header = v[from].first(kRecordHeaderBytes);
    plan.add("header", Copy{{header}, v[to].first(kRecordHeaderBytes)});
    plan.add("AES-GCM", aead::Crypt{.cipher = aead::Cipher::kAes256Gcm,
                                    .key = v[material].slice(key_at, kHashBytes),
                                    .nonce = v[nonce],
                                    .aad = {header},
                                    .input = {v[from].from(kRecordHeaderBytes)},
                                    .output = v[to].from(kRecordHeaderBytes),
                                    .status = opening ? plan.status() : Out{}});
  };
  job.set_recipe(recipe, form_of(opening, up));
  run_on_the_cpu(job);
}

}  // namespace

tkem_result tkem_refresh_link(const tkem_output* links, const tkem_input* psks,
                              const tkem_input* contexts) {
  return guarded([&] {
    Job job(Operation::kOther, nullptr, false);
    const Slot context = input_of_at_least(1, job, "contexts", contexts, Secrecy::kPublic);
    const Slot psk = job.input("psks", psks, kHashBytes, Secrecy::kSecret);
    const Slot link = job.output("links", links, kLinkKeyBytes + contexts->width, Secrecy::kSecret);
    job.set_recipe([&](Recorder& plan, const Views& v) {
      hkdf(plan, v[link].first(kLinkKeyBytes), {}, v[psk], v[context]);
      plan.add("context", Copy{{v[context]}, v[link].from(kLinkKeyBytes)});
    });
    run_on_the_cpu(job);
  });
}

tkem_result tkem_refresh_tag(const tkem_output* messages, const tkem_input* links,
                             const tkem_input* bodies) {
  return guarded([&] {
    Job job(Operation::kOther, nullptr, false);
    const Slot body = input_of_at_least(kHeaderBytes, job, "bodies", bodies, Secrecy::kPublic);
    const Slot link = input_of_at_least(kLinkKeyBytes, job, "links", links, Secrecy::kSecret);
    const Slot message =
        job.output("messages", messages, bodies->width + kHashBytes, Secrecy::kPublic);
    job.set_recipe([&](Recorder& plan, const Views& v) {
      plan.add("body", Copy{{v[body]}, v[message].first(v[body].width)});
      write_tag(plan, v[message], v[link]);
    });
    run_on_the_cpu(job);
  });
}

tkem_result tkem_refresh_verify(const tkem_input* links, const tkem_input* messages,
                                const tkem_call* call) {
  return guarded([&] {
    Job job(Operation::kOther, call, true);
    const Slot message =
        input_of_at_least(kHeaderBytes + kHashBytes, job, "messages", messages, Secrecy::kPublic);
    const Slot link = input_of_at_least(kLinkKeyBytes, job, "links", links, Secrecy::kSecret);
    job.set_recipe([&](Recorder& plan, const Views& v) {
      const Out tag = plan.scratch(kHashBytes);
      hmac(plan, "tag", tag, auth_of(v[link]), Piece("", {body_of(v[message])}));
      plan.add("compare", RequireEqual{tag, v[message].last(kHashBytes), plan.status()});
    });
    run_on_the_cpu(job);
  });
}

tkem_result tkem_refresh_agree(const tkem_output* materials, const tkem_output* keys,
                               const tkem_input* links, const tkem_input* epochs,
                               const tkem_input* offered, const tkem_input* ciphertexts,
                               const tkem_input* secrets) {
  return guarded([&] {
    Job job(Operation::kOther, nullptr, false);
    const Slot material = job.output("materials", materials, kMaterialBytes, Secrecy::kSecret);
    const Slot link = input_of_at_least(kLinkKeyBytes + 1, job, "links", links, Secrecy::kSecret);
    const Slot epoch = job.input("epochs", epochs, kEpochBytes, Secrecy::kPublic);
    const Slot offer = input_of_at_least(kHashBytes, job, "offered", offered, Secrecy::kPublic);
    const Slot ct = input_of_at_least(1, job, "ciphertexts", ciphertexts, Secrecy::kPublic);
    const Slot secret = input_of_at_least(1, job, "secrets", secrets, Secrecy::kSecret);
    const size_t key_bytes = kHeaderBytes + 2 * kHashBytes + ciphertexts->width;
    const Slot key = job.output("keys", keys, key_bytes, Secrecy::kPublic);
    job.set_recipe([&](Recorder& plan, const Views& v) {
      // SHA-256(context || epoch || nonce || pk || ct)
      const In context = v[link].from(kLinkKeyBytes);
      const Out start = plan.public_scratch(context.width + kEpochBytes);
      const Out transcript = plan.public_scratch(kHashBytes);
      plan.add("start", Copy{{context, v[epoch]}, start});
      plan.add("transcript", Sha2{256, {start, v[offer], v[ct]}, {transcript}});

      // Of the key `confirm`, only the one tag that it makes is kept.
      const Out derived = plan.scratch(kMaterialBytes);
      hkdf(plan, derived, v[link].slice(kHashBytes, kHashBytes), v[secret], transcript);
      hmac(plan, "ACK", v[material].first(kHashBytes), derived.first(kHashBytes),
           Piece("\1\4", {v[epoch]}));
      plan.add("keys", Copy{{derived.from(kHashBytes)}, v[material].from(kHashBytes)});

      plan.add("version", Fill{kVersion, v[key].first(1)});
      plan.add("type", Fill{kKeyType, v[key].slice(1, 1)});
      plan.add("KEY", Copy{{v[epoch], v[offer].first(kHashBytes), v[ct]},
                           v[key].slice(2, v[key].width - 2 - kHashBytes)});
      write_tag(plan, v[key], v[link]);
    });
    run_on_the_cpu(job);
  });
}

tkem_result tkem_refresh_seal(const tkem_output* records, const tkem_input* materials,
                              const tkem_input* open_records, int up) {
  return guarded([&] {
    Job job(Operation::kOther, nullptr, false);
    crypt(job, records, materials, open_records, up != 0);
  });
}

tkem_result tkem_refresh_open(const tkem_output* open_records, const tkem_input* materials,
                              const tkem_input* records, int up, const tkem_call* call) {
  return guarded([&] {
    Job job(Operation::kOther, call, true);
    crypt(job, open_records, materials, records, up != 0);
  });
}
