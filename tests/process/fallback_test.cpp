// Connecting on one host when shared memory is hard to come by: soft moves to TCP, and shm waits or follows
// its user.
#include "tests/support/fixture.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "tests/support/sandbox.h"
#include "tests/support/usage.h"

namespace redat::test {
namespace {

const Place kSoft{"redat-soft"}, kShm{"redat-shm"}, kTcp{"redat-tcp"};
constexpr uid_t kOrdinaryUser = 65533;

void limit(int resource, rlim_t value) {
  const rlimit both{value, value};
  require_system(setrlimit(resource, &both), "setrlimit");
}

// Takes room that stays taken until it goes: descriptors that are sent and never read.
class InFlight {
 public:
  InFlight() {
    int ends[2];
    require_system(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
    const Descriptor sender(ends[0]);
    receiver_ = Descriptor(ends[1]);
    limit(RLIMIT_NOFILE, 64);
    const std::vector<int> copies(100, STDERR_FILENO);
    alignas(cmsghdr) char control[CMSG_SPACE(100 * sizeof(int))] = {};
    iovec part{control, 1};
    msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
    *CMSG_FIRSTHDR(&message) = {CMSG_LEN(100 * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), copies.data(), 100 * sizeof(int));
    require_system(sendmsg(sender.get(), &message, 0), "sendmsg");
    REQUIRE(sendmsg(sender.get(), &message, 0) < 0 && errno == ETOOMANYREFS);
  }

 private:
  Descriptor receiver_;
};

// The provider is loaded by then, so its folder need not be readable.
void become_ordinary() {
  if (geteuid() == 0) require_system(setuid(kOrdinaryUser), "setuid");
}

bool has_shm_connection() {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find("memfd:redat-shm") != std::string::npos;
}

// Two adapters of one process. Each application must see an ordinary handshake.
struct Pair {
  explicit Pair(const Place& place) : a(place), b(place) {}

  void request() {
    listener = b.listen();
    client.connect(listener, "question");
    pending = expect_request(listener.evd);
    const DAT_CR_PARAM param = query_request(pending);
    REQUIRE(carries(param.private_data, param.private_data_size, "question"));
  }
  void accept() const { server.accept(pending, "answer"); }
  void expect_established() {
    const DAT_CONNECTION_EVENT_DATA data = client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    REQUIRE(carries(data.private_data, data.private_data_size, "answer"));
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    REQUIRE(server.query().local_port_qual == listener.qualifier);
    REQUIRE(client.query().remote_port_qual == listener.qualifier);
    expect_delivery(a, client, b, server);
    expect_delivery(b, server, a, client);
    expect_empty(listener.evd);
  }
  void expect_tcp() {
    accept();
    expect_established();
    REQUIRE(!has_shm_connection());
  }

