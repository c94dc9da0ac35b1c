// What a CNO's agent may do, and when it runs.
#include "tests/support/fixture.h"

#include <atomic>
#include <mutex>

namespace redat::test {
namespace {

// It must outlive the adapter's use of it.
struct Agent {
  std::function<void()> body;

  DAT_OS_WAIT_PROXY_AGENT proxy() {
    return {this, [](void* self, DAT_EVD_HANDLE) { static_cast<Agent*>(self)->body(); }};
  }
};

class Agents : public OnTarget {
 protected:
  DAT_EVD_HANDLE evd_for(Agent& agent) const {
    return side.evd(DAT_EVD_SOFTWARE_FLAG, 16, side.cno(agent.proxy()));
  }
  void await_done() {
    eventually("the agent has finished", [this] { return done.load(); });
  }

  std::atomic<bool> done = false;
  Agent first, second;
  Side side{target.far};
};

TEST_P(Agents, TimersRunWhileOneWaits) {
  const Listener deaf = side.listen();
  const Endpoint caller = side.endpoint();
  const Endpoint active = side.endpoint();
  first.body = [&] {
    DAT_EVENT event;
    DAT_COUNT more = 0;
    done = caller.try_connect(deaf, {}, microseconds(50ms)) == DAT_SUCCESS &&
           dat_evd_wait(caller.connect_evd, microseconds(kPatience), 1, &event, &more) == DAT_SUCCESS;
  };
  const Endpoint passive =
      side.endpoint({.recv_evd = side.evd(DAT_EVD_DTO_FLAG, 16, side.cno(first.proxy()))});
  establish(active, side.listen(), passive);
  active.send({}, 0);
  std::this_thread::sleep_for(kQuiet);
  passive.recv({}, 0);
  await_done();
}

TEST_P(Agents, OneMayWaitForAnother) {
  DAT_EVD_HANDLE answer = side.evd(DAT_EVD_SOFTWARE_FLAG);
  DAT_EVD_HANDLE question = evd_for(second);
  second.body = [=] { try_post_software_event(answer, 0); };
  first.body = [=, this] {
    DAT_EVENT event;
    DAT_COUNT more = 0;
    try_post_software_event(question, 0);
    done = dat_evd_wait(answer, microseconds(kPatience), 1, &event, &more) == DAT_SUCCESS;
  };
  post_software_event(evd_for(first));
  await_done();
}

TEST_P(Agents, NeitherCancellationNorExitInOneStopsTheNext) {
  std::atomic<bool> survived = false;
  first.body = [&] {
    pthread_cancel(pthread_self());
    pthread_testcancel();
    survived = true;
    pthread_exit(nullptr);
  };
  second.body = [this] { done = true; };
  post_software_event(evd_for(first));
  eventually("the first agent has run", [&] { return survived.load(); });
  post_software_event(evd_for(second));
  await_done();
}

TEST_P(Agents, NoneStartsAfterItWasReplacedOrItsCnoFreed) {
  std::atomic<bool> withdrawn = false;
  std::atomic<int> late = 0;
  first.body = [&] { late += withdrawn; };
  for (int round = 0; round < 300; ++round) {
    withdrawn = false;
    DAT_CNO_HANDLE cno = side.cno(first.proxy());
    DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno);
    post_software_event(evd);
    OK(dat_evd_free(evd));
    for (const auto until = Clock::now() + 1us * (round / 3); Clock::now() < until;) continue;
    OK(round % 2 == 0 ? dat_cno_free(cno) : dat_cno_modify_agent(cno, {}));
    withdrawn = true;
    std::this_thread::sleep_for(200us);
  }
  side.close();
  SAME(late.load(), 0);
}

TEST_P(Agents, ATriggerThatTheOldOneMissedGoesToTheNew) {
  std::atomic<int> calls = 0;
  first.body = second.body = [&] { ++calls; };
  for (int round = 1; round <= 50; ++round) {
    DAT_CNO_HANDLE cno = side.cno(first.proxy());
    post_software_event(side.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno));
    OK(dat_cno_modify_agent(cno, second.proxy()));
    eventually("one of the two runs", [&] { return calls == round; });
  }
  side.close();
}

TEST_P(Agents, ReplacingOneThatWaitsForOurLockDoesNotDeadlock) {
  std::timed_mutex ours;
  std::atomic<bool> started = false;
  first.body = [&] {
    started = true;
    done = std::unique_lock(ours, std::chrono::system_clock::now() + kPatience).owns_lock();
  };
  DAT_CNO_HANDLE cno = side.cno(first.proxy());
  {
    const std::lock_guard held(ours);
    post_software_event(side.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno));
    eventually("the agent runs", [&] { return started.load(); });
    OK(dat_cno_modify_agent(cno, {}));
  }
  await_done();
}

TEST_P(Agents, OneMayFreeItsCnoButNotCloseItsAdapter) {
  DAT_CNO_HANDLE cno = side.cno(first.proxy());
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno);
  first.body = [=, this] {
    done = dat_evd_free(evd) == DAT_SUCCESS && dat_cno_free(cno) == DAT_SUCCESS &&
           DAT_GET_TYPE(dat_ia_close(side.ia, DAT_CLOSE_ABRUPT_FLAG)) == DAT_INVALID_STATE;
  };
  post_software_event(evd);
  await_done();
}

ON_EVERY_ADAPTER(Agents);

}  // namespace
}  // namespace redat::test
