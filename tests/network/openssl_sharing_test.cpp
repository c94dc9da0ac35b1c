// An application that shares OpenSSL with redat: its configuration, errors, allocator and forks.
#include <openssl/crypto.h>
#include <openssl/err.h>

#include "tests/network/hosts.h"
#include "tests/support/child.h"

namespace redat::test {
namespace {

std::atomic<long> allocations{0};
std::mutex allocator;
std::atomic<int> slowed_frees{-1};  // from 0, it counts those of the TLS thread, and holds up the first

void* allocate(size_t size, const char*, int) {
  ++allocations;
  const std::lock_guard held(allocator);
  return malloc(size);
}

void release(void* old, const char*, int) {
  char name[16]{};
  if (slowed_frees >= 0) pthread_getname_np(pthread_self(), name, sizeof name);
  if (name == std::string_view("redat-tls") && slowed_frees++ == 0) std::this_thread::sleep_for(300ms);
  free(old);
}

const bool counting =
    CRYPTO_set_mem_functions(
        allocate, [](void* old, size_t size, const char*, int) { return ++allocations, realloc(old, size); },
        release) == 1;

class SharedOpenSsl : public testing::Test, protected KeyedListener {};

// The peer's OpenSSL has these lines in its configuration, and this side's does not.
TEST_F(SharedOpenSsl, TheSystemsConfigurationChangesNeitherTheWireNorTheApplicationsErrors) {
  for (const char* const line :
       {"RecordPadding = 16384", "CipherString = SUITEB128", "SignatureAlgorithms = RSA+SHA1",
        "Groups = unheard-of", "MaxProtocol = TLSv1.2"}) {
    SCOPED_TRACE(line);
    const KeyFile file(std::string("openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\n") +
                       line + '\n');
    const Setting configured("OPENSSL_CONF", file.path);
    Peer peer({"redat-tcp"}, [](Parent& parent) {
      ERR_raise(ERR_LIB_USER, 7);
      const Side own(parent.place);
      REQUIRE(ERR_GET_LIB(ERR_get_error()) == ERR_LIB_USER && ERR_get_error() == 0);
      parent.connect(own.endpoint());
      parent.accept(own, own.endpoint());
    });
    peer.accept(side, side.endpoint());
    peer.connect(side.endpoint());
    peer.finish();
  }
}

// As it ends, the TLS thread frees memory under one of OpenSSL's global locks.
TEST_F(SharedOpenSsl, AChildThatIsForkedDuringACloseCanShakeHands) {
  auto closing = std::make_unique<Side>(Place{"redat-tcp"});
  establish(closing->endpoint(), listener, side.endpoint());
  slowed_frees = 0;
  const Worker closer([&] { closing.reset(); });
  eventually("the thread is ending", [] { return slowed_frees > 0; });
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    const Side own({"redat-tcp"});
    establish(own.endpoint(), own.listen(), own.endpoint());
    _exit(0);
  }
  expect_clean_exit(child);
  slowed_frees = -1;
}

// An allocator's own fork handler holds its lock in the same way.
TEST_F(SharedOpenSsl, AForkDoesNotWaitForEverForAHandshakeThatWaitsForTheAllocator) {
  const Endpoint client = side.endpoint();
  {
    const std::lock_guard held(allocator);
    const long before = allocations;
    client.connect(listener);
    eventually("the handshake allocates", [&] { return allocations > before; });
    const pid_t child = fork();
    if (child == 0) _exit(0);
    expect_clean_exit(child);
  }
  expect_request(listener.evd);
}

// What it allocated would be freed at that thread's exit, where no fork waits for it.
TEST_F(SharedOpenSsl, ALaterOpenLeavesNothingOfOpenSslOnItsThread) {
  const long before = allocations;
  Worker([] { const Side another({"redat-tcp"}); }).join();
  SAME(allocations, before);
}

TEST_F(SharedOpenSsl, SteadyTrafficAllocatesNothing) {
  REQUIRE(counting);
  const Endpoint client = side.endpoint(), server = side.endpoint();
  const Endpoint from = side.endpoint({.service = kDatagram}), to = side.endpoint({.service = kDatagram});
  const long at_first = allocations;
  establish(client, listener, server);
  const DAT_IB_ADDR_HANDLE peer = introduce(from, listener, to).first;
  const long after_handshakes = allocations;
  HOLDS(after_handshakes > at_first);
  const Buffer source = side.buffer(kMiB), landing = side.buffer(kMiB);
  Worker([&] {
    for (size_t size = 1; size <= kMiB; size *= 2) {
      server.recv(landing, size);
      client.send(source.first(size).fill(size), size);
      server.received(size);
      client.completed(size);
      to.recv(landing, size);
      from.send_datagram(source.first(size % 4000), peer, size);
      next_event(to.recv_evd);
    }
  }).join();
  SAME(allocations, after_handshakes);
}

}  // namespace
}  // namespace redat::test
