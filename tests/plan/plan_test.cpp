// The passes, on recipes whose stages do nothing.
#include "plan/plan.hpp"

#include <gtest/gtest.h>

namespace tensorkem {

struct Work {
  std::array<In, 2> inputs;
  Out output;
  int microseconds = 0;  // Unless this is 0, it can be fused.

  using FusedIn = Work;
  auto views() { return std::tie(inputs, output); }
  void validate() const {}
};

struct Consumer : Work {
  using Absorbs = Work;
  void absorb(const Work& producer) { inputs[0] = producer.inputs[0]; }
};

struct Spender : Work {
  bool wipes_spent = false;
  [[nodiscard]] const In& spent() const { return inputs[0]; }
};

struct Coach {
  Work own;
  std::array<Work, 1> seats{};

  using Passenger = Work;
  auto views() { return std::tie(own, seats); }
  void validate() const {}
  bool carry(const Work& work) { return !seats[0].output && (seats[0] = work, true); }
};

struct Driver : Work {
  using Carrier = Coach;
};

template <Target On, class Stage>
void execute(const Stage& /*stage*/, const Batch& /*batch*/) {}

template <>
const Fuser& fuser_of<Work>() {
  static const struct : Fuser {
    [[nodiscard]] std::optional<Needs> needs(const Step& step) const override {
      const Work* work = step.as<Work>();
      if (work == nullptr || work->microseconds == 0) return {};
      return {{work->microseconds}};
    }
    [[nodiscard]] bool is_common() const override { return true; }
    void launch(std::span<const FusedStep>, const Frame&, const Batch&, uint64_t*) const override {}
  } fuser;
  return fuser;
}

namespace {

// Levels are parted by "; " and launches by " | ". A fused step is followed by its phase and track.
std::string text_of(const Levels& levels) {
  std::string text;
  for (const Level& level : levels) {
    for (const Launch& launch : level) {
      text += text.empty() ? "" : &launch == level.data() ? "; " : " | ";
      for (const FusedStep& each : launch.steps) {
        text += each.step->name();
        if (launch.fuser != nullptr) text += join(each.phase, each.track);
      }
    }
  }
  return text;
}

class Plans : public testing::Test {
 protected:
  Out step(const char* name, In first, In second = {}, int microseconds = 0) {
    const Out made = recipe.scratch(32);
    recipe.add(name, Work{{first, second}, made, microseconds});
    return made;
  }
  Plan plan(const Strategy& strategy) { return {std::move(recipe).finish(), strategy}; }

