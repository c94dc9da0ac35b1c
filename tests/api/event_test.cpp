// Event dispatchers: waiting, thresholds, sizes, merged streams, and which completions notify.
#include "tests/support/fixture.h"

#include <atomic>

namespace redat::test {
namespace {

DAT_RETURN try_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold = 1) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  return dat_evd_wait(evd, timeout, threshold, &event, &more);
}

DAT_EVD_PARAM query(DAT_EVD_HANDLE evd) {
  DAT_EVD_PARAM param{};
  OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
  return param;
}

// A thread inside dat_evd_wait on an empty EVD, by the time the constructor returns.
class Waiter {
 public:
  explicit Waiter(DAT_EVD_HANDLE evd, DAT_COUNT threshold = 1)
      : worker_([this, evd, threshold] {
          result_ = dat_evd_wait(evd, microseconds(kPatience), threshold, &event, &more);
          returned = true;
        }) {
    eventually("the thread is waiting", [evd] {
      DAT_EVENT none;
      return DAT_GET_TYPE(dat_evd_dequeue(evd, &none)) == DAT_INVALID_STATE;
    });
  }

  DAT_RETURN result() {
    worker_.join();
    return result_;
  }

  bool stays_asleep() const {
    std::this_thread::sleep_for(kQuiet);
    return !returned;
  }

  DAT_EVENT event{};
  DAT_COUNT more = -1;
  std::atomic<bool> returned = false;

 private:
  DAT_RETURN result_ = DAT_SUCCESS;
  Worker worker_;
};

class Events : public TwoSides {
 protected:
  DAT_EVD_HANDLE evd = a.evd(DAT_EVD_SOFTWARE_FLAG, 8);
};

TEST_P(Events, QueryFollowsTheState) {
  DAT_EVD_PARAM param = query(evd);
  SAME(param.ia_handle, a.ia);
  HOLDS(param.evd_qlen >= 8);
  SAME(param.cno_handle, nullptr);
  SAME(param.evd_flags, DAT_EVD_SOFTWARE_FLAG);
  SAME(param.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
  OK(dat_evd_disable(evd));
  OK(dat_evd_set_unwaitable(evd));
  SAME(query(evd).evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE);
  OK(dat_evd_enable(evd));
  OK(dat_evd_clear_unwaitable(evd));
  SAME(query(evd).evd_state, param.evd_state);
}

TEST_P(Events, BadArgumentsAreRefused) {
  DAT_EVD_HANDLE made = nullptr;
  GIVES(DAT_INVALID_PARAMETER, dat_evd_create(a.ia, 0, nullptr, DAT_EVD_DTO_FLAG, &made));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_create(a.ia, -1, nullptr, DAT_EVD_DTO_FLAG, &made));
  GIVES(DAT_INSUFFICIENT_RESOURCES,
        dat_evd_create(a.ia, a.limits.max_evd_qlen + 1, nullptr, DAT_EVD_DTO_FLAG, &made));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_create(a.ia, 8, nullptr, static_cast<DAT_EVD_FLAGS>(0x2), &made));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_create(a.ia, 8, nullptr, DAT_EVD_DTO_FLAG, nullptr));
  SAME(made, nullptr);
  OK(dat_evd_free(a.evd(DAT_EVD_DTO_FLAG, a.limits.max_evd_qlen)));

  post_software_event(evd, 1);
  DAT_EVENT event{.event_number = DAT_DTO_COMPLETION_EVENT};
  DAT_COUNT more = 0;
  GIVES(DAT_INVALID_PARAMETER, dat_evd_post_se(evd, &event));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_post_se(evd, nullptr));
  HOLDS(try_post_software_event(a.evd(DAT_EVD_DTO_FLAG), 0) != DAT_SUCCESS);
  GIVES(DAT_INVALID_PARAMETER, try_wait(evd, 0, 0));
  GIVES(DAT_INVALID_PARAMETER, try_wait(evd, 0, query(evd).evd_qlen + 1));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_wait(evd, 0, 1, nullptr, &more));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_dequeue(evd, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_query(evd, DAT_EVD_FIELD_ALL, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_evd_resize(evd, 0));
  SAME(software_value(next_event(evd)), 1);
  expect_empty(evd);
}

