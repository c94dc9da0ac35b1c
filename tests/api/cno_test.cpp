// Consumer notification objects: waits, descriptors and agents.
#include "tests/support/fixture.h"

#include <fcntl.h>
#include <poll.h>

#include <atomic>

namespace redat::test {
namespace {

DAT_EVD_HANDLE wait_for_trigger(DAT_CNO_HANDLE cno, Where where = {}) {
  DAT_EVD_HANDLE evd = nullptr;
  require_success(dat_cno_wait(cno, microseconds(kPatience), &evd), "dat_cno_wait", where);
  return evd;
}

void expect_untriggered(DAT_CNO_HANDLE cno, Where where = {}) {
  DAT_EVD_HANDLE evd = &evd;
  expect_type(DAT_QUEUE_EMPTY, dat_cno_wait(cno, 2000, &evd), "dat_cno_wait", where);
  expect_equal(evd, nullptr, "the EVD", where);
}

bool is_readable(int fd, std::chrono::milliseconds within = 0ms) {
  pollfd watch{fd, POLLIN, 0};
  return poll(&watch, 1, static_cast<int>(within.count())) == 1;
}

DAT_CNO_PARAM query_cno(DAT_CNO_HANDLE cno) {
  DAT_CNO_PARAM param{};
  OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
  return param;
}

struct Calls {
  std::atomic<DAT_EVD_HANDLE> evd = nullptr;
  std::atomic<int> count = 0;