  Recorder recipe;
  const In secret = recipe.external(64, false, Secrecy::kSecret);
  const In open = recipe.external(64, false, Secrecy::kPublic);
  const In one_key = recipe.external(64, true, Secrecy::kPublic);
  const Out result = recipe.external(64, false, Secrecy::kPublic);
};

TEST_F(Plans, CarryOnlyWhatIsReadyWhenTheCarrierIs) {
  const In first = step("a", secret);
  const Out made = recipe.scratch(32);
  recipe.add("x", Spender{{{open}, made}});
  step("b", made);
  step("c", open);
  step("d", open);
  recipe.add("driver", Driver{{{first}, result}});
  EXPECT_EQ(text_of(plan({.share_lanes = true}).body()), "a; driver; x; b; d");
}

TEST_F(Plans, LeaveWipingToTheLastReaderAlone) {
  const In read_again = step("a", secret);
  recipe.add("b", Spender{{{read_again}, result}});
  recipe.add("c", Work{{read_again}, result});
  recipe.add("e", Spender{{{step("d", secret).first(16)}, result}});
  recipe.add("g", Spender{{{step("f", secret)}, result}});
  const Plan made = plan({.wipe_as_read = true});
  const auto wipes = [&](size_t level) {
    return made.body()[level][0].steps[0].step->as<Spender>()->wipes_spent;
  };
  EXPECT_EQ((std::array{wipes(1), wipes(4), wipes(6)}), (std::array{false, false, true}));
  EXPECT_EQ(made.footprint().public_each, 32);
}

TEST_F(Plans, WipeWhatASecretWentInto) {
  const In tainted = step("b", open, step("a", secret));
  const In clean = step("c", open);
  const Out declared = recipe.public_scratch(100);
  recipe.add("d", Work{{tainted, clean}, declared});
  const Footprint footprint = plan({}).footprint();
  EXPECT_EQ(footprint.secret_each, 64);
  EXPECT_EQ(footprint.public_each, 32 + 112);
}

TEST_F(Plans, ReuseDeadRows) {
  step("e", step("d", step("c", step("b", step("a", secret)))));
  EXPECT_EQ(plan({}).footprint().secret_each, 64);
}

// Its blocks do not keep pace with each other.
TEST_F(Plans, ReuseNoRowsWithinAFusedKernel) {
  step("c", step("b", step("a", secret, {}, 1), {}, 1), {}, 1);
  EXPECT_EQ(plan({.arrangement = Arrangement::kFused}).footprint().secret_each, 96);
}

TEST_F(Plans, RunStepsOnDifferentColumnsSideBySide) {
  recipe.add("a", Work{{open}, result.first(32)});
  recipe.add("b", Work{{open}, result.last(32)});
  step("c", result.slice(31, 1));
  recipe.add("d", Work{{open}, result.first(32)});
  step("e", open);
  EXPECT_EQ(text_of(plan({.arrangement = Arrangement::kEarly}).body()), "a | b | e; c; d");
}

TEST_F(Plans, PutOffAStepUntilItIsNeeded) {
  const In aside = step("a", open);
  step("e", step("d", step("c", step("b", secret))), aside);
  step("f", open);
  EXPECT_EQ(text_of(plan({.arrangement = Arrangement::kLate}).body()), "b; c; a | d; e | f");
}

TEST_F(Plans, WipeNothingThatAnotherStepMayStillRead) {
  const In noise = step("a", secret);
  step("b", noise);
  recipe.add("c", Spender{{{noise}, result}});
  const Plan made = plan({.arrangement = Arrangement::kLate, .wipe_as_read = true});
  EXPECT_EQ(text_of(made.body()), "a; b | c");
  EXPECT_FALSE(made.body()[1][1].steps[0].step->as<Spender>()->wipes_spent);
}

TEST_F(Plans, GiveBranchesTracksOfTheirOwn) {
  const In root = step("a", secret, {}, 3);
  const In left = step("b", root, {}, 20);
  const In right = step("d", step("c", root, {}, 6), {}, 6);
  step("e", left, right, 8);
  EXPECT_EQ(text_of(plan({.arrangement = Arrangement::kFused}).body()), "a00b10c11d11e20");
}

TEST_F(Plans, EndAFusedKernelThatHoldsUpAnother) {
  const In coins = step("a", secret, {}, 3);
  step("c", step("b", coins, {}, 9), {}, 9);
  step("d", coins);
  EXPECT_EQ(text_of(plan({.arrangement = Arrangement::kFused}).body()), "a; d | b00c00");
}

TEST_F(Plans, DoOneKeysWorkOnce) {
  const In expanded = step("b", step("a", one_key));
  const Out mixed = step("c", one_key);
  recipe.add("d", Work{{expanded, open}, mixed.first(8)});
  recipe.add("e", Work{{one_key}, result});
  const Plan made = plan({.hoist = true});
  EXPECT_EQ(text_of(made.prologue()), "a; b");
  EXPECT_EQ(text_of(made.body()), "c; d; e");
  EXPECT_EQ(made.footprint().shared, 64);
}

TEST_F(Plans, AbsorbOnlyAProducerThatNothingElseNeeds) {
  recipe.add("B", Consumer{{{step("a", open)}, result}});
  const In needed_twice = step("c", open);
  recipe.add("D", Consumer{{{needed_twice}, result}});
  step("e", needed_twice);
  const In stale = step("f", result);
  recipe.add("g", Work{{open}, result});
  recipe.add("H", Consumer{{{stale}, recipe.scratch(1)}});
  EXPECT_EQ(text_of(plan({.absorb = true}).body()), "B; c; D; e; f; g; H");
}

TEST_F(Plans, RefuseRowsThatAreNotTheirOwn) {
  const uint8_t byte = 0;
  EXPECT_THROW(step("a", In{&byte, 1, 1}), Error);
}

}  // namespace
}  // namespace tensorkem
