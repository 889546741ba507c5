#include "runtime/batch_keys.hpp"

#include "runtime/cpu_runner.hpp"

namespace tensorkem {
namespace {

constexpr size_t kFewestItemsForPreparing = 4;  // With fewer, the vectors have lanes to spare.

}  // namespace

BatchKeys::BatchKeys(Job& job, const Scheme& scheme, tkem_key_kind kind, const tkem_input* packed)
    : job_(job),
      scheme_(scheme),
      secret_(kind == TKEM_SECRET_KEYS),
      packed_(packed),
      slot_(secret_ ? job.shareable_input("secret keys", packed, scheme.sizes().secret_key,
                                          Secrecy::kSecret)
                    : job.shareable_input("public keys", packed, scheme.sizes().public_key,
                                          Secrecy::kPublic)) {}

void BatchKeys::run(const Device& device) {
  device.run(job_, [&](tkem_place place) {
    if (place == TKEM_HOST && is_one_key(packed_) && job_.count() >= kFewestItemsForPreparing) {
      prepare_one(device.cpu());
    }
  });
}

// A bad key is left as it is, and then fails each item in the usual way.
void BatchKeys::prepare_one(Target cpu) {
  const size_t bytes =
      secret_ ? scheme_.sizes().secret_expansion : scheme_.sizes().public_expansion;
  memory_ = SecretBuffer(bytes);
  const Out expansion{memory_.data(), bytes, 0};
  Job once(Operation::kOther, nullptr, true);
  const Slot key = once.input("key", packed_, packed_->width, Secrecy::kSecret);
  once.set_recipe([&](Tile& tile, const Views& views) {
    secret_ ? scheme_.check_secret(tile, views[key]) : scheme_.check_public(tile, views[key]);
    secret_ ? scheme_.expand_secret(tile, expansion, views[key])
            : scheme_.expand_public(tile, expansion, views[key]);
  });
  checked_ = run_on_cpu(once, cpu, 1) == 0;
  if (checked_) expansion_ = expansion;
}

}  // namespace tensorkem
