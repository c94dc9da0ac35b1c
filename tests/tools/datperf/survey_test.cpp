// What `datperf pairs` concludes from given figures.
#include "tools/datperf/survey.h"

#include <gtest/gtest.h>

#include <functional>
#include <set>

namespace redat::datperf {
namespace {

using Sentences = std::vector<std::string>;
constexpr Speed kHealthy{2, {1000, 1000}};

// Ranks are dealt to the hosts in turn. `spoil` may change the result between two hosts.
Survey survey_of(size_t hosts, size_t ranks, const std::function<void(Pair, PairResult&)>& spoil,
                 double noise_us = 0) {
  std::vector<RankPlace> places;
  places.reserve(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) places.push_back({"n" + std::to_string(rank % hosts), "", ""});
  Survey survey(places, 2, noise_us);
  for (size_t first = 0; first < ranks; ++first) {
    for (size_t second = first + 1; second < ranks; ++second) {
      PairResult result{kHealthy};
      spoil(std::minmax(first % hosts, second % hosts), result);
      if (first % hosts > second % hosts) result.speed = reversed(result.speed);
      survey.record({first, second}, result);
    }
  }
  survey.summarize();
  return survey;
}

Sentences confirmed_verdict(Survey survey) {
  while (const std::optional<Pair> suspect = survey.next_suspect()) survey.confirm(*suspect);
  return survey.verdict();
}

void slow_host_0(Pair link, PairResult& result) {
  if (link.first == 0) result.speed.mib_per_second[1] = 100;
}

TEST(Rounds, EveryPairMeetsOnceAndNoRankTwiceInARound) {
  for (size_t ranks = 2; ranks < 40; ++ranks) {
    std::set<Pair> met;
    for (size_t round = 0; round < count_rounds(ranks); ++round) {
      for (size_t rank = 0; rank < ranks; ++rank) {
        const std::optional<size_t> partner = partner_in(round, rank, ranks);
        if (!partner) continue;
        ASSERT_EQ(partner_in(round, *partner, ranks), rank);
        ASSERT_TRUE(*partner < ranks && *partner != rank && met.insert({rank, *partner}).second);
      }
    }
    EXPECT_EQ(met.size(), ranks * (ranks - 1));
  }
}

TEST(Survey, AHostIsNamedFromThreeHostsUp) {
  for (const size_t hosts : {3, 4, 5, 64}) {
    EXPECT_EQ(confirmed_verdict(survey_of(hosts, hosts, slow_host_0)),
              Sentences{"Host n0 is slow on " + std::to_string(hosts - 1) + " of its " +
                        std::to_string(hosts - 1) + " links: 100 MiB/s in, where 1000 is typical."});
  }
  EXPECT_TRUE(survey_of(2, 2, slow_host_0).findings().empty());
}

TEST(Survey, ABadHostHidesNoOtherLinkAndTwoLinksAreNoHost) {
  const auto spoil = [](Pair link, PairResult& result) {
    if (link.first == link.second) result.speed = {0.1, {50, 20000}};
    slow_host_0(link, result);
    if (link == Pair(2, 5)) result.speed.latency_us = 9;
    if (link == Pair(2, 6)) result.speed.mib_per_second[0] = 5;
    if (link == Pair(3, 4)) result.speed = {3.9, {501, 501}};
  };
  EXPECT_EQ(confirmed_verdict(survey_of(8, 24, spoil)),
            (Sentences{"Host n0 is slow on 7 of its 7 links: 100 MiB/s in, where 1000 is typical.",
                       "The link between n2 and n6 is slow: 5.00 MiB/s from n2 to n6, where 1000 is typical.",
                       "The link between n2 and n5 is slow: a latency of 9.00 us, where 2.00 is typical."}));
  EXPECT_EQ(survey_of(8, 24, spoil, 100).findings().size(), 2);
}

TEST(Survey, ALinkThatIsFineAloneIsCleared) {
  Survey survey = survey_of(8, 8, slow_host_0);
  EXPECT_TRUE(survey.verdict().at(0).starts_with("Not measured again alone: Host n0"));
  EXPECT_NE(survey.control().value_or(Pair()).first, 0);
  while (const std::optional<Pair> suspect = survey.next_suspect()) survey.revise(*suspect, {kHealthy});
  EXPECT_EQ(survey.verdict(), Sentences{"No link and no host is slow."});
  EXPECT_EQ(survey.pairs().at({0, 3}).speed.mib_per_second[1], 1000);
}

TEST(Survey, ManySuspectsAreOneSentenceWithWhatTheRetriesShowed) {
  Survey survey = survey_of(16, 16, [](Pair link, PairResult& result) {
    if (link.second == link.first + 1) result.speed.mib_per_second[0] = 100;
  });
  for (int tried = 0; tried < 5; ++tried) survey.revise(survey.next_suspect().value_or(Pair()), {kHealthy});
  EXPECT_EQ(
      survey.verdict(),
      Sentences{
          "10 links or hosts seemed slow beside other pairs, and were not measured again alone. Of the 5 "
          "links that were, 5 were fine, so the pairs probably compete for a switch or for CPUs."});
  EXPECT_TRUE(survey.named().empty());
}

TEST(Survey, FailuresNeedNoSecondLook) {
  const Survey survey = survey_of(4, 8, [](Pair link, PairResult& result) {
    if (link.second == 3 && link.first != 3) result = {.failure = "no route"};
    if (link == Pair(1, 1)) result = {.failure = "no\nmemory"};
  });
  EXPECT_EQ(survey.verdict(), (Sentences{"Host n3 fails on 3 of its 3 links: no route.",
                                         R"(A connection within n1 fails: no\x0amemory.)"}));
}

TEST(Survey, HostsOfOneNameAreToldApartByAddress) {
  const Survey survey(
      {{"a", "1", "10.0.0.1"}, {"a", "2", "10.0.0.2"}, {"b", "3", "10.0.0.3"}, {"a", "1", "10.0.0.1"}}, 2, 0);
  EXPECT_EQ(survey.nodes(), (Sentences{"a (10.0.0.1)", "a (10.0.0.2)", "b"}));
}

}  // namespace
}  // namespace redat::datperf
