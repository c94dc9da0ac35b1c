// The library as a guest in someone else's process: what it leaves behind, fork, exit and signals.
#include "tests/support/fixture.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "tests/support/child.h"
#include "tests/support/usage.h"

namespace redat::test {
namespace {

// Makes one of everything that holds a descriptor, a mapping or a thread, and leaves it all open.
void make_everything(Side& side) {
  DAT_FD fd = -1;
  DAT_CNO_HANDLE cno = nullptr;
  OK(dat_cno_fd_create(side.ia, &fd, &cno));
  const Listener listener = side.listen();
  const Endpoint active = side.endpoint();
  const Endpoint passive = side.endpoint();
  establish(active, listener, passive);
  expect_delivery(side, active, side, passive);
  active.send(side.buffer(kMiB), 1);
  side.endpoint().connect(listener);
  expect_request(listener.evd);
  side.endpoint().connect(side.vacant());
  if (side.attribute(DAT_IB_ATTR_UD) == "TRUE") side.endpoint({.service = kDatagram});
}

size_t count_own_files() {
  glob_t found{};
  const std::string pattern = "/dev/shm/{,*/}*" + std::to_string(getpid()) + "{,[!0-9]*}";
  glob(pattern.c_str(), GLOB_BRACE, nullptr, &found);
  const size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

// The child leaves through exit(), so that the library's exit handlers run in it.
pid_t fork_to(const std::function<void()>& body) {
  std::fflush(nullptr);
  const auto pid = static_cast<pid_t>(require_system(fork(), "fork"));
  if (pid != 0) return pid;
  try {
    body();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "in the child: %s\n", failure.what());
    _exit(1);
  }
  std::exit(0);
}

using FreshProcess = OnTarget;

TEST_P(FreshProcess, CloseLeavesNothing) {
  Peer(target.far, [](Parent& parent) {
    // librdmacm keeps a device open from its first use on.
    if (parent.place.is_verbs()) Side(parent.place).listen();
    const Holdings before = Holdings::now();
    const size_t files = count_own_files();
    for (int round = 0; round < 3; ++round) {
      Side side(parent.place);
      make_everything(side);
      side.close();
      if (Holdings::now() != before) fail("before: " + before.text() + "; after: " + Holdings::now().text());
      REQUIRE(count_own_files() == files);
    }
  }).finish();
}

TEST_P(FreshProcess, DescriptorsAndSignalsStayTheApplications) {
  Peer(target.far, [](Parent& parent) {
    const auto dispositions = [] {
      // The C library installs handlers for its own two signals with the first thread.
      constexpr uint64_t kReserved = uint64_t{3} << 31;
      std::vector<uint64_t> masks;
      for (const char* key : {"SigBlk", "SigIgn", "SigCgt"}) {
        masks.push_back(std::stoull(status_field("/proc/self/status", key), nullptr, 16) & ~kReserved);
      }
      return masks;
    };
    const std::vector<uint64_t> masks = dispositions();
    const std::vector<int> inherited = open_descriptors();
    Side side(parent.place);
    make_everything(side);
    REQUIRE(dispositions() == masks);
    for (const int fd : open_descriptors()) {
      if (std::count(inherited.begin(), inherited.end(), fd) == 0)
        REQUIRE((fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0);
    }
    const std::vector<std::string> others = field_of_other_threads("SigBlk");
    REQUIRE(!others.empty());
    for (const std::string& mask : others) {
      const uint64_t blocked = std::stoull(mask, nullptr, 16);
      for (const int number :
           {SIGHUP, SIGINT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGPROF, SIGRTMIN}) {
        REQUIRE((blocked >> (number - 1) & 1) == 1);
      }
    }
  }).finish();
}

TEST_P(FreshProcess, AnAdapterCanBeClosedFromAnExitHandler) {
  Peer(target.far, [](Parent& parent) {
    // Registered before the library makes its own statics, so it runs after their destructors.
    static Side* side = nullptr;
    std::atexit([] { delete side; });
    side = new Side(parent.place);
    make_everything(*side);
  }).finish();
}

ON_EVERY_ADAPTER(FreshProcess);

using Process = TwoSides;

TEST_P(Process, ExitsWithEverythingOpenAndBusy) {
  Peer peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    make_everything(side);
    const Endpoint endpoint = side.endpoint();
    parent.accept(side, endpoint);
    const Buffer buffer = side.buffer(kMiB);
    parent.put(buffer.remote());
    std::thread([&] {
      DAT_EVENT event;
      DAT_COUNT more = 0;
      for (;;) dat_evd_wait(endpoint.recv_evd, 100, 1, &event, &more);
    }).detach();
    buffer.spin_on_last_word();
    std::exit(0);
  });
  client = a.endpoint();
  peer.connect(client);
  const auto remote = peer.get<DAT_RMR_TRIPLET>();
  const Buffer source = a.buffer(kMiB).fill(1);
  eventually("the connection ends", [&] {
    client.write(source, remote, 1);
    return expect_returned(client.request_evd, 1, 1) == 0;
  });
  peer.finish();
  client.expect_final();
}

TEST_P(Process, WritingToADeadPeerRaisesNoSigpipe) {
  std::signal(SIGPIPE, SIG_DFL);
  Peer peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    parent.accept(side, side.endpoint());
    parent.put(side.buffer(64).remote());
    parent.await();
  });
  client = a.endpoint();
  peer.connect(client);
  const Buffer source = a.buffer(64);
  const auto remote = peer.get<DAT_RMR_TRIPLET>();
  Worker killer([&] { peer.kill(); });
  const auto deadline = Clock::now() + kPatience;
  do {
    require(Clock::now() < deadline, "the writes fail");
    for (int id = 0; id < 100; ++id) client.write(source, remote, id);
  } while (expect_returned(client.request_evd, 0, 100) == 100);
  killer.join();
  client.expect_final();
}

