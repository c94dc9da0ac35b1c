// What operations cost and how they share a connection, in counts of system calls, bytes and pages.
#include "tests/support/fixture.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "tests/support/usage.h"
#include "tools/compare/slow_timers.h"

namespace redat::test {
namespace {

std::atomic<long> socket_sends = 0;  // on shm, each is a doorbell
std::atomic<long> bytes_sent = 0;
std::atomic<long> direct_writes = 0;
thread_local long bytes_given = 0;
thread_local long bytes_taken = 0;
thread_local long offers = 0;  // of the core

ssize_t count_send(long result) {
  ++socket_sends;
  bytes_sent += std::max(result, 0L);
  bytes_given += std::max(result, 0L);
  return result;
}

ssize_t count_receive(long result) {
  bytes_taken += std::max(result, 0L);
  return result;
}

class Cost : public TwoSides {
 protected:
  bool is_shm() const { return target.far.adapter != "redat-tcp"; }

  // Each sender keeps one message in flight. Returns the system calls that send, for each message.
  double serve_from_short_srq(int senders) {
    DAT_SRQ_HANDLE srq = b.srq(2);
    DAT_EVD_HANDLE arrivals = b.evd(DAT_EVD_DTO_FLAG);
    const Listener door = b.listen();
    std::vector<Endpoint> clients, servers;
    for (int index = 0; index < senders; ++index) {
      establish(clients.emplace_back(a.endpoint()), door,
                servers.emplace_back(b.endpoint({.recv_evd = arrivals, .srq = srq})));
    }
    const long before = socket_sends;
    for (const Endpoint& sender : clients) sender.send({}, 0);
    std::this_thread::sleep_for(4 * kQuiet);
    std::vector<int> served(senders);
    for (int message = 0; message < 3 * senders; ++message) {
      OK(dat_srq_post_recv(srq, 0, nullptr, {}));
      DAT_EP_HANDLE receiver = expect_done(arrivals, 0).ep_handle;
      const auto index = std::ranges::find(servers, receiver, &Endpoint::handle) - servers.begin();
      ++served[index];
      clients[index].completed(0);
      clients[index].send({}, 0);
    }
    require(*std::ranges::min_element(served) >= 1, "every sender has had a turn");
    return static_cast<double>(socket_sends - before) / (3 * senders);
  }
};

TEST_P(Cost, AFlushWithNothingNewWakesNobody) {
  connect({.depth = 256}, {.depth = 256});
  for (const int count : {10, 100}) {
    for (int id = 0; id < count; ++id) server.recv({}, id);
    const long before = socket_sends;
    for (int id = 0; id < count; ++id) {
      client.send({}, id, DAT_COMPLETION_SUPPRESS_FLAG);
      server.received(id);
      for (int poll = 0; poll < 200; ++poll) expect_empty(server.recv_evd);
    }
    // The message, and at most its acknowledgement.
    expect_true(socket_sends - before <= 2 * count + 2, std::to_string(socket_sends - before).c_str());
  }
}

TEST_P(Cost, ASmallWriteToATargetThatPollsNeedsNoSystemCall) {
  if (!is_shm()) GTEST_SKIP() << "every write is one";
  constexpr long kWrites = 100'000;
  connect();
  const Buffer source = a.buffer(8), sink = b.buffer(8);
  const long before = direct_writes + socket_sends;
  const auto deadline = Clock::now() + 4 * kPatience;
  for (uint64_t id = 1; id <= kWrites; ++id) {
    source.set_last_word(id);
    client.write(source, sink.remote(), id);
    DAT_EVENT event;
    do {
      for (int poll = 0; poll < 8; ++poll) expect_empty(server.recv_evd);
      REQUIRE(Clock::now() < deadline);
    } while (dat_evd_dequeue(client.request_evd, &event) != DAT_SUCCESS);
    REQUIRE(sink.last_word() == id);
  }
  // Each time that this thread loses its core, the target must be seen to poll again.
  const long calls = direct_writes + socket_sends - before;
  expect_true(calls < kWrites / 4, std::to_string(calls).c_str());
}

// The timers are put off, so only the target's own polls can send it.
TEST_P(Cost, ATargetThatPollsAcknowledgesWithinAFewPolls) {
  connect();
  const Buffer source = a.buffer(8), sink = b.buffer(8);
  compare::timer_delay_seconds = 600;
  const std::shared_ptr<void> restore(nullptr, [](void*) { compare::timer_delay_seconds = 0; });
  for (uint64_t id = 1; id <= 50; ++id) {
    for (int poll = 0; poll < 32; ++poll) expect_empty(server.recv_evd);
    client.write(source, sink.remote(), id);
    DAT_EVENT event;
    for (const auto deadline = Clock::now() + kPatience;
         dat_evd_dequeue(client.request_evd, &event) != DAT_SUCCESS;) {
      expect_empty(server.recv_evd);
      REQUIRE(Clock::now() < deadline);
    }
  }
}

TEST_P(Cost, ASlowReceiverCostsTheWireOneWindowAtMost) {
  if (is_shm()) GTEST_SKIP() << "its bytes cross no socket";
  const Buffer message = a.buffer(16 * kKiB).fill(1);
  const Buffer sink = b.buffer(message.size);
  for (const int count : {12, 120}) {
    connect();
    const long before = bytes_sent;
    for (int id = 0; id < count; ++id) client.send(message, id);
    for (int id = 0; id < count; ++id) {
      std::this_thread::sleep_for(3ms);
      server.recv(sink, id);
      server.received(id);
    }
    HOLDS(sink.holds(1));
    const double times = static_cast<double>(bytes_sent - before) / static_cast<double>(count * message.size);
    expect_true(times < 2.2, std::to_string(times).c_str());
  }
}

TEST_P(Cost, AReceiveThatIsPostedJustInTimeIsNotAskedFor) {
  connect();
  client.send({}, 0);
  std::this_thread::sleep_for(kQuiet);
  long before = 0;
  for (int id = 0; id < 120; ++id) {
    if (id == 20) before = bytes_sent;
    server.recv({}, id);
    if (id > 0) client.send({}, id);
    server.received(id);
    client.completed(id);
  }
  // A head each, and two acknowledgements at most. Asking would add two more.
  expect_true(bytes_sent - before <= 100 * 48, std::to_string(bytes_sent - before).c_str());
}

TEST_P(Cost, AnSrqPostWakesOneSender) {
  const double few = serve_from_short_srq(10);
  const double many = serve_from_short_srq(100);
  expect_true(few < 8 && many < 8, (std::to_string(few) + " and " + std::to_string(many)).c_str());
}

TEST_P(Cost, AStoppedSenderKeepsNoSharedReceiveFromOthers) {
  DAT_SRQ_HANDLE srq = b.srq(2);
  Peer first(target.near, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint endpoint = side.endpoint();
    parent.connect(endpoint);
    endpoint.send({}, 0);
    parent.signal();
    endpoint.completed(0);
  });
  const Endpoint stopped = b.endpoint({.srq = srq});
  first.accept(b, stopped);
  first.await();
  std::this_thread::sleep_for(4 * kQuiet);
  first.stop();
  connect({}, {.srq = srq});
  client.send({}, 0);
  std::this_thread::sleep_for(kQuiet);
  OK(dat_srq_post_recv(srq, 0, nullptr, cookie(1)));
  stopped.received(1);
  OK(dat_srq_post_recv(srq, 0, nullptr, cookie(2)));
  server.received(2);
  first.resume();
  first.finish();
}

TEST_P(Cost, OneCallMovesLittleOfAStream) {
  connect();
  const Buffer source = a.buffer(16 * kMiB);
  const Buffer sink = b.buffer(source.size);
  for (int id = 0; id < 8; ++id) client.write(source, sink.remote(), id);
  long most = 0, total = 0;
  DAT_EVENT event;
  const auto deadline = Clock::now() + kPatience;
  for (int completed = 0; completed < 8;
       completed += dat_evd_dequeue(client.request_evd, &event) == DAT_SUCCESS) {
    bytes_taken = 0;
    expect_empty(server.recv_evd);
    most = std::max(most, bytes_taken);
    total += bytes_taken;
    REQUIRE(Clock::now() < deadline);
  }
  expect_true(most <= 3 * static_cast<long>(kMiB),
              (std::to_string(most) + " of " + std::to_string(total)).c_str());
}

TEST_P(Cost, APostDoesNoWorkForEarlierRequests) {
  if (is_shm()) GTEST_SKIP() << "its bytes cross no socket";
  constexpr int kCount = 32;
  connect();
  const Buffer source = a.buffer(32 * kMiB).fill(1), sink = b.buffer(source.size);
  client.write(source, sink.remote(), 0);
  const long before = bytes_given;
  for (int id = 1; id < kCount; ++id) client.write(source.first(8), sink.first(8).remote(), id);
  expect_true(bytes_given - before < long{16 * kKiB}, std::to_string(bytes_given - before).c_str());
  for (int id = 0; id < kCount; ++id) client.completed(id);
  HOLDS(sink.holds(1));
}

TEST_P(Cost, ASendGetsOutBetweenTheAnswersToAStreamOfReads) {
  constexpr int kWindow = 48;
  connect();
  const Buffer source = b.buffer(4 * kMiB);
  const Buffer sink = a.buffer(source.size);
  client.recv({}, 0);
  for (int id = 0; id < kWindow; ++id) client.read(sink, source.remote(), id);
  client.completed(0);
  server.send({}, 0);
  // Each read that ends is replaced, so the server always has answers to send.
  int reads = 1;
  for (DAT_EVENT event; reads < 4 * kWindow && dat_evd_dequeue(client.recv_evd, &event) != DAT_SUCCESS;
       ++reads) {
    client.read(sink, source.remote(), reads + kWindow - 1);
    client.completed(reads);
  }
  expect_true(reads < kWindow / 2, std::to_string(reads).c_str());
}

TEST_P(Cost, AFullBacklogDelaysAConnectAndNeitherRefusesNorDivertsIt) {
  if (!is_shm() || !can_make_namespaces())
    GTEST_SKIP() << "needs shared memory, and a network of the test's own";
  constexpr int kConnects = 20;
  Peer listening(target.far, [](Parent& parent) {
    Side side(parent.place);
    std::string usual;
    std::ifstream("/proc/sys/net/core/somaxconn") >> usual;
    std::ofstream("/proc/sys/net/core/somaxconn") << 4;
    const Listener door = side.listen(kConnects);
    std::ofstream("/proc/sys/net/core/somaxconn") << usual;
    parent.put<Contact>(door);
    for (int index = 0; index < kConnects; ++index) side.endpoint().accept(expect_request(door.evd));
    parent.await();
  });
  const auto door = listening.get<Contact>();
  listening.stop();
  std::vector<Endpoint> callers;
  for (int index = 0; index < kConnects; ++index) callers.emplace_back(a.endpoint()).connect(door);
  std::this_thread::sleep_for(400ms);  // longer than a missing listener is waited for
  const size_t mappings = Holdings::now().shared_mappings;
  listening.resume();
  for (const Endpoint& caller : callers) caller.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  HOLDS(Holdings::now().shared_mappings >= mappings + kConnects);
  listening.signal();
  listening.finish();
}

TEST_P(Cost, RingsStaySmallUnderLightTrafficAndShrinkAfterABurst) {
  if (!is_shm()) GTEST_SKIP() << "it has no rings";
  const auto shared_kib = [] { return std::stol(status_field("/proc/self/status", "RssShmem")); };
  connect();
  const Buffer near = a.buffer(12 * kKiB), far = b.buffer(near.size);
  const long before = shared_kib();
  for (int id = 0; id < 600; ++id) {
    const size_t size = size_t{64} << id % 7;
    server.recv(far, id);
    client.recv(near, id);
    client.send(near.first(size), id, DAT_COMPLETION_SUPPRESS_FLAG);
    server.received(id);
    server.send(far.first(size), id, DAT_COMPLETION_SUPPRESS_FLAG);
    client.received(id);
  }
  // Both ends are mapped here, so each page counts twice.
  expect_true(shared_kib() - before <= 2 * 48, std::to_string(shared_kib() - before).c_str());

  for (int id = 0; id < 100; ++id) client.send(near, id);
  for (int id = 0; id < 100; ++id) server.recv(far, id);
  for (int id = 0; id < 100; ++id) client.completed(id);
  HOLDS(shared_kib() - before > 2 * 128);
  eventually("the pages are given back", [&] { return shared_kib() - before <= 2 * 32; });
}

TEST_P(Cost, AThreadThatPollsInVainOffersItsCoreWhicheverCallItUses) {
  DAT_CNO_HANDLE cno = nullptr;
  OK(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
  DAT_EVD_HANDLE evd = a.evd(DAT_EVD_SOFTWARE_FLAG), hint = nullptr;
  DAT_EVENT event;
  DAT_COUNT more = 0;
  const std::function<void()> polls[] = {
      [&] { dat_evd_dequeue(evd, &event); }, [&] { dat_evd_wait(evd, 0, 1, &event, &more); },
      [&] { dat_cno_trigger(cno, &hint); }, [&] { dat_cno_wait(cno, 0, &hint); }};
  for (const auto& poll : polls) {
    // A new thread, which has no history of offers.
    Worker([&] {
      for (const auto deadline = Clock::now() + kPatience; offers == 0; poll())
        REQUIRE(Clock::now() < deadline);
    }).join();
  }
}

TEST_P(Cost, AThreadThatFindsWorkKeepsItsCore) {
  DAT_EVD_HANDLE evd = a.evd(DAT_EVD_SOFTWARE_FLAG);
  Worker([&] {
    DAT_EVENT event;
    for (int poll = 0; poll < 100'000; ++poll) {
      post_software_event(evd);
      OK(dat_evd_dequeue(evd, &event));
    }
    SAME(offers, 0);
  }).join();
}

ON_EVERY_ADAPTER(Cost);

}  // namespace
}  // namespace redat::test

