#include "search/schedule.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace tensorkem::search {
namespace {

struct Dealt {
  std::vector<uint64_t> reached;  // By each search.
  std::vector<int> pieces;        // That it was in.
};

// Takes all pieces, for each of the workers in turn.
Dealt deal(size_t searches, uint64_t first, uint64_t end, const std::vector<Appetite>& workers) {
  std::vector<tkem_search_result> results(searches, {.distance = -1});
  Schedule schedule(results, first, end, true);
  Dealt dealt{std::vector(searches, first), std::vector(searches, 0)};
  Piece piece;
  for (size_t turn = 0; schedule.take(piece, workers[turn % workers.size()]); ++turn) {
    EXPECT_LE(piece.searches.size(), workers[turn % workers.size()].most_searches);
    EXPECT_GE(std::ranges::min(dealt.reached), piece.first) << "a search was left behind";
    for (const size_t search : piece.searches) {
      EXPECT_EQ(dealt.reached[search], piece.first);
      dealt.reached[search] = piece.end;
      ++dealt.pieces[search];
    }
  }
  return dealt;
}

TEST(Schedule, DealsEachRankOnceToUnequalWorkers) {
  constexpr uint64_t kFirst = (uint64_t{1} << 32) - 70'001;
  constexpr uint64_t kEnd = kFirst + 300'007;
  const Dealt dealt = deal(37, kFirst, kEnd, {{1, 1, 128}, {50'000, 16, 8192}, {999, 3, 128}});
  EXPECT_EQ(dealt.reached, std::vector(37, kEnd));
}

TEST(Schedule, SetsEachOfManySearchesUpOnlyAFewTimes) {
  constexpr uint64_t kWithinTwo = 32'897;
  EXPECT_EQ(std::ranges::max(deal(4096, 0, kWithinTwo, {{135'168, 1024, 8192}}).pieces), 2);
  constexpr uint64_t kWithinThree = 2'796'417;
  EXPECT_EQ(std::ranges::max(deal(2000, 0, kWithinThree, {{6'000'000, 1024, 8192}}).pieces), 6);
}

TEST(Schedule, LeavesASearchOutOnceItHasAMatch) {
  std::vector<tkem_search_result> results(3, {.distance = -1});
  Schedule schedule(results, 0, 1 << 20, false);
  const Appetite appetite{1024, 8, 128};
  Piece piece;
  ASSERT_TRUE(schedule.take(piece, appetite));
  schedule.report_match(1, 5, {}, 1);
  while (schedule.take(piece, appetite)) EXPECT_EQ(std::ranges::count(piece.searches, 1), 0);
  EXPECT_EQ(piece.searches.size(), 0);
  EXPECT_EQ(piece.end, 1 << 20);
}

}  // namespace
}  // namespace tensorkem::search
