// Each stage lists all its views, takes its own sizes, and refuses a view that is a byte shorter or
// longer.
#include <gtest/gtest.h>

#include "plan/frame.hpp"
#include "primitives/aes/stages.hpp"
#include "primitives/products/stages.hpp"
#include "primitives/sha2/stages.hpp"
#include "primitives/x25519/stages.hpp"
#include "schemes/frodo/stages.hpp"
#include "schemes/lac/stages.hpp"
#include "schemes/mlkem/stages.hpp"
#include "schemes/ntru/stages.hpp"
#include "schemes/saber/stages.hpp"

namespace tensorkem {
namespace {

// Gives views of the widths asked for, but for one that it spoils.
class Views {
 public:
  Views(int spoiled, int change) : spoiled_(spoiled), change_(change) {}
  Out operator()(size_t width) { return {nullptr, width + (given_++ == spoiled_ ? change_ : 0)}; }
  [[nodiscard]] int given() const { return given_; }

 private:
  int spoiled_;
  int change_;
  int given_ = 0;
};

template <class Make>
void expect_exact_sizes(Make make) {
  Views right(-1, 0);
  auto stage = make(right);
  EXPECT_NO_THROW(stage.validate());
  int listed = 0;
  for_each_view(stage, [&](const auto&) { ++listed; });
  EXPECT_EQ(listed, right.given());
  for (int view = 0; view < right.given(); ++view) {
    for (const int change : {-1, 1}) {
      Views wrong(view, change);
      EXPECT_THROW(make(wrong).validate(), Error) << "view " << view << " changed by " << change;
    }
  }
}

#define EXPECT_EXACT(...)                                     \
  {                                                           \
    SCOPED_TRACE(#__VA_ARGS__);                               \
    expect_exact_sizes([](Views& v) { return __VA_ARGS__; }); \
  }

TEST(Stages, OfBytes) {
  EXPECT_EXACT(Copy{{v(3), v(4)}, v(7)});
  EXPECT_EXACT(RequireEqual{v(32), v(32), v(1)});
  EXPECT_EXACT(Select{v(1), v(32), v(32), v(32)});
  EXPECT_EXACT(Hash{keccak::kShake256, {v(32)}, {v(256)}, {0, 2}});
  EXPECT_EXACT(AesStream{v(32), v(256), {0, 2}});
  EXPECT_THROW((Sha2{256, {In{nullptr, 4}}, {Out{nullptr, 36}}}.validate()), Error);
}

TEST(Stages, OfX25519) {
  using namespace x25519;
  EXPECT_EXACT(Multiply{v(32), v(32), v(64), v(sizeof(Table))});
  EXPECT_EXACT(Divide{{v(64), v(64)}, {v(32), v(32)}});
  EXPECT_EXACT(MakeTable{v(32), v(sizeof(Table))});
  EXPECT_EXACT(CheckOrder{v(32), TKEM_ITEM_INVALID_KEY, v(1)});
  EXPECT_EXACT(Transcript{v(32), v(32), v(70)});
}

TEST(Stages, OfMlKem) {
  using namespace mlkem;
  EXPECT_EXACT(ExpandMatrix{3, v(32), v(4608)});
  EXPECT_EXACT(CheckModulus{v(1152), v(1)});
  EXPECT_EXACT(DeriveKeys{3, {{}, v(32)}, v(768), v(1152), v(1152)});
  EXPECT_EXACT(Encrypt{3, {v(4608)}, v(1152), v(896), v(32), {{}, v(1088), v(1)}, {}});
  EXPECT_EXACT(Decrypt{3, v(1152), v(1088), v(32)});
}

TEST(Stages, OfProducts) {
  using namespace ring;
  EXPECT_EXACT(Multiply{Ring::kCyclic, 20, 7, 2, 3, v(240), {v(60), true}, v(80)});
  EXPECT_EXACT(MultiplyMatrices{7, 2, 3, 5, {v(6), true}, {v(30)}, v(20)});
}

TEST(Stages, OfSaber) {
  using namespace saber;
  EXPECT_EXACT(DeriveKeys{1, v(3744), v(768), v(960), v(1248)});
  EXPECT_EXACT(Encrypt{1, v(3744), v(960), v(768), v(32), {v(1088)}});
  EXPECT_EXACT(CheckSecret{1, v(1248), v(1)});
  EXPECT_EXACT(Decrypt{1, v(1248), v(1088), v(32)});
  EXPECT_THROW(CheckSecret{kSets.size()}.validate(), Error);
}

TEST(Stages, OfNtru) {
  using namespace ntru;
  EXPECT_EXACT(SamplePair{0, v(2413), v(204)});
  EXPECT_EXACT(DeriveKeys{0, v(204), v(699), v(903)});
  EXPECT_EXACT(Encrypt{0, v(699), v(204), v(699)});
  EXPECT_EXACT(Decrypt{0, v(903), v(699), v(204), v(1)});
}

TEST(Stages, OfFrodo) {
  using namespace frodo;
  EXPECT_EXACT(Sample{0, v(20480)});
  EXPECT_EXACT(DeriveKeys{0, v(16), v(20480), v(9600)});
  EXPECT_EXACT(Encrypt{0, v(9616), v(20608), v(16), {v(9720)}});
  EXPECT_EXACT(CheckSecret{0, v(10240), v(1)});
  EXPECT_EXACT(Decrypt{0, v(10240), v(9720), v(16)});
}

TEST(Stages, OfLac) {
  using namespace lac;
  EXPECT_EXACT(FinishUniform{0, v(32), v(512)});
  EXPECT_EXACT(SampleSparse{0, v(1180), v(512)});
  EXPECT_EXACT(DeriveKeys{0, v(512), v(512), v(512), v(512)});
  EXPECT_EXACT(Encode{0, v(16), v(24)});
  EXPECT_EXACT(Decode{0, v(24), v(16)});
  EXPECT_EXACT(Encrypt{0, v(512), v(512), v(1536), v(24), {v(704)}});
  EXPECT_EXACT(CheckSecret{0, v(512), v(1)});
  EXPECT_EXACT(Decrypt{0, v(512), v(704), v(24)});
}

}  // namespace
}  // namespace tensorkem