  DAT_OS_WAIT_PROXY_AGENT agent() {
    return {this, [](void* self, DAT_EVD_HANDLE triggered) {
              static_cast<Calls*>(self)->evd = triggered;
              ++static_cast<Calls*>(self)->count;
            }};
  }
};

class Cno : public TwoSides {
 protected:
  DAT_CNO_HANDLE cno = a.cno();
  DAT_EVD_HANDLE evd = a.evd(DAT_EVD_SOFTWARE_FLAG, 16, cno);
};

TEST_P(Cno, Query) {
  SAME(query_cno(cno).ia_handle, a.ia);
  SAME(query_cno(cno).proxy_type, DAT_PROXY_TYPE_NONE);
  DAT_EVD_PARAM param{};
  OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
  SAME(param.cno_handle, cno);
  DAT_FD fd = -1;
  GIVES(DAT_INVALID_PARAMETER, dat_cno_query(cno, DAT_CNO_FIELD_ALL, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_cno_create(a.ia, {}, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_cno_fd_create(a.ia, &fd, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_cno_fd_create(a.ia, nullptr, &param.cno_handle));
  GIVES(DAT_INVALID_PARAMETER, dat_cno_wait(cno, 0, nullptr));
}

TEST_P(Cno, TriggersLatchAndMerge) {
  expect_untriggered(cno);
  post_software_event(evd);
  post_software_event(evd);
  SAME(wait_for_trigger(cno), evd);
  next_event(evd);
  next_event(evd);
  expect_untriggered(cno);
}

TEST_P(Cno, EveryStreamTriggersIt) {
  create();
  const Listener own = a.listen();
  for (DAT_EVD_HANDLE stream : {own.evd, client.recv_evd, client.request_evd, client.connect_evd}) {
    OK(dat_evd_modify_cno(stream, cno));
  }
  server.connect(own);
  SAME(wait_for_trigger(cno), own.evd);
  client.accept(expect_request(own.evd));
  SAME(wait_for_trigger(cno), client.connect_evd);
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  for (int id = 0; id < 20; ++id) {
    client.recv({}, id);
    server.send({}, id);
    SAME(wait_for_trigger(cno), client.recv_evd);
    client.received(id);
    server.recv({}, id);
    client.send({}, id);
    SAME(wait_for_trigger(cno), client.request_evd);
    client.completed(id);
  }
}

TEST_P(Cno, ADisabledEvdQueuesButDoesNotTrigger) {
  OK(dat_evd_disable(evd));
  post_software_event(evd, 1);
  expect_untriggered(cno);
  SAME(software_value(next_event(evd)), 1);
  OK(dat_evd_enable(evd));
  post_software_event(evd);
  SAME(wait_for_trigger(cno), evd);
}

TEST_P(Cno, AnEvdMovesBetweenThem) {
  DAT_CNO_HANDLE other = a.cno();
  GIVES(DAT_INVALID_STATE, dat_cno_free(cno));
  OK(dat_evd_modify_cno(evd, other));
  post_software_event(evd);
  expect_untriggered(cno);
  SAME(wait_for_trigger(other), evd);
  OK(dat_cno_free(cno));
  OK(dat_evd_modify_cno(evd, nullptr));
  OK(dat_cno_free(other));
}

TEST_P(Cno, NeverNamesAFreedEvd) {
  a.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno);
  post_software_event(evd);
  OK(dat_evd_free(evd));
  DAT_EVD_HANDLE hint = nullptr;
  dat_cno_wait(cno, 0, &hint);
  HOLDS(hint != evd);
}

TEST_P(Cno, WaitersLeaveEmptyHandedWhenNoEvdIsLeft) {
  for (const bool by_close : {false, true}) {
    std::atomic<bool> started = false;
    std::atomic<bool> returned = false;
    DAT_EVD_HANDLE hint = &hint;
    const auto start = Clock::now();
    Worker waiter([&] {
      started = true;
      dat_cno_wait(cno, microseconds(2 * kPatience), &hint);
      returned = true;
    });
    eventually("the thread has started", [&] { return started.load(); });
    // No call shows that the thread is waiting yet, so the last EVD goes again and again.
    eventually("the waiter returns", [&] {
      std::this_thread::sleep_for(kQuiet);
      if (by_close && a.ia != nullptr) a.close();
      if (!by_close) {
        OK(dat_evd_free(evd));
        evd = a.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno);
      }
      return returned.load();
    });
    waiter.join();
    HOLDS(Clock::now() - start < kPatience);
    // A thread that came too late for the close was refused, and its argument left alone.
    HOLDS(hint == nullptr || (by_close && hint == &hint));
  }
}

TEST_P(Cno, ItsDescriptorIsReadableWhileTriggered) {
  DAT_FD fd = -1;
  OK(dat_cno_fd_create(a.ia, &fd, &cno));
  SAME(query_cno(cno).proxy_type, DAT_PROXY_TYPE_FD);
  SAME(query_cno(cno).proxy.fd, fd);
  OK(dat_evd_modify_cno(evd, cno));
  DAT_EVD_HANDLE hint = nullptr;
  HOLDS(!is_readable(fd));
  GIVES(DAT_QUEUE_EMPTY, dat_cno_trigger(cno, &hint));

  post_software_event(evd);
  HOLDS(is_readable(fd));
  HOLDS(is_readable(fd));
  OK(dat_cno_trigger(cno, &hint));
  SAME(hint, evd);
  HOLDS(!is_readable(fd));
  next_event(evd);

  post_software_event(evd);
  SAME(wait_for_trigger(cno), evd);
  HOLDS(!is_readable(fd));
  OK(dat_evd_free(evd));
  OK(dat_cno_free(cno));
  SAME(fcntl(fd, F_GETFD), -1);
}

TEST_P(Cno, APollLoopMissesNothing) {
  constexpr uint64_t kCount = 300;
  DAT_FD fd = -1;
  OK(dat_cno_fd_create(b.ia, &fd, &cno));
  connect({}, {.depth = kCount, .recv_evd = b.evd(DAT_EVD_DTO_FLAG, kCount, cno)});
  for (uint64_t id = 0; id < kCount; ++id) server.recv({}, id);
  Worker sender([&] {
    for (uint64_t id = 0; id < kCount; ++id) {
      client.send({}, id);
      client.completed(id);
    }
  });
  for (uint64_t next = 0; next < kCount;) {
    REQUIRE(is_readable(fd, kPatience));
    DAT_EVD_HANDLE hint = nullptr;
    OK(dat_cno_trigger(cno, &hint));
    for (DAT_EVENT event; dat_evd_dequeue(server.recv_evd, &event) == DAT_SUCCESS;) {
      SAME(completion_of(event).user_cookie.as_64, next++);
    }
  }
  sender.join();
}

TEST_P(Cno, AnAgentFiresOnceEachTimeItIsSet) {
  Calls calls;
  cno = a.cno(calls.agent());
  SAME(query_cno(cno).proxy_type, DAT_PROXY_TYPE_AGENT);
  SAME(query_cno(cno).proxy.agent.instance_data, &calls);
  OK(dat_evd_modify_cno(evd, cno));
  for (int round = 1; round <= 2; ++round) {
    post_software_event(evd);
    eventually("the agent fires", [&] { return calls.count == round; });
    SAME(calls.evd.load(), evd);
    post_software_event(evd);
    std::this_thread::sleep_for(kQuiet);
    SAME(calls.count.load(), round);
    wait_for_trigger(cno);
    OK(dat_cno_modify_agent(cno, calls.agent()));
  }
  OK(dat_cno_modify_agent(cno, {}));
  post_software_event(evd);
  std::this_thread::sleep_for(kQuiet);
  SAME(calls.count.load(), 2);
}

// A whole echo server inside an agent: its own thread makes no call at all.
struct Echo {
  DAT_CNO_HANDLE cno = nullptr;
  Endpoint endpoint;

  static void run(void* self, DAT_EVD_HANDLE evd) {
    const Echo& echo = *static_cast<Echo*>(self);
    dat_cno_modify_agent(echo.cno, {self, run});
    for (DAT_EVENT event; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;) {
      if (completion_of(event).status != DAT_DTO_SUCCESS) continue;
      echo.endpoint.try_recv({}, 0);
      echo.endpoint.try_send({}, 0, DAT_COMPLETION_SUPPRESS_FLAG);
    }
  }
};

TEST_P(Cno, AnAgentMayCallTheLibrary) {
  Echo echo{b.cno()};
  connect({}, {.recv_evd = b.evd(DAT_EVD_DTO_FLAG, 16, echo.cno)});
  echo.endpoint = server;
  server.recv({}, 0);
  OK(dat_cno_modify_agent(echo.cno, {&echo, Echo::run}));
  for (int id = 0; id < 50; ++id) {
    client.recv({}, id);
    client.send({}, id);
    client.received(id);
  }
  b.close();
}

// Another thread sleeps in a wait of its own meanwhile.
TEST_P(Cno, AnAgentMayWait) {
  struct Waiting {
    Endpoint endpoint;
    std::atomic<bool> started = false;
    std::atomic<DAT_RETURN> result = DAT_QUEUE_EMPTY;
  } waiting;
  const auto agent = [](DAT_PVOID data, DAT_EVD_HANDLE) {
    auto& self = *static_cast<Waiting*>(data);
    DAT_EVENT event;
    DAT_COUNT more = 0;
    self.started = true;
    self.result = dat_evd_wait(self.endpoint.recv_evd, microseconds(kPatience), 2, &event, &more);
  };
  connect({}, {.recv_evd = b.evd(DAT_EVD_DTO_FLAG, 16, b.cno({&waiting, agent}))});
  waiting.endpoint = server;
  for (int id = 0; id < 2; ++id) server.recv({}, id);
  Worker sleeper([&] { server.expect_final(); });
  std::this_thread::sleep_for(kQuiet);
  client.send({}, 0);
  eventually("the agent runs", [&] { return waiting.started.load(); });
  std::this_thread::sleep_for(kQuiet);
  client.send({}, 1);
  eventually("the agent's wait ends", [&] { return waiting.result != DAT_QUEUE_EMPTY; });
  OK(waiting.result);
  client.disconnect();
  sleeper.join();
}

ON_EVERY_ADAPTER(Cno);

}  // namespace
}  // namespace redat::test