TEST_P(Events, SoftwareEventsKeepOrderUntilFull) {
  const DAT_COUNT qlen = query(evd).evd_qlen;
  for (int lap = 0; lap < 3; ++lap) {
    for (DAT_COUNT i = 0; i < qlen; ++i) post_software_event(evd, i);
    GIVES(DAT_QUEUE_FULL, try_post_software_event(evd, 99));
    for (DAT_COUNT i = 0; i < qlen; ++i) {
      DAT_EVENT event{};
      OK(dat_evd_dequeue(evd, &event));
      SAME(software_value(event), i);
      SAME(event.evd_handle, evd);
    }
    expect_empty(evd);
  }
  expect_empty(a.async_evd);
}

TEST_P(Events, EachSpellOfOverflowIsReportedOnce) {
  if (GetParam() != "redat-shm") return;  // the EVD is the same everywhere, and a million events take time
  connect();
  client.disconnect();
  client.expect_final();
  for (int spell = 0; spell < 2; ++spell) {
    for (DAT_COUNT count = 0; count < a.limits.max_evd_qlen + 2; ++count)
      client.recv({}, 1);  // flushed at once
    expect_event(a.async_evd, DAT_ASYNC_ERROR_EVD_OVERFLOW);
    expect_empty(a.async_evd);
    for (DAT_EVENT event; dat_evd_dequeue(client.recv_evd, &event) == DAT_SUCCESS;) continue;
  }
}

TEST_P(Events, ATimeoutTakesNothingAndIsNotEarly) {
  GIVES(DAT_TIMEOUT_EXPIRED, try_wait(evd, 0));
  create();
  for (DAT_EVD_HANDLE idle : {evd, client.recv_evd}) {
    for (const auto timeout : {900us, 20500us}) {
      const auto start = Clock::now();
      GIVES(DAT_TIMEOUT_EXPIRED, try_wait(idle, microseconds(timeout)));
      HOLDS(Clock::now() - start >= timeout);
    }
  }
  post_software_event(evd, 1);
  post_software_event(evd, 2);
  DAT_EVENT event{};
  DAT_COUNT more = -1;
  GIVES(DAT_TIMEOUT_EXPIRED, dat_evd_wait(evd, 1000, 3, &event, &more));
  SAME(more, 2);
  OK(dat_evd_wait(evd, 0, 2, &event, &more));
  SAME(software_value(event), 1);
  SAME(more, 1);
}

TEST_P(Events, OtherTrafficDoesNotProlongATimeout) {
  connect();
  const Buffer source = b.buffer(8);
  const Buffer sink = a.buffer(8);
  std::atomic<bool> expired = false;
  Worker traffic([&] {
    for (const auto deadline = Clock::now() + kPatience; !expired; server.completed(0)) {
      REQUIRE(Clock::now() < deadline);
      server.write(source, sink.remote(), 0);
    }
  });
  GIVES(DAT_TIMEOUT_EXPIRED, try_wait(client.recv_evd, microseconds(50ms)));
  expired = true;
  traffic.join();
}

TEST_P(Events, AWaiterSleepsUntilItsThreshold) {
  connect({}, {.recv_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG});
  for (int id = 0; id < 3; ++id) server.recv({}, id);
  Waiter waiter(server.recv_evd, 3);
  for (int id = 0; id < 3; ++id) {
    HOLDS(waiter.stays_asleep());
    client.send({}, id);
    client.completed(id);
  }
  OK(waiter.result());
  SAME(completion_of(waiter.event).user_cookie.as_64, 0);
  SAME(waiter.more, 2);
}

TEST_P(Events, AWaiterOwnsTheEvd) {
  DAT_CNO_HANDLE cno = a.cno();
  OK(dat_evd_modify_cno(evd, cno));
  Waiter waiter(evd);
  GIVES(DAT_INVALID_STATE, try_wait(evd, 0));
  post_software_event(evd, 5);
  OK(waiter.result());
  SAME(software_value(waiter.event), 5);
  DAT_EVD_HANDLE hint = nullptr;
  GIVES(DAT_QUEUE_EMPTY, dat_cno_wait(cno, 0, &hint));
}

