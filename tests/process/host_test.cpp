// What a process may change about itself: its standard streams, sandbox, scheduling, limits and threads.
#include "tests/support/fixture.h"

#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "tests/support/sandbox.h"
#include "tests/support/scheduling.h"
#include "tests/support/usage.h"

#include <span>

namespace redat::test {
namespace {

void converse(Side& side) {
  const Endpoint active = side.endpoint();
  const Endpoint passive = side.endpoint();
  establish(active, side.listen(), passive);
  expect_delivery(side, active, side, passive);
  const Buffer sink = side.buffer(256 * kKiB);
  for (uint64_t round = 1; round <= 2; ++round) {
    active.write(side.buffer(sink.size).fill(round), sink.remote(), round);
    active.completed(round);
    REQUIRE(sink.holds(round));
  }
}

using Host = OnTarget;

TEST_P(Host, ADaemonThatPrintsReachesNoDescriptorOfOurs) {
  Peer(target.far, [](Parent& parent) {
    const int report = dup(STDERR_FILENO);
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    std::atomic<bool> done = false;
    std::atomic<int> delivered = 0;
    std::string failure;
    Worker printer([&] {
      for (int fd = 0; !done; fd = (fd + 1) % 3) delivered += write(fd, "8 bytes\n", 8) >= 0;
    });
    try {
      Side side(parent.place);
      DAT_FD fd = -1;
      DAT_CNO_HANDLE cno = nullptr;
      OK(dat_cno_fd_create(side.ia, &fd, &cno));
      for (int round = 0; round < 3; ++round) converse(side);
      for (int stream = 0; stream < 3; ++stream) REQUIRE(fcntl(stream, F_GETFD) < 0);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    done = true;
    printer.join();
    dup2(report, STDERR_FILENO);
    require(failure.empty(), failure.c_str());
    REQUIRE(delivered == 0);
  }).finish();
}

TEST_P(Host, TheLogRaisesNoSigpipeAndLoadsNoLoggingLibrary) {
  const Setting level("REDAT_LOG", "debug");
  Peer(target.far, [](Parent& parent) {
    int ends[2];
    require_system(pipe(ends), "pipe");
    close(ends[0]);
    DAT_EVD_HANDLE evd = nullptr;
    Side side(parent.place);
    dup2(ends[1], STDERR_FILENO);
    REQUIRE(dat_evd_create(side.ia, 0, nullptr, DAT_EVD_DTO_FLAG, &evd) != DAT_SUCCESS);
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) REQUIRE(line.find("libboost") == std::string::npos);
  }).finish();
}

TEST_P(Host, ASandboxThatKillsOnOptionalCallsIsNotProvoked) {
  Peer(target.far, [](Parent& parent) {
    for (const int call :
         {SYS_sched_getattr, SYS_sched_setattr, SYS_sched_setscheduler, SYS_sched_setaffinity,
          SYS_setpriority, SYS_process_vm_readv, SYS_process_vm_writev}) {
      forbid(call, SECCOMP_RET_KILL_PROCESS);
    }
    // rdma-core asks netlink first, and can do without.
    forbid(SYS_socket, parent.place.is_verbs() ? SECCOMP_RET_ERRNO | EAFNOSUPPORT : SECCOMP_RET_KILL_PROCESS,
           AF_NETLINK);
    forbid(SYS_prctl, SECCOMP_RET_KILL_PROCESS);
    Side side(parent.place);
    converse(side);
  }).finish();
}

TEST_P(Host, ThreadsThatContendDoNotProvokeALaterSandbox) {
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint endpoints[] = {side.endpoint(), side.endpoint()};
    forbid(SYS_timerfd_create, SECCOMP_RET_KILL_PROCESS);
    const auto until = Clock::now() + 4 * kQuiet;
    const auto poll = [until](const Endpoint& endpoint) {
      while (Clock::now() < until) expect_empty(endpoint.recv_evd);
    };
    Worker other([&] { poll(endpoints[0]); });
    poll(endpoints[1]);
    other.join();
  }).finish();
}

TEST_P(Host, APollerBesideAThreadThatComputesDoesNotProvokeALaterSandbox) {
  const Setting unpublished("REDAT_ADMIN", "off");
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint endpoint = side.endpoint();
    pin_to(allowed_cpus().front());
    std::atomic<bool> started = false;
    const Worker computing([&] {
      for (const auto until = Clock::now() + kPatience; Clock::now() < until;) started = true;
    });
    eventually("the thread computes", [&] { return started.load(); });
    forbid(SYS_openat, SECCOMP_RET_KILL_PROCESS);
    for (const auto until = Clock::now() + 4 * kQuiet; Clock::now() < until;) expect_empty(endpoint.recv_evd);
    _exit(0);  // a close may open files
  }).finish();
}

TEST_P(Host, PriorityCanBeSwitchedOff) {
  const Setting off("REDAT_PRIORITY", "off");
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    converse(side);
    for (const int thread : numbered_entries("/proc/self/task")) {
      errno = 0;  // a thread may end meanwhile
      REQUIRE(getpriority(PRIO_PROCESS, thread) == getpriority(PRIO_PROCESS, 0) || errno == ESRCH);
    }
  }).finish();
}