  Side a, b;
  const Endpoint client = a.endpoint(), server = b.endpoint();
  Listener listener;
  DAT_CR_HANDLE pending = nullptr;
};

void in_own_process(const Place& place, void (*body)(Parent&)) {
  const Setting unpublished("REDAT_ADMIN", "off");
  Peer(place, body).finish();
}

TEST(Fallback, SharedMemoryIsForbiddenAfterTheRequest) {
  in_own_process(kSoft, [](Parent& parent) {
    Pair pair(parent.place);
    pair.request();
    OK(dat_psp_free(pair.listener.handle));
    forbid(SYS_memfd_create);
    pair.expect_tcp();
  });
}

TEST(Fallback, FilesMustBeSmall) {
  in_own_process(kSoft, [](Parent& parent) {
    limit(RLIMIT_FSIZE, 100 * kKiB);
    Pair pair(parent.place);
    pair.request();
    pair.expect_tcp();
  });
}

TEST(Fallback, UnixSocketsAreForbidden) {
  in_own_process(kSoft, [](Parent& parent) {
    forbid(SYS_socket, kRefuse, AF_UNIX);
    Pair pair(parent.place);
    pair.request();
    pair.expect_tcp();
  });
}

TEST(Fallback, TheRequesterHasNoAddressSpace) {
  Peer requester(kSoft, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint endpoint = side.endpoint();
    const Buffer word = side.buffer(8).fill(1);
    limit(RLIMIT_AS, (std::stoul(status_field("/proc/self/status", "VmSize")) + 400) * kKiB);
    parent.connect(endpoint);
    endpoint.send(word, 1);
    endpoint.completed(1);
  });
  Side side(kSoft);
  const Endpoint endpoint = side.endpoint();
  const Buffer word = side.buffer(8);
  endpoint.recv(word, 1);
  requester.accept(side, endpoint);
  endpoint.received(1);
  HOLDS(word.holds(1) && !has_shm_connection());
  requester.finish();
}

TEST(Fallback, ARequesterThatHasGoneFailsTheAccept) {
  in_own_process(kSoft, [](Parent& parent) {
    Pair pair(parent.place);
    pair.request();
    pair.client.disconnect();
    forbid(SYS_memfd_create);
    pair.accept();
    pair.server.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  });
}

TEST(DescriptorsInFlight, SoftMovesToTcp) {
  in_own_process(kSoft, [](Parent& parent) {
    Pair pair(parent.place);
    become_ordinary();
    pair.request();
    const InFlight crowd;
    pair.expect_tcp();
  });
}

TEST(DescriptorsInFlight, ShmWaitsForRoomUntilTheHandshakesDeadline) {
  in_own_process(kShm, [](Parent& parent) {
    Pair patient(parent.place);
    const Setting timeout("REDAT_HANDSHAKE_TIMEOUT", "1");
    Pair hasty(parent.place);
    become_ordinary();
    patient.request();
    hasty.request();
    {
      const InFlight crowd;
      patient.accept();
      hasty.accept();
      hasty.server.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
      hasty.client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
      patient.client.expect_silence();
    }
    patient.expect_established();
  });
}

TEST(ChangedProcess, AListenerFollowsTheUser) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  in_own_process(kShm, [](Parent& parent) {
    const Side before(parent.place);
    const Listener listener = before.listen();
    become_ordinary();
    const Side after(parent.place);
    establish(after.endpoint(), listener, before.endpoint());
    establish(before.endpoint(), after.listen(), after.endpoint());
  });
}

TEST(ChangedProcess, ALateFilterIsNotProvokedByLargeTransfers) {
  in_own_process(kShm, [](Parent& parent) {
    Pair pair(parent.place);
    pair.request();
    pair.accept();
    pair.expect_established();
    const Buffer source = pair.a.buffer(kMiB), sink = pair.b.buffer(kMiB);
    for (const uint64_t seed : {1, 2, 3}) {
      pair.client.write(source.fill(seed), sink.remote(), seed);
      pair.client.completed(seed);
      REQUIRE(sink.holds(seed));
      for (const int call : {SYS_process_vm_readv, SYS_process_vm_writev})
        forbid(call, SECCOMP_RET_KILL_PROCESS);
    }
  });
}

DAT_CONN_QUAL any_qualifier(const Side& side) {
  DAT_CONN_QUAL qualifier = 0;
  DAT_PSP_HANDLE made = nullptr;
  OK(dat_psp_create_any(side.ia, &qualifier, side.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG, &made));
  return qualifier;
}

TEST(AnyQualifier, IsNotOneThatAnotherTransportHolds) {
  const Side shm(kShm), tcp(kTcp);
  const DAT_CONN_QUAL first = any_qualifier(shm);
  HOLDS(any_qualifier(tcp) != first);

  // Both name the next one, and the first to do so lets it go.
  const DAT_CONN_QUAL next = any_qualifier(tcp) + 1;
  DAT_PSP_HANDLE named[2] = {};
  OK(dat_psp_create(tcp.ia, next, tcp.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG, &named[0]));
  OK(dat_psp_create(shm.ia, next, shm.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG, &named[1]));
  OK(dat_psp_free(named[0]));
  HOLDS(any_qualifier(tcp) != next);
}

TEST(AnyQualifier, IsNotOneThatAnotherProcessHolds) {
  const auto take_one = [](Parent& parent) {
    const Side side(parent.place);
    parent.put(any_qualifier(side));
    parent.await();
  };
  const Peer shm(kShm, take_one), tcp(kTcp, take_one);
  HOLDS(shm.get<DAT_CONN_QUAL>() != tcp.get<DAT_CONN_QUAL>());
}

}  // namespace
}  // namespace redat::test