TEST_P(Events, WaitersOnDifferentEvdsWakeSeparately) {
  connect();
  client.recv({}, 1);
  Waiter receive(client.recv_evd);
  Waiter software(evd);
  Waiter connection(client.connect_evd);
  server.send({}, 2);
  OK(receive.result());
  HOLDS(software.stays_asleep() && !connection.returned);
  server.disconnect();
  OK(connection.result());
  post_software_event(evd);
  OK(software.result());
}

TEST_P(Events, UnwaitableStopsWaitsOnly) {
  Waiter waiter(evd);
  OK(dat_evd_set_unwaitable(evd));
  GIVES(DAT_INVALID_STATE, waiter.result());
  post_software_event(evd, 1);
  post_software_event(evd, 2);
  GIVES(DAT_INVALID_STATE, try_wait(evd, 0));
  DAT_EVENT event{};
  OK(dat_evd_dequeue(evd, &event));
  SAME(software_value(event), 1);
  OK(dat_evd_clear_unwaitable(evd));
  SAME(software_value(next_event(evd)), 2);
}

TEST_P(Events, WaitersAreAbortedByFreeAndByClose) {
  connect();
  Waiter freed(evd);
  Waiter on_transfers(client.recv_evd);
  Waiter on_errors(a.async_evd);
  OK(dat_evd_free(evd));
  GIVES(DAT_ABORT, freed.result());
  a.close();
  GIVES(DAT_ABORT, on_transfers.result());
  GIVES(DAT_ABORT, on_errors.result());
}

TEST_P(Events, ResizeLosesNothing) {
  for (int i = 0; i < 6; ++i) post_software_event(evd, i);
  for (int i = 0; i < 3; ++i) next_event(evd);
  for (int i = 6; i < 10; ++i) post_software_event(evd, i);
  GIVES(DAT_INVALID_STATE, dat_evd_resize(evd, 6));
  HOLDS(dat_evd_resize(evd, a.limits.max_evd_qlen + 1) != DAT_SUCCESS);
  OK(dat_evd_resize(evd, 7));
  OK(dat_evd_resize(evd, 100));
  HOLDS(query(evd).evd_qlen >= 100);
  for (int i = 10; i < 103; ++i) post_software_event(evd, i);
  for (int i = 3; i < 103; ++i) SAME(software_value(next_event(evd)), i);
}

TEST_P(Events, ResizeWorksUnderAWaiterAndWithCompletionsQueued) {
  connect();
  for (int id = 0; id < 3; ++id) server.recv({}, id);
  Waiter waiter(server.recv_evd);
  OK(dat_evd_resize(server.recv_evd, 500));
  for (int id = 0; id < 3; ++id) {
    client.send({}, id);
    client.completed(id);
  }
  OK(waiter.result());
  OK(dat_evd_resize(server.recv_evd, 1000));
  server.received(1);
  server.received(2);
}

TEST_P(Events, AShortEvdGrowsRatherThanLoseCompletions) {
  constexpr int kCount = 100;
  connect({.request_evd = a.evd(DAT_EVD_DTO_FLAG, 2)}, {.recv_evd = b.evd(DAT_EVD_DTO_FLAG, 2)});
  for (int id = 0; id < kCount; ++id) server.recv({}, id);
  for (int id = 0; id < kCount; ++id) client.send({}, id);
  client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  for (int id = 0; id < kCount; ++id) {
    client.completed(id);
    server.received(id);
  }
  expect_empty(a.async_evd);
  expect_empty(b.async_evd);
}

TEST_P(Events, EveryMergeOfStreamsIsAllowed) {
  const DAT_EVD_FLAGS streams[] = {DAT_EVD_SOFTWARE_FLAG,   DAT_EVD_CR_FLAG,       DAT_EVD_DTO_FLAG,
                                   DAT_EVD_CONNECTION_FLAG, DAT_EVD_RMR_BIND_FLAG, DAT_EVD_ASYNC_FLAG};
  for (unsigned chosen = 1; chosen < 64; ++chosen) {
    DAT_EVD_FLAGS flags{};
    for (unsigned bit = 0; bit < 6; ++bit) {
      if ((chosen >> bit & 1) != 0) flags = join(flags, streams[bit]);
    }
    DAT_EVD_HANDLE merged = a.evd(flags);
    SAME(query(merged).evd_flags, flags);
    OK(dat_evd_free(merged));
  }
}

