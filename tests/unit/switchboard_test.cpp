// The datagram manager's protocol, where messages are lost, doubled and reordered.
#include <gtest/gtest.h>

#include "tests/unit/simulated_fabric.h"

namespace redat::ia::verbs::stock {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t kPort = 4000;

Bytes bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

// Ranks that each make one request of one listener. A request's data is its number.
struct Job {
  struct Request {
    Party requester, acceptor;
    int raised = 0;
  };

  Job(const Weather& weather, unsigned seed, std::size_t ranks, ibv_qp_type kind)
      : fabric(weather, seed), type(kind), requests(ranks) {
    listener = server.board.listen(kPort, [this](std::unique_ptr<Call> call, const Offer&, Bytes data) {
      const std::size_t rank =
          std::stoul(std::string(reinterpret_cast<const char*>(data.data()), data.size()));
      if (++requests[rank].raised > 1) return;
      requests[rank].acceptor.call = std::move(call);
      fabric.later(rank % 4 * 700ms, [this, rank] { answer(rank); });  // some are repeated meanwhile
    });
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      SimulatedFabric::Manager& manager = *clients.emplace_back(&fabric.add());
      Party& requester = requests[rank].requester;
      requester.call = manager.board.dial(requester, server.at(kPort), manager.offer(type),
                                          bytes_of(std::to_string(rank)));
    }
  }

  static bool is_rejected(std::size_t rank) { return rank % 5 == 0; }
  static std::string answer_to(std::size_t rank) { return "for " + std::to_string(rank); }

  void answer(std::size_t rank) {
    Party& acceptor = requests[rank].acceptor;
    if (!is_rejected(rank))
      return acceptor.call->accept(acceptor, server.offer(type), bytes_of(answer_to(rank)));
    acceptor.call->reject(bytes_of(answer_to(rank)));
    acceptor.call.reset();
  }

  void expect_one_outcome_each() const {
    for (std::size_t rank = 0; rank < requests.size(); ++rank) {
      const Request& request = requests[rank];
      const std::string seen = std::to_string(request.raised) + " " + request.requester.news + " " +
                               request.acceptor.news + " " + request.requester.answer;
      ASSERT_EQ(seen, (is_rejected(rank) ? "1 J  " : "1 C C ") + answer_to(rank));
    }
  }

  void expect_all_forgotten() {
    for (Request& request : requests) {
      request.requester.call.reset();
      request.acceptor.call.reset();
    }
    fabric.run();
    clients.push_back(&server);
    for (const auto* manager : clients)
      ASSERT_TRUE(manager->board.calls_remembered() == 0 && manager->board.flushed());
  }

  SimulatedFabric fabric;
  SimulatedFabric::Manager& server = fabric.add();
  std::vector<SimulatedFabric::Manager*> clients;
  ibv_qp_type type;
  std::deque<Request> requests;
  std::unique_ptr<Listener> listener;
};

TEST(Switchboard, LostDoubledAndReorderedMessagesChangeNoOutcome) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    Job job({.loss = 0.1, .doubling = 0.3, .longest_delay = 3s}, seed, 25,
            seed % 2 == 0 ? IBV_QPT_RC : IBV_QPT_UD);
    job.fabric.run();
    job.expect_one_outcome_each();
    job.expect_all_forgotten();
  }
}

TEST(Switchboard, AThousandRequestsAtOnceOutlastAShortReceiveQueue) {
  Job job({.receives = 500}, 1, 1000, IBV_QPT_RC);
  job.fabric.run();
  job.expect_one_outcome_each();
  job.expect_all_forgotten();
}

TEST(Switchboard, ADisconnectIsToldOnceAlsoWhenTwoCross) {
  Job job({.doubling = 0.5, .longest_delay = 500ms}, 1, 100, IBV_QPT_RC);
  job.fabric.run();
  for (std::size_t rank = 0; rank < job.requests.size(); ++rank) {
    if (rank % 3 != 0) job.requests[rank].requester.call.reset();
    if (rank % 3 != 1) job.requests[rank].acceptor.call.reset();
  }
  job.fabric.run();
  for (std::size_t rank = 0; rank < job.requests.size(); ++rank) {
    if (Job::is_rejected(rank)) continue;
    ASSERT_EQ(job.requests[rank].requester.news, rank % 3 == 0 ? "CD" : "C");
    ASSERT_EQ(job.requests[rank].acceptor.news, rank % 3 == 1 ? "CD" : "C");
  }
  job.expect_all_forgotten();
}

TEST(Switchboard, ASilentPeerGetsTenRequestsInSevenMinutes) {
  Job job({.loss = 1}, 1, 1, IBV_QPT_RC);
  job.fabric.run(409s);
  ASSERT_EQ(job.requests[0].requester.news, "");
  job.fabric.run(1s);
  ASSERT_EQ(job.requests[0].requester.news, "F");
  ASSERT_EQ(job.fabric.sent, 10U);
}

TEST(Switchboard, AnAcceptorHearsThatTheRequesterHasGivenUp) {
  Job job({}, 1, 2, IBV_QPT_RC);
  job.fabric.run(100ms);
  job.requests[1].requester.call.reset();
  job.fabric.run(1s);
  ASSERT_EQ(job.requests[1].acceptor.news, "F");
  job.expect_all_forgotten();
}

}  // namespace
}  // namespace redat::ia::verbs::stock
