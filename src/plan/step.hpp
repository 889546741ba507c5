// A stage as a plan holds it: with its name, and what it reads and writes.
#pragma once

#include <memory>
#include <typeinfo>
#include <vector>

#include "backend/target.hpp"
#include "plan/frame.hpp"

namespace tensorkem {

class Fuser;

// Defined beside the fused kernel that `Kernel` names.
template <class Kernel>
const Fuser& fuser_of();

// Some columns of a buffer.
struct Access {
  size_t buffer;
  size_t begin;
  size_t end;
  bool writes;
  bool shared;  // Whether the view gives all items one row.

  [[nodiscard]] bool overlaps(const Access& other) const {
    return buffer == other.buffer && begin < other.end && other.begin < end;
  }
};

class Step {
 public:
  explicit Step(const char* name) : name_(name) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] const std::vector<Access>& accesses() const { return accesses_; }

  // Whether one writes what the other uses, so that they must keep their order.
  [[nodiscard]] bool conflicts_with(const Step& other) const {
    for (const Access& own : accesses_) {
      for (const Access& theirs : other.accesses_) {
        if ((own.writes || theirs.writes) && own.overlaps(theirs)) return true;
      }
    }
    return false;
  }

  // The stage, if it is of exactly this type.
  template <class Stage>
  [[nodiscard]] const Stage* as() const {
    return static_cast<const Stage*>(stage_if(typeid(Stage)));
  }

  virtual void run(Target target, const Frame& frame, const Batch& batch) const = 0;

  // What a stage may declare, each through a member of the same name:

  // The Keccak permutations of one item.
  [[nodiscard]] virtual size_t permutations() const = 0;
  // Whether it writes random bytes; and whether it does that for every item, not just failed ones.
  [[nodiscard]] virtual bool draws_randomness() const = 0;
  [[nodiscard]] virtual bool draws_coins() const = 0;
  // Whether its CPU code stays within kShallowStackBytes.
  [[nodiscard]] virtual bool has_shallow_stack() const = 0;
  // Takes over the work of the step that makes one of its inputs, if it knows how.
  virtual bool absorb(const Step& producer) = 0;
  // The same step in a form that can `carry` others, or null.
  [[nodiscard]] virtual std::unique_ptr<Step> carrier() const = 0;
  // Takes over the work of an independent step, if it has room for that.
  virtual bool carry(const Step& passenger) = 0;
  // Agrees to zero a buffer after reading it, if its kernel can, and the buffer is its `spent()`.
  virtual bool wipe_after_reading(size_t buffer, size_t width) = 0;
  // The kernel in which it can be one of several steps, or null.
  [[nodiscard]] virtual const Fuser* fused_in() const = 0;

 protected:
  [[nodiscard]] virtual const void* stage_if(const std::type_info& type) const = 0;

  std::vector<Access> accesses_;

 private:
  const char* name_;
};

template <class Stage>
class StepOf final : public Step {
 public:
  StepOf(const char* name, const Stage& stage) : Step(name), stage_(stage) { list_accesses(); }

  void run(Target target, const Frame& frame, const Batch& batch) const override {
    execute_on(target, frame.bind(stage_), batch);
  }

  [[nodiscard]] size_t permutations() const override {
    if constexpr (requires { stage_.permutations(); }) return stage_.permutations();
    return 0;
  }

  [[nodiscard]] bool draws_randomness() const override {
    return draws_coins() || requires { typename Stage::DrawsRandomness; };
  }

  [[nodiscard]] bool draws_coins() const override {
    return requires { typename Stage::DrawsCoins; };
  }

  [[nodiscard]] bool has_shallow_stack() const override {
    return requires { typename Stage::HasShallowStack; };
  }

  bool absorb(const Step& producer) override {
    if constexpr (requires { typename Stage::Absorbs; }) {
      if (const auto* known = producer.as<typename Stage::Absorbs>()) {
        stage_.absorb(*known);
        list_accesses();
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] std::unique_ptr<Step> carrier() const override {
    if constexpr (requires { typename Stage::Carrier; }) {
      using Carrier = typename Stage::Carrier;
      return std::make_unique<StepOf<Carrier>>(name(), Carrier{stage_});
    }
    return nullptr;
  }

  bool carry(const Step& passenger) override {
    if constexpr (requires { typename Stage::Passenger; }) {
      const auto* known = passenger.as<typename Stage::Passenger>();
      if (known != nullptr && stage_.carry(*known)) {
        list_accesses();
        return true;
      }
    }
    return false;
  }

  bool wipe_after_reading(size_t buffer, size_t width) override {
    if constexpr (requires { stage_.spent(); }) {
      const In& rows = stage_.spent();
      if (Symbol::of(rows.data).buffer == buffer && rows.width == width && rows.index == nullptr) {
        return stage_.wipes_spent = true;
      }
    }
    return false;
  }

  [[nodiscard]] const Fuser* fused_in() const override {
#ifdef TENSORKEM_WITH_CUDA
    if constexpr (requires { typename Stage::FusedIn; })
      return &fuser_of<typename Stage::FusedIn>();
#endif
    return nullptr;
  }

 private:
  [[nodiscard]] const void* stage_if(const std::type_info& type) const override {
    return type == typeid(Stage) ? &stage_ : nullptr;
  }

  void list_accesses() {
    stage_.validate();
    accesses_.clear();
    for_each_view(stage_, [this]<class View>(const View& view) {
      const auto [buffer, column] = Symbol::of(view.data);
      expect(buffer < kMostBuffers, "only the plan's own rows in a recipe");
      constexpr bool kWrites = std::is_same_v<View, Out>;
      if (view.index == nullptr) {
        return accesses_.push_back(
            {buffer, column, column + view.width, kWrites, view.stride == 0});
      }
      // Writes to a table keep their order, since a row's last byte vouches for the rest.
      accesses_.push_back({buffer, 0, SIZE_MAX, kWrites, false});
      accesses_.push_back({Symbol::of(view.index).buffer, 0, sizeof(uint32_t), false, false});
    });
  }

  Stage stage_;
};

}  // namespace tensorkem