TEST_P(Process, ASignalInterruptsAWaitAndNothingElse) {
  struct sigaction action {};
  struct sigaction old {};
  action.sa_handler = [](int) {};
  sigaction(SIGUSR1, &action, &old);
  connect();
  DAT_CNO_HANDLE cno = a.cno();
  a.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno);
  const auto under_signals = [](const std::function<void()>& body) {
    std::atomic<bool> finished = false;
    Worker sender([&finished, victim = pthread_self()] {
      for (const auto deadline = Clock::now() + 2 * kPatience; !finished && Clock::now() < deadline;) {
        pthread_kill(victim, SIGUSR1);
        std::this_thread::sleep_for(200us);
      }
    });
    body();
    finished = true;
  };

  DAT_EVENT event{};
  DAT_COUNT more = 0;
  DAT_EVD_HANDLE hint = nullptr;
  under_signals([&] {
    GIVES(DAT_INTERRUPTED_CALL, dat_evd_wait(client.recv_evd, microseconds(kPatience), 1, &event, &more));
    GIVES(DAT_INTERRUPTED_CALL, dat_evd_wait(client.connect_evd, microseconds(kPatience), 1, &event, &more));
    GIVES(DAT_INTERRUPTED_CALL, dat_cno_wait(cno, microseconds(kPatience), &hint));
  });

  const Buffer source = a.buffer(kMiB).fill(1);
  const Buffer sink = b.buffer(kMiB);
  under_signals([&] {
    for (int id = 0; id < 10; ++id) {
      server.recv(sink, id);
      client.send(source, id);
      DAT_RETURN result = DAT_SUCCESS;
      do {
        result = dat_evd_wait(client.request_evd, microseconds(kPatience), 1, &event, &more);
      } while (DAT_GET_TYPE(result) == DAT_INTERRUPTED_CALL);
      OK(result);
      SAME(completion_of(event).status, DAT_DTO_SUCCESS);
    }
  });
  HOLDS(sink.holds(1));
  sigaction(SIGUSR1, &old, nullptr);
}

TEST_P(Process, APendingCancellationStrikesInNoOtherCall) {
  connect();
  const Buffer source = a.buffer(64 * kKiB).fill(1);
  const Buffer sink = b.buffer(64 * kKiB);
  std::atomic<bool> finished = false;
  std::thread([&] {
    const auto poll = [deadline = Clock::now() + kPatience](DAT_EVD_HANDLE evd) {
      for (DAT_EVENT event; dat_evd_dequeue(evd, &event) != DAT_SUCCESS;) REQUIRE(Clock::now() < deadline);
    };
    pthread_cancel(pthread_self());
    for (int id = 0; id < 20; ++id) {
      server.recv(sink, id);
      client.send(source.first(id % 2 == 0 ? source.size : 8), id);
      poll(server.recv_evd);
      poll(client.request_evd);
    }
    client.disconnect();
    poll(server.connect_evd);
    OK(dat_ep_free(client.handle));
    finished = true;
    pthread_testcancel();
  }).join();
  HOLDS(finished);
  HOLDS(sink.holds(1));
}

