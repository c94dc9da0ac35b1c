#include "tools/admin/first_failure.h"

#include <gmock/gmock.h>

#include <cerrno>

namespace redat::admin {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// Rank R is pid 100 + R, on host nR at 192.0.2.R.
class EndedJob : public testing::Test {
 protected:
  v1::ClosedConnection& fail(uint32_t rank, int64_t second, uint32_t peer, v1::Outcome outcome, int status) {
    v1::ClosedConnection& closed = *page.add_closed_connections();
    closed.set_id(std::to_string(100 + rank) + "-00000000.1.1");
    closed.mutable_owner()->set_job("41");
    closed.mutable_owner()->set_rank(rank);
    closed.mutable_owner()->set_pid(static_cast<int32_t>(100 + rank));
    closed.mutable_owner()->set_host("n" + std::to_string(rank));
    closed.mutable_close_time()->set_seconds(second);
    closed.set_local_address("192.0.2." + std::to_string(rank) + ":1");
    closed.set_remote_address("192.0.2." + std::to_string(peer) + ":1");
    closed.set_outcome(outcome);
    closed.set_raw_status(status);
    closed.set_reason("the reason");
    if (outcome != v1::OUTCOME_BROKEN) return closed;
    closed.set_peer_pid(static_cast<int32_t>(100 + peer));
    closed.set_peer_rank(peer);
    return closed;
  }
  void sees_death(uint32_t rank, int64_t second, uint32_t peer) {
    fail(rank, second, peer, v1::OUTCOME_BROKEN, ECONNRESET);
  }

  std::vector<std::string> summaries() const {
    FirstFailures failures;
    failures.add(page);
    v1::DiagnoseResponse out;
    failures.report(out);
    std::vector<std::string> found;
    for (const v1::Finding& finding : out.findings()) found.push_back(finding.summary());
    return found;
  }

  v1::ListClosedConnectionsResponse page;
};

TEST_F(EndedJob, ASlowClockDoesNotPutAConsequenceFirst) {
  sees_death(1, 50, 2);
  sees_death(2, 60, 3);
  fail(3, 70, 1, v1::OUTCOME_BROKEN, ETIMEDOUT);
  EXPECT_THAT(summaries(),
              testing::ElementsAre(StartsWith("rank 3 (pid 103 on n3) lost its connection to rank 1")));
}

TEST_F(EndedJob, RanksThatEachSawTheOtherDieStillGiveOneAnswer) {
  sees_death(1, 50, 2);
  sees_death(2, 50, 1);
  EXPECT_THAT(summaries(), testing::ElementsAre(HasSubstr("first failure of 2")));
}

TEST_F(EndedJob, AConnectThatWasRetriedDoesNotHideTheCrash) {
  sees_death(1, 900, 2);
  fail(1, 10, 2, v1::OUTCOME_NON_PEER_REJECTED, ECONNREFUSED);
  fail(2, 11, 1, v1::OUTCOME_NON_PEER_REJECTED, ECONNREFUSED);
  EXPECT_THAT(summaries(),
              testing::ElementsAre(StartsWith("rank 1 (pid 101 on n1) could not connect to 192.0.2.2:1"),
                                   StartsWith("rank 2 (pid 102 on n2) died")));
}

TEST_F(EndedJob, StepsAndUsersAreKeptApartAndComeInOrderOfTime) {
  fail(1, 30, 4, v1::OUTCOME_TIMED_OUT, 0);
  fail(2, 20, 4, v1::OUTCOME_TIMED_OUT, 0).mutable_owner()->set_job("41.7");
  fail(3, 10, 4, v1::OUTCOME_TIMED_OUT, 0).mutable_owner()->set_uid(9);
  EXPECT_THAT(summaries(),
              testing::ElementsAre(StartsWith("rank 3"), StartsWith("rank 2"), StartsWith("rank 1")));
}

}  // namespace
}  // namespace redat::admin
