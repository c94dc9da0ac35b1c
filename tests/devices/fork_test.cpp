// Who may store into the device's queues while a forked child shares them.
#include <dlfcn.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/devices/models.h"
#include "tests/support/fixture.h"

namespace redat::test {
namespace {

// Several periods of the keepalive below.
constexpr auto kSeveralProbes = 600ms;

const QueueStores& stores() { return *static_cast<QueueStores*>(dlsym(RTLD_DEFAULT, "device_model_stores")); }

void expect_probe(Where where = {}) {
  const uint64_t before = stores().requests;
  eventually(
      "a keepalive probe", [&] { return stores().requests > before; }, where);
}

// As a daemon does, it closes every descriptor.
class SleepingChild {
 public:
  explicit SleepingChild(bool execs = false) : pid_(static_cast<pid_t>(require_system(fork(), "fork"))) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    closefrom(0);
    if (execs) execlp("sleep", "sleep", "infinity", nullptr);
    for (;;) pause();
  }
  SleepingChild(const SleepingChild&) = delete;
  ~SleepingChild() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_;
};

class Fork : public OnTarget {
 protected:
  // The peer sends a message at each of `sends` signals, and leaves at the next.
  static void send_on_request(Parent& parent) {
    Side own(parent.place);
    const Endpoint active = own.endpoint();
    parent.connect(active);
    for (int sends = parent.get<int>(); sends > 0; --sends) {
      parent.await();
      active.send({}, 0);
      active.completed(0);
    }
    parent.await();
  }

  void start(int sends) {
    peer.emplace(target.near, send_on_request);
    peer->accept(side, endpoint);
    for (int id = 0; id < sends; ++id) endpoint.recv({}, id);
    peer->put(sends);
  }

  static void poll_for_event(DAT_EVD_HANDLE evd) {
    DAT_EVENT event;
    eventually("an event", [&] { return dat_evd_dequeue(evd, &event) == DAT_SUCCESS; });
  }

  const Setting keepalive{"REDAT_KEEPALIVE", "2"};
  Side side{target.far};
  const Endpoint endpoint = side.endpoint();
  std::optional<Peer> peer;
};

TEST_P(Fork, WhileTheProgramWaitsForItsChildNothingStoresAndNoEventIsLost) {
  SKIP_WITHOUT(model().host != Host::current);
  constexpr int kBusy = 40;
  start(kBusy + 1);
  // This leaves the queue unarmed, for the standby thread to take over.
  for (int id = 0; id < kBusy; ++id) {
    peer->signal();
    endpoint.received(id);
  }
  const SleepingChild child;
  const uint64_t before = stores().all.load();
  std::this_thread::sleep_for(kSeveralProbes);
  peer->signal();
  peer->signal();
  peer->finish();
  std::this_thread::sleep_for(kQuiet);
  SAME(stores().all.load(), before);
  poll_for_event(endpoint.recv_evd);
  endpoint.expect_final();
}

TEST_P(Fork, ProbesGoOnOnceTheChildHasEndedOrCalledExec) {
  start(0);
  {
    const SleepingChild child;
    std::this_thread::sleep_for(kSeveralProbes);
  }
  expect_probe();
  const SleepingChild other_program(true);
  expect_probe();
}

TEST_P(Fork, WhereItIsSafeProbesGoOnBesideAChild) {
  SKIP_WITHOUT(model().host == Host::current);
  start(0);
  const SleepingChild child;
  expect_probe();
}

TEST_P(Fork, TimersRunForAProgramThatPollsOrWaits) {
  const Listener silent = side.listen();
  for (const bool polls : {true, false}) {
    const Endpoint active = side.endpoint();
    OK(active.try_connect(silent, {}, 200'000));
    const SleepingChild child;
    polls ? poll_for_event(active.connect_evd) : void(next_event(active.connect_evd));
  }
}

TEST_P(Fork, ADescriptorStillTellsOfEventsAndNothingIsProbed) {
  SKIP_WITHOUT(model().host != Host::current);
  start(1);
  pollfd trigger{-1, POLLIN, 0};
  DAT_CNO_HANDLE cno = nullptr;
  OK(dat_cno_fd_create(side.ia, &trigger.fd, &cno));
  OK(dat_evd_modify_cno(endpoint.recv_evd, cno));
  const SleepingChild child;
  const uint64_t before = stores().requests.load();
  std::this_thread::sleep_for(kSeveralProbes);
  SAME(stores().requests.load(), before);
  peer->signal();
  SAME(poll(&trigger, 1, std::chrono::milliseconds(kPatience).count()), 1);
}

TEST_P(Fork, WhatTheProgramStartsBesideAChildGoesOnWithoutCalls) {
  Side far(target.far);
  const Endpoint passive = far.endpoint();
  const Listener listener = far.listen();
  const Buffer source = side.buffer(8).fill(1);
  const Buffer sink = far.buffer(8);
  {
    const SleepingChild child;
    endpoint.connect(listener);
    passive.accept(expect_request(listener.evd));
    passive.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }
  // The library holds the write back until the send has found a receive.
  endpoint.send({}, 1);
  endpoint.write(source, sink.remote(), 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  {
    const SleepingChild child;
    passive.recv({}, 0);
    SAME(sink.spin_on_last_word(), source.last_word());
  }
  const SleepingChild child;
  endpoint.send({}, 3, DAT_COMPLETION_SUPPRESS_FLAG);
  endpoint.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  passive.recv({}, 0);
  passive.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

ON_EVERY_ADAPTER(Fork);

}  // namespace
}  // namespace redat::test