TEST_P(Events, OneEvdServesAWholeServer) {
  DAT_EVD_HANDLE all = b.evd(join(DAT_EVD_DEFAULT_FLAG, DAT_EVD_SOFTWARE_FLAG));
  listener = b.listen_on(all);
  connect({}, {.recv_evd = all, .request_evd = all, .connect_evd = all});
  expect_working();
  post_software_event(all, 3);
  SAME(software_value(next_event(all)), 3);
  client.disconnect();
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Events, OnlySolicitedMessagesWakeASolicitedWaiter) {
  connect({}, {.recv_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG});
  GIVES(DAT_INVALID_STATE, try_wait(server.recv_evd, 0, 2));
  server.recv({}, 1);
  server.recv({}, 2);
  Waiter waiter(server.recv_evd);
  client.send({}, 1);
  client.completed(1);
  HOLDS(waiter.stays_asleep());
  client.send({}, 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
  OK(waiter.result());
  SAME(completion_of(waiter.event).user_cookie.as_64, 1);
  SAME(waiter.more, 1);
}

TEST_P(Events, AFailureWakesASolicitedWaiter) {
  connect({}, {.recv_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG});
  server.recv({}, 1);
  Waiter waiter(server.recv_evd);
  client.disconnect();
  OK(waiter.result());
  SAME(completion_of(waiter.event).status, DAT_DTO_ERR_FLUSHED);
}

TEST_P(Events, UnsignalledCompletionsAreQueuedButWakeNobody) {
  connect({.request_flags = DAT_COMPLETION_UNSIGNALLED_FLAG});
  GIVES(DAT_INVALID_PARAMETER, server.try_send({}, 0, DAT_COMPLETION_UNSIGNALLED_FLAG));
  GIVES(DAT_INVALID_STATE, try_wait(client.request_evd, 0, 2));
  server.recv({}, 1);
  server.recv({}, 2);
  Waiter waiter(client.request_evd);
  client.send({}, 1, DAT_COMPLETION_UNSIGNALLED_FLAG);
  server.received(1);
  HOLDS(waiter.stays_asleep());
  client.send({}, 2);
  OK(waiter.result());
  SAME(completion_of(waiter.event).user_cookie.as_64, 1);
  client.completed(2);
}

// The pauses sweep across the moment at which a waiter stops polling and goes to sleep.
TEST_P(Events, NoWakeUpIsLost) {
  constexpr int kRounds = 400;
  connect();
  const auto pause = [](int round) {
    for (const auto until = Clock::now() + round * 500ns; Clock::now() < until;) continue;
  };
  in_parallel(2, [&](int side) {
    for (int round = 0; round < kRounds; ++round) {
      const Endpoint& own = side == 0 ? client : server;
      own.recv({}, round);
      if (side == 1) own.received(round);
      pause(round);
      own.send({}, round);
      own.completed(round);
      if (side == 0) own.received(round);
    }
  });
}

TEST_P(Events, ConcurrentDequeuesShareOutTheEvents) {
  constexpr int kCount = 120;
  connect();
  std::vector<std::atomic<int>> seen(kCount);
  std::atomic<int> left = kCount;
  for (int id = 0; id < kCount; ++id) server.recv({}, id);
  in_parallel(4, [&](int thread) {
    for (int id = 0; thread == 0 && id < kCount; ++id) client.send({}, id);
    eventually("every event is taken", [&] {
      for (DAT_EVENT event; dat_evd_dequeue(server.recv_evd, &event) == DAT_SUCCESS; --left) {
        ++seen.at(completion_of(event).user_cookie.as_64);
      }
      return left == 0;
    });
  });
  for (const std::atomic<int>& times : seen) SAME(times.load(), 1);
}

ON_EVERY_ADAPTER(Events);

}  // namespace
}  // namespace redat::test