// These stand in for the C library's in the provider too.
extern "C" {
int sched_yield() noexcept {
  ++redat::test::offers;
  return static_cast<int>(syscall(SYS_sched_yield));
}
ssize_t send(int fd, const void* data, size_t size, int flags) {
  return redat::test::count_send(syscall(SYS_sendto, fd, data, size, flags, nullptr, 0));
}
ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  return redat::test::count_send(syscall(SYS_sendmsg, fd, message, flags));
}
ssize_t recv(int fd, void* data, size_t size, int flags) {
  return redat::test::count_receive(syscall(SYS_recvfrom, fd, data, size, flags, nullptr, nullptr));
}
ssize_t recvmsg(int fd, msghdr* message, int flags) {
  return redat::test::count_receive(syscall(SYS_recvmsg, fd, message, flags));
}
ssize_t process_vm_writev(pid_t pid, const iovec* local, unsigned long locals, const iovec* remote,
                          unsigned long remotes, unsigned long flags) noexcept {
  ++redat::test::direct_writes;
  return syscall(SYS_process_vm_writev, pid, local, locals, remote, remotes, flags);
}
ssize_t pwritev(int fd, const iovec* parts, int count, off_t offset) {
  ++redat::test::direct_writes;
  return syscall(SYS_pwritev, fd, parts, count, offset, 0L);
}
ssize_t process_vm_readv(pid_t pid, const iovec* local, unsigned long locals, const iovec* remote,
                         unsigned long remotes, unsigned long flags) noexcept {
  return redat::test::count_receive(
      syscall(SYS_process_vm_readv, pid, local, locals, remote, remotes, flags));
}
}
