// What only shared memory can get wrong: the memory itself, copies that the peer makes, and the user at the
// other end.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>
#include <random>

#include "tests/wire/fixture.h"

namespace redat::test {
namespace {

using ia::shm::Layout;
using wire::Type;

class Shm : public Listening {
 protected:
  Shm() : Listening(Medium::shm) {}
};

void scribble(std::span<std::byte> bytes, std::mt19937_64& random) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(uint64_t))
    std::atomic_ref(*reinterpret_cast<uint64_t*>(&bytes[offset])).store(random(), std::memory_order_relaxed);
}

TEST_F(Shm, ScribblingBreaksThatConnectionAlone) {
  constexpr uint64_t kCount = 24;
  const Buffer message = side.buffer(16 * kKiB).fill(1);
  const Buffer sink = side.buffer(kKiB);
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Hand hand = shake_hands();
    for (uint64_t id = 0; id < kCount; ++id) endpoint.recv(sink, id);
    // More than the ring holds, so that the writer has to look at the reader's position.
    for (uint64_t id = 0; id < kCount / 2; ++id) endpoint.send(message, id);
    scribble(std::as_writable_bytes(std::span(&hand.shared(), 1)), random);
    hand.ring_doorbell();
    for (uint64_t id = kCount / 2; id < kCount; ++id) endpoint.send(message, id);

    if (seed % 2 == 0) {
      // Noise has no valid stamp, so this record gets one.
      wire::Head head{};
      scribble(std::as_writable_bytes(std::span(&head, 1)), random);
      hand.shared().sides[kPassive].consumed = 0;
      hand.put(head);
    } else {
      hand.hang_up();
    }
    endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
    expect_empty(endpoint.connect_evd);
    expect_flushed(endpoint.recv_evd, 0, kCount);
    expect_flushed(endpoint.request_evd, 0, kCount);
  }
  HOLDS(message.holds(1));
}

TEST_F(Shm, ARecordCannotRunPastTheEndOfTheRing) {
  Hand hand = shake_hands();
  endpoint.recv(side.buffer(kMiB), 0);
  hand.put(head_of(Type::send, ia::shm::kLargestPayload + 1));
  expect_broken("a frame of a wrong length");
  expect_flushed(endpoint.recv_evd, 0);
}