TEST_P(Host, APinnedRealTimeThreadThatSpinsGetsItsData) {
  if (target.is_verbs()) GTEST_SKIP() << "a device places the data";
  bool permitted = false;
  Worker([&] { permitted = become_real_time(99); }).join();
  if (!permitted || allowed_cpus().size() < 2) GTEST_SKIP() << "needs real-time priority and two CPUs";
  // Nothing outranks 99. A priority of 0 stands for 1, taken only after the open.
  for (const int priority : {1, 99, 0}) {
    Peer spinner(target.far, [](Parent& parent) {
      const int wanted = parent.get<int>();
      pin_to(allowed_cpus().back());
      REQUIRE(wanted == 0 || become_real_time(wanted));
      Side side(parent.place);
      REQUIRE(wanted != 0 || become_real_time(1));
      const Buffer word = side.buffer(8);
      parent.accept(side, side.endpoint());
      parent.put(word.remote());
      for (const auto deadline = Clock::now() + kPatience; word.last_word() == 0;)
        REQUIRE(Clock::now() < deadline);
      parent.await();
    });
    Worker([&] {
      pin_to(allowed_cpus().front());
      Side side(target.near);
      const Endpoint writer = side.endpoint();
      spinner.put(priority);
      spinner.connect(writer);
      writer.write(side.buffer(8).fill(1), spinner.get<DAT_RMR_TRIPLET>(), 0);
      writer.completed(0);
      spinner.signal();
    }).join();
    spinner.finish();
  }
}

// mlockall and ulimit -v count address space, used or not.
TEST_P(Host, AnAdapterReservesLittleAddressSpace) {
  if (target.is_verbs()) GTEST_SKIP() << "rdma-core's first malloc on our thread reserves an arena";
  Peer(target.far, [](Parent& parent) {
    const auto reserved_kib = [] { return std::stol(status_field("/proc/self/status", "VmSize")); };
    const long before = reserved_kib();
    Side side(parent.place);
    converse(side);
    const long growth = reserved_kib() - before;
    require(growth < 12 * 1024, (std::to_string(growth) + " KiB, the libraries included").c_str());
  }).finish();
}

// Each doubling of the table would stall a process with threads for 10 ms or more.
TEST_P(Host, TheDescriptorTableTakesOneLargeStep) {
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    converse(side);
    rlimit most{};
    require_system(getrlimit(RLIMIT_NOFILE, &most), "getrlimit");
    const rlim_t large = std::min<rlim_t>(most.rlim_cur, 4096);
    REQUIRE(std::stoul(status_field("/proc/self/status", "FDSize")) >= large);
    REQUIRE(fcntl(static_cast<int>(large) - 1, F_GETFD) < 0);
  }).finish();
}

// Batch systems raise ulimit -s to gigabytes, and programs with many threads give each a small stack.
TEST_P(Host, NeitherAHugeStackLimitNorASmallStackMatters) {
  rlimit usual{};
  getrlimit(RLIMIT_STACK, &usual);
  const rlimit huge{std::min<rlim_t>(usual.rlim_max, rlim_t{4} << 30), usual.rlim_max};
  require_system(setrlimit(RLIMIT_STACK, &huge), "setrlimit");
  Peer peer(target.far, [](Parent& parent) {
    const auto body = [](void* place) -> void* {
      Side side(*static_cast<Place*>(place));
      side.cno({nullptr, [](DAT_PVOID, DAT_EVD_HANDLE) {}});
      converse(side);
      REQUIRE(std::stol(status_field("/proc/self/status", "VmSize")) < 1024 * 1024);
      return nullptr;
    };
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 32 * kKiB);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &small, body, &parent.place) == 0 && pthread_join(thread, nullptr) == 0);
  });
  setrlimit(RLIMIT_STACK, &usual);
  peer.finish();
}

// All the libraries that a process loads late share about 1,600 bytes of it.
TEST_P(Host, TheProviderTakesLittleThreadLocalSpace) {
  const Side side(target.far);
  size_t size = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* found) {
        for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type == PT_TLS && std::string_view(module->dlpi_name).ends_with("libredat.so.2"))
            *static_cast<size_t*>(found) = header.p_memsz;
        }
        return 0;
      },
      &size);
  HOLDS(size > 0 && size <= 128);
}

TEST_P(Host, AThreadCanBeCancelledAsynchronouslyInAnyCall) {
  Peer(target.far, [](Parent& parent) {
    static Side* side = new Side(parent.place);
    static DAT_CNO_HANDLE cno = side->cno();
    static DAT_EVD_HANDLE evd = side->evd(DAT_EVD_SOFTWARE_FLAG);
    static DAT_EP_HANDLE endpoint = side->endpoint().handle;
    static std::atomic<bool> started;
    const auto body = [](void* kind) -> void* {
      pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
      DAT_EVENT event;
      DAT_COUNT more;
      DAT_EVD_HANDLE triggered;
      DAT_EVD_PARAM parameters;
      for (started = true;;) {
        const auto call = reinterpret_cast<uintptr_t>(kind) % 5;
        if (call == 0) dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
        if (call == 1) dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &triggered);
        if (call == 2) dat_evd_dequeue(evd, &event);
        if (call == 3) dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters);
        if (call == 4) dat_ep_post_send(endpoint, 0, nullptr, {}, DAT_COMPLETION_DEFAULT_FLAG);
      }
    };
    for (uintptr_t round = 0; round < 250; ++round) {
      pthread_t thread;
      started = false;
      REQUIRE(pthread_create(&thread, nullptr, body, reinterpret_cast<void*>(round)) == 0);
      while (!started) sched_yield();
      for (const auto until = Clock::now() + 1us * (round / 2); Clock::now() < until;) continue;
      pthread_cancel(thread);
      pthread_join(thread, nullptr);
      expect_empty(evd);
    }
    converse(*side);
  }).finish();
}

ON_EVERY_ADAPTER(Host);

}  // namespace
}  // namespace redat::test
