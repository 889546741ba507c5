// The two rings in which key generation inverts, and one inversion for a whole tile of items.
#pragma once

#include "schemes/ntru/cpu/inverse.hpp"

namespace tensorkem::cpu::TKEM_ISA::ntru_ring {

// Digits modulo Phi, a field.
struct Modulo3 {
  static constexpr int kResidueBits = 3;  // A unit has one of these set, in some coefficient.
  const Ring& ring;

  void multiply(Polynomial& out, const Polynomial& a, const Polynomial& b) const {
    ring.multiply(out, a, b);
    ring.reduce_to_digits(out);
  }
  void invert(Polynomial& a) const { Inversion<3>(ring.n()).invert(a); }
  void read(Polynomial& a, const uint8_t* from) const { ring.read_digits(a, from); }
  void write(uint8_t* to, Polynomial& a) const { ring.write_digits(to, a); }
};

// Modulo q and Phi, where everything is a unit that is not zero modulo 2.
struct ModuloQ {
  static constexpr int kResidueBits = 1;
  const Ring& ring;

  void multiply(Polynomial& out, const Polynomial& a, const Polynomial& b) const {
    ring.multiply(out, a, b);
    ring.reduce_by_phi(out);
  }
  void invert(Polynomial& a) const {
    const Polynomial given = a;
    Inversion<2>(ring.n()).invert(a);
    ring.refine_inverse(a, given);
    ring.reduce_by_phi(a);
  }
  void read(Polynomial& a, const uint8_t* from) const { ring.read(a, from); }
  void write(uint8_t* to, Polynomial& a) const { ring.write(to, a); }
};

// Montgomery's trick: inverts the product of all elements, and takes that apart again, last item
// first. `make(item, a)` is called twice for each, the second time just before `take(item,
// inverse)`. Until then the item's row of `room` holds the product of those before it.
//
// What has no inverse gets zero. It is counted as a unit meanwhile, so that it spoils no other.
template <class Field, class Make, class Take>
void invert_all(const Field& field, size_t items, Out room, const Make& make, const Take& take) {
  Polynomial a;
  const auto make_unit = [&](size_t item) {
    make(item, a);
    const auto residues = [](U16 value) { return value & Field::kResidueBits; };
    const uint32_t was_unit = nonzero_mask(field.ring.sum(residues, a.at));
    a.at[0] |= ~was_unit & 1;
    return splat(static_cast<int>(was_unit));
  };
  make_unit(0);
  Polynomial running = a;
  for (size_t item = 1; item < items; ++item) {
    field.write(room[item], running);
    make_unit(item);
    field.multiply(running, running, a);
  }
  field.invert(running);
  for (size_t item = items; item-- != 0;) {
    const U16 was_unit = make_unit(item);
    Polynomial inverse = running;
    if (item != 0) {
      field.read(inverse, room[item]);
      field.multiply(inverse, inverse, running);
      field.multiply(running, running, a);
    }
    field.ring.map(
        inverse, [was_unit](U16 value) { return value & was_unit; }, inverse);
    take(item, inverse);
  }
}

}  // namespace tensorkem::cpu::TKEM_ISA::ntru_ring