TEST_F(Shm, MemoryThatCouldFaultIsNotMapped) {
  const Contact contact = side.vacant();
  const Socket server = Socket::listening(medium, contact.qualifier);
  for (const auto& [size, seals] : {std::pair{sizeof(Layout), 0}, {sizeof(Layout) / 2, F_SEAL_SHRINK}}) {
    const Descriptor file(
        require_system(memfd_create("wire", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
    require_system(ftruncate(file.get(), size), "ftruncate");
    require_system(fcntl(file.get(), F_ADD_SEALS, seals), "fcntl");
    endpoint = side.endpoint();
    endpoint.connect(contact);
    const Socket client = server.accept();
    client.put(bytes_of(wire::Greeting{.kind = wire::Kind::accept}), file.get());
    endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    log.expect("unsealed or has the wrong size");
  }
}

TEST_F(Shm, SoftTriesTcpIfTheListenerHasAnotherVersion) {
  Side soft({"redat-soft"}), tcp({"redat-tcp"});
  const Listener both = tcp.listen();
  const Socket server = Socket::listening(medium, both.qualifier);
  const Endpoint client = soft.endpoint();
  client.connect(both, "private");
  server.accept().put(bytes_of(wire::Greeting{.version = wire::kVersion + 1, .kind = wire::Kind::refuse}));
  DAT_CR_HANDLE request = expect_request(both.evd);
  const DAT_CR_PARAM param = query_request(request);
  HOLDS(carries(param.private_data, param.private_data_size, "private"));
  tcp.endpoint().accept(request);
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

// The hand claims to be in the middle of a copy by cross-memory attach, on the test's own thread.
class Copying : public Shm {
 protected:
  // `process` is the pid by which the hand knows itself.
  Hand shake_hands(pid_t process = getpid()) {
    Hand hand = Shm::shake_hands();
    ia::shm::Side& own = hand.shared().sides[kActive];
    own.refuses_cma = 0;
    own.process = process;
    own.copier = gettid();
    return hand;
  }

  // `take_back` must spoil the copy's address, and then return, since this thread sleeps outside any copy.
  static void expect_called_off(const Hand& hand, uint32_t key, const Buffer& memory,
                                const std::function<void()>& take_back) {
    ia::shm::Side& own = hand.shared().sides[kActive];
    own.vector[0] = {memory.data, memory.size};
    own.key_in_use = key;
    std::atomic<bool> returned = false;
    Worker caller([&] {
      take_back();
      returned = true;
    });
    EXPECT_NO_THROW(eventually("the call returns", [&] { return returned.load(); }));
    HOLDS(std::atomic_ref(own.vector[0].iov_base).load() == nullptr);
    own.key_in_use = 0;
    caller.join();
  }

  // A region whose key the hand may use without frames.
  Buffer borrow(Hand& hand) {
    const Buffer region = side.buffer(8);
    hand.put(head_of(Type::write, 8, {region.remote().virtual_address, region.rmr_context, 0}),
             bytes_of(uint64_t{1}));
    eventually("the key is exported", [&] { return is_exported(hand, region); });
    return region;
  }

  static bool is_exported(const Hand& hand, const Buffer& region) {
    return hand.shared().sides[kPassive].exported_keys[region.rmr_context % ia::shm::kExportedKeys].key ==
           region.rmr_context;
  }
};

TEST_F(Copying, AWriteIsCalledOffByAFreeOrADisconnect) {
  for (const bool by_free : {true, false}) {
    Hand hand = shake_hands();
    const Buffer region = borrow(hand);
    expect_called_off(hand, region.rmr_context, region,
                      [&] { by_free ? OK(dat_lmr_free(region.lmr)) : endpoint.disconnect(); });
    HOLDS(!is_exported(hand, region));
    SAME(endpoint.state(), by_free ? DAT_EP_STATE_CONNECTED : DAT_EP_STATE_DISCONNECTED);
  }
}

TEST_F(Copying, AWriteOutlastsTheFreeOfAnotherRegion) {
  Hand hand = shake_hands();
  const Buffer other = borrow(hand);
  const Buffer region = borrow(hand);
  ia::shm::Side& own = hand.shared().sides[kActive];
  own.vector[0] = {region.data, region.size};
  own.key_in_use = region.rmr_context;
  OK(dat_lmr_free(other.lmr));
  SAME(own.vector[0].iov_base, region.data);
  HOLDS(is_exported(hand, region));
  own.key_in_use = 0;
}

TEST_F(Copying, APeerInAnotherPidNamespaceGetsNoKey) {
  Hand hand = shake_hands(getpid() + 1);
  const Buffer region = side.buffer(8);
  hand.put(head_of(Type::write, 8, {region.remote().virtual_address, region.rmr_context, 0}),
           bytes_of(uint64_t{1}));
  hand.get(Type::ack);
  SAME(region.last_word(), 1);
  HOLDS(!is_exported(hand, region));
}

class AnotherUser : public Shm {
 protected:
  static constexpr uid_t kNobody = 65534;

  // The system call, unlike its wrapper, changes one thread alone. Empty if that is not allowed.
  static std::optional<Socket> as_nobody(const std::function<Socket()>& make) {
    std::optional<Socket> made;
    Worker([&] {
      if (geteuid() != kNobody && syscall(SYS_setresuid, -1, kNobody, -1) == 0) made = make();
    }).join();
    return made;
  }

  const uid_t owner = geteuid();
};

TEST_F(AnotherUser, IsDroppedByTheListener) {
  const auto client = as_nobody([&] { return Socket::to(medium, listener.qualifier, owner); });
  if (!client) GTEST_SKIP() << "changing user needs root";
  SAME(client->drain(), 0);
  log.expect("it belongs to user 65534");
}

TEST_F(AnotherUser, IsToldNothingByAClient) {
  const Contact contact = side.vacant();
  const auto server = as_nobody([&] { return Socket::listening(medium, contact.qualifier, owner); });
  if (!server) GTEST_SKIP() << "changing user needs root";
  endpoint = side.endpoint();
  endpoint.connect(contact, "private");
  endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  log.expect("another user's process listens");
  SAME(server->accept().drain(), 0);
}

}  // namespace
}  // namespace redat::test