// Legacy programs end their event threads this way.
TEST_P(Process, AWaitingThreadCanBeCancelled) {
  connect();
  DAT_CNO_HANDLE cno = a.cno();
  DAT_EVD_HANDLE notifying = a.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno);
  const auto wait_on = [](DAT_EVD_HANDLE evd) {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    dat_evd_wait(evd, microseconds(kPatience), 1, &event, &more);
  };
  DAT_EVD_HANDLE hint = nullptr;
  for (int round = 0; round < 20; ++round) {
    // One of the three sleeps on the adapter's descriptors, and the others behind it.
    std::thread waiters[] = {std::thread(wait_on, client.recv_evd), std::thread(wait_on, client.request_evd),
                             std::thread([&] { dat_cno_wait(cno, microseconds(kPatience), &hint); })};
    std::this_thread::sleep_for(round * round * 10us);
    const auto start = Clock::now();
    for (std::thread& waiter : waiters) {
      pthread_cancel(waiter.native_handle());
      waiter.join();
    }
    require(Clock::now() - start < kPatience / 2, "the waits ended before their timeouts");

    const Buffer sink = a.buffer(64);
    server.write(b.buffer(64).fill(1), sink.remote(), 1);
    sink.spin_on_last_word();
    server.completed(1);
    expect_working();
  }
  post_software_event(notifying);
  OK(dat_cno_wait(cno, microseconds(kPatience), &hint));
  SAME(hint, notifying);
}

TEST_P(Process, AChildCannotUseOrDisturbItsParentsObjects) {
  connect();
  const Buffer sink = b.buffer(64 * kKiB);
  server.recv(sink, 1);
  const size_t files = count_own_files();
  expect_clean_exit(fork_to([&] {
    DAT_EVENT event{};
    for (const DAT_RETURN result :
         {client.try_send({}, 0), dat_evd_dequeue(server.recv_evd, &event), dat_lmr_free(sink.lmr),
          dat_ep_disconnect(client.handle, DAT_CLOSE_ABRUPT_FLAG), dat_psp_free(listener.handle),
          dat_ia_close(a.ia, DAT_CLOSE_ABRUPT_FLAG)}) {
      REQUIRE(DAT_GET_TYPE(result) == DAT_INVALID_HANDLE);
    }
  }));
  expect_clean_exit(fork_to([] { require_system(execlp("true", "true", nullptr), "execlp"); }));
  SAME(count_own_files(), files);

  // Memory registered before the fork is still the memory that the parent sees.
  sink.clear();
  client.send(a.buffer(sink.size).fill(1), 2);
  server.received(1);
  client.completed(2);
  HOLDS(sink.holds(1));
  client.expect_silence();
  connect();
}

TEST_P(Process, AChildForkedAmidTrafficOpensItsOwnAdapter) {
  connect();
  std::atomic<bool> finished = false;
  Worker traffic([&, active = client, passive = server] {
    for (const auto deadline = Clock::now() + 2 * kPatience; !finished && Clock::now() < deadline;) {
      expect_delivery(a, active, b, passive);
      OK(dat_evd_free(a.evd(DAT_EVD_SOFTWARE_FLAG)));
    }
  });
  for (int round = 0; round < 5; ++round) {
    const Endpoint answer = b.endpoint();
    const Buffer sink = b.buffer(100 * kKiB);
    answer.recv(sink, 1);
    const pid_t child = fork_to([&] {
      Side own(target.near);
      const Endpoint endpoint = own.endpoint();
      endpoint.connect(listener);
      endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      endpoint.send(own.buffer(sink.size).fill(round), 1);
      endpoint.completed(1);
    });
    answer.accept(expect_request(listener.evd));
    answer.received(1);
    HOLDS(sink.holds(round));
    expect_clean_exit(child);
  }
  finished = true;
  traffic.join();
}

// The child holds copies of its parent's sockets unless the library sees to it.
TEST_P(Process, ALingeringChildKeepsNoConnectionOrQualifierAlive) {
  Peer peer(target.far, [](Parent& parent) {
    const Side side(parent.place);
    parent.accept(side, side.endpoint());
    const Listener own = side.listen();
    // The child shares the channel, and leaves when the test closes it.
    fork_to([&] {
      parent.put<Contact>(own);
      parent.has_input(2 * kPatience);
      _exit(0);
    });
    pause();
  });
  client = a.endpoint();
  peer.connect(client);
  const auto contact = peer.get<Contact>();
  peer.kill();
  expect_death(client);
  OK(dat_psp_create(b.ia, contact.qualifier, b.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG,
                    &listener.handle));
}

ON_EVERY_ADAPTER(Process);

}  // namespace
}  // namespace redat::test
