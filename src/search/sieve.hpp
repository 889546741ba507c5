// What a search needs to know of a scheme: how to sift its seeds, and how to confirm one.
#pragma once

#include "backend/stages/search.hpp"
#include "schemes/scheme.hpp"

namespace tensorkem::search {

class Sieve {
 public:
  // Refuses a scheme that cannot be searched.
  explicit Sieve(const Scheme& scheme);

  // A search's record is its base, its clue, its lowest rank and, for Saber, its matrix.
  [[nodiscard]] size_t record_bytes() const;
  [[nodiscard]] static Out lowest_in(Out records) { return records.slice(kSeedBytes + 8, 8); }
  // On a card, each search also needs this much public scratch.
  [[nodiscard]] size_t room_bytes() const;

  // These two work on the CPU.
  void write_records(Target cpu, Out records, In bases, In public_keys, size_t count) const;
  [[nodiscard]] bool confirms(Target cpu, const Seed& seed, In record, In public_key) const;

  // `seeds` gives the ranks, and gets its views from the records.
  void sift(Tile& tile, Seeds seeds, Out records, Out room) const;

 private:
  [[nodiscard]] bool is_saber() const { return rank_ == 0; }
  [[nodiscard]] const saber::Parameters& saber() const { return saber::kSets[saber_set_]; }

  const Scheme& scheme_;
  size_t saber_set_ = 0;
  int rank_ = 0;  // ML-KEM's k.
};

}  // namespace tensorkem::search
