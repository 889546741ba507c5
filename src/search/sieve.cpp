#include "search/sieve.hpp"

#include <algorithm>
#include <cstring>

#include "backend/stages/hash.hpp"
#include "backend/stages/saber.hpp"
#include "core/secret.hpp"

namespace tensorkem::search {
namespace {

constexpr size_t kHeadBytes = kSeedBytes + 16;
constexpr std::array<std::string_view, 6> kNames{"LightSaber", "Saber",      "FireSaber",
                                                 "ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"};

}  // namespace

Sieve::Sieve(const Scheme& scheme) : scheme_(scheme) {
  const size_t place = std::ranges::find(kNames, scheme.description().name) - kNames.begin();
  if (place == kNames.size()) {
    fail(TKEM_INVALID_ARGUMENT, "seeds can be searched for LightSaber, Saber, FireSaber and ML-KEM",
         ", not for ", scheme.description().name);
  }
  if (place < SiftSaber::kSets) {
    saber_set_ = place;
  } else {
    rank_ = static_cast<int>(place - SiftSaber::kSets) + 2;
  }
}

size_t Sieve::record_bytes() const {
  return kHeadBytes + (is_saber() ? saber().matrix_bytes() : 0);
}

size_t Sieve::room_bytes() const { return is_saber() ? SiftSaber::room_bytes(saber()) : 0; }

void Sieve::write_records(Target cpu, Out records, In bases, In public_keys, size_t count) const {
  const In matrix_seeds = public_keys.last(kSeedBytes);
  Tile tile(cpu, {count}, {}, nullptr, {});
  tile.run(Copy{{bases, (is_saber() ? public_keys : matrix_seeds).first(8)},
                records.first(kSeedBytes + 8)});
  tile.run(Fill{0xFF, lowest_in(records)});
  if (is_saber()) tile.run(Hash{keccak::kShake128, {matrix_seeds}, {records.from(kHeadBytes)}});
}

bool Sieve::confirms(Target cpu, const Seed& seed, In record, In public_key) const {
  const In coins{reinterpret_cast<const uint8_t*>(seed.data()), kSeedBytes};
  const auto derive = [&](Tile& tile) {
    const Out key = tile.scratch(public_key.width);
    const Out secret = tile.scratch(scheme_.sizes().pke_secret_key);
    if (!is_saber()) {
      scheme_.pke_keygen(tile, key, secret, coins);
      return key;
    }
    const Out noise = tile.scratch(saber().vector_bytes(saber().mu));
    const Out b = key.first(key.width - kSeedBytes);
    tile.run(Hash{keccak::kShake128, {coins}, {noise}});
    tile.run(saber::DeriveKeys{saber_set_, record.from(kHeadBytes), noise, b, secret});
    return b;
  };
  Tile rehearsal;
  derive(rehearsal);
  const SecretBuffer scratch(rehearsal.footprint().total());
  Tile tile(cpu, {1}, {}, scratch.data(), rehearsal.footprint());
  const Out key = derive(tile);
  return std::memcmp(key[0], public_key[0], key.width) == 0;
}

void Sieve::sift(Tile& tile, Seeds seeds, Out records, Out room) const {
  seeds.bases = records.first(kSeedBytes);
  seeds.clues = records.slice(kSeedBytes, 8);
  seeds.lowest = lowest_in(records);
  if (!is_saber()) return tile.run(SiftMlKem{rank_, seeds});
  tile.run(SiftSaber{saber_set_, seeds, records.from(kHeadBytes), room});
}

}  // namespace tensorkem::search
