// Authentication and encryption, between two network namespaces.
#include <fcntl.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <optional>
#include <random>

#include "tests/network/hosts.h"

namespace redat::test {
namespace {

constexpr size_t kIpHeader = 20;

class Keys : public testing::Test {
 protected:
  void open(const std::string& near_key, const std::string& far_key) {
    a = open_with(hosts.near, {{"REDAT_KEY_FILE", near_key}});
    b = open_with(hosts.far, {{"REDAT_KEY_FILE", far_key}});
    listener = b->listen();
  }
  void open() { open(key.path, key.path); }

  void expect_connection() {
    const Endpoint client = a->endpoint(), server = b->endpoint();
    establish(client, listener, server);
    expect_delivery(*a, client, *b, server);
  }

  void expect_refusal(const std::string& callers_reason, const std::string& listeners_reason) {
    const Endpoint client = a->endpoint();
    client.connect(listener, "hello");
    SAME(client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED).private_data_size, 0);
    expect_empty(listener.evd);
    expect_part(failures_of(*a), callers_reason);
    expect_part(failures_of(*b), listeners_reason);
  }

  // How many of six kinds of payload a capture shows.
  size_t count_exposed() {
    const Capture capture(hosts.far, "far0");
    const Endpoint client = a->endpoint(), server = b->endpoint();
    client.connect(listener, "the request's data");
    server.accept(expect_request(listener.evd), "the accept's data");
    for (const Endpoint& end : {client, server}) end.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    const Buffer sent = a->buffer(32).fill(1), written = a->buffer(32).fill(2), read = b->buffer(32).fill(3);
    const Buffer datagram = a->buffer(32).fill(4), near = a->buffer(128), far = b->buffer(128);
    server.recv(far, 1);
    client.send(sent, 1);
    client.write(written, far.from(96).remote(), 2);
    client.read(near.first(32), read.remote(), 3);
    for (const uint64_t id : {1, 2, 3}) client.completed(id);
    const Endpoint from = a->endpoint({.service = kDatagram}), to = b->endpoint({.service = kDatagram});
    to.recv(far, 4);
    from.send_datagram(datagram, introduce(from, listener, to).first, 4);
    next_event(to.recv_evd);
    HOLDS(far.slice(kRoutingHeader, 32).holds(4));

    std::string all;
    for (const std::string& packet : capture.take()) all += packet;
    std::vector<std::string> payloads{"the request's data", "the accept's data"};
    for (const Buffer& one : {sent, written, read, datagram})
      payloads.emplace_back(one.data, one.data + one.size);
    return std::ranges::count_if(payloads, [&](const std::string& one) { return all.find(one) != all.npos; });
  }

  Target hosts{"redat-tcp+veth"};
  KeyFile key{key_of('1')};
  KeyFile other{key_of('2')};
  std::unique_ptr<Side> a, b;
  Listener listener;
};

TEST_F(Keys, OpenSslIsLoadedOnlyWithAKey) {
  Peer(hosts.near, [](Parent& parent) {
    const auto loaded = [] {
      std::string maps;
      std::getline(std::ifstream("/proc/self/maps"), maps, '\0');
      return maps.find("libcrypto") != maps.npos;
    };
    REQUIRE(open_with(parent.place, {})->attribute("REDAT_CIPHER").empty() && !loaded());
    const KeyFile file(key_of('1'));
    REQUIRE(!open_with(parent.place, {{"REDAT_KEY_FILE", file.path}})->attribute("REDAT_CIPHER").empty() &&
            loaded());
  }).finish();
}

TEST_F(Keys, ACaptureShowsEveryPayloadWithoutAKeyAndNoneWithOne) {
  open("", "");
  SAME(count_exposed(), 6);
  open();
  SAME(count_exposed(), 0);
}

TEST_F(Keys, AWrongOrAbsentKeyIsRefusedWithAReasonOnBothSides) {
  open(key.path, other.path);
  expect_refusal("this side's key is not in the peer's key file", "the peer's key is not in this side's");
  open("", key.path);
  expect_refusal("the peer has a key, and this side has none", "the peer has no key");
  open(key.path, "");
  expect_refusal("the peer has no key", "the peer has a key, and this side has none");
}

TEST_F(Keys, RunningAdaptersFollowARotation) {
  other.write(key_of('1'));
  open(key.path, other.path);
  const Endpoint old_client = a->endpoint(), old_server = b->endpoint();
  establish(old_client, listener, old_server);
  for (const std::string& step : {key_of('1') + key_of('2'), key_of('2') + key_of('1'), key_of('2')}) {
    for (const KeyFile* file : {&key, &other}) {
      file->write(step);
      expect_connection();
    }
  }
  other.write("half writ");
  expect_connection();
  key.write(key_of('1'));
  expect_refusal("not in the peer's key file", "the peer's key is not in");
  expect_delivery(*a, old_client, *b, old_server);
}

TEST_F(Keys, ABadKeyFileFailsTheOpenAndATypedOneDoesNot) {
  const auto failure = [&](const std::string& path) {
    return open_failure(hosts.near, {{"REDAT_KEY_FILE", path}});
  };
  expect_part(failure(key.path + ".missing"), "No such file");
  expect_part(failure("/dev/null"), "not a regular file");
  for (const std::string& text :
       {key_of('1').substr(1), '1' + key_of('1'), key_of('g'), "+" + key_of('1').substr(1)}) {
    other.write(key_of('2') + text);
    expect_part(failure(other.path), "line 2 is not one key");
  }
  other.write("# nothing\n");
  expect_part(failure(other.path), "it holds no key");
  key.write(key_of('a'));
  other.write("\xef\xbb\xbf# March\r\n\r\n  " + std::string(64, 'A') + " # in use\r\n");
  open(key.path, other.path);
  expect_connection();
  for (const mode_t mode : {0644, 0604, 0602}) {
    chmod(key.path.c_str(), mode);
    expect_part(failure(key.path), "chmod 600");
  }
  SAME(open_failure({"redat-shm"}, {{"REDAT_KEY_FILE", key.path}}), std::string());
}

TEST_F(Keys, AGroupMayReadTheKeyOnlyIfSomebodyElseHasArrangedThat) {
  Peer(hosts.near, [](Parent&) {
    const KeyFile managed(key_of('1')), own(key_of('1'));
    constexpr uid_t kUser = 4321;
    for (const auto& [file, owner] : {std::pair{&managed, uid_t{0}}, {&own, kUser}})
      REQUIRE(chown(file->path.c_str(), owner, kUser) == 0 && chmod(file->path.c_str(), 0440) == 0);
    const Side loaded({"redat-tcp"});  // the user may be unable to read the build
    REQUIRE(setegid(kUser) == 0 && seteuid(kUser) == 0);
    const std::string of_managed = open_failure({"redat-tcp"}, {{"REDAT_KEY_FILE", managed.path}});
    const std::string of_own = open_failure({"redat-tcp"}, {{"REDAT_KEY_FILE", own.path}});
    REQUIRE(seteuid(0) == 0);
    REQUIRE(of_managed.empty() && of_own.find("chmod 600") != of_own.npos);
  }).finish();
}

// fanotify holds every open of the file, as a file server does that has stopped answering.
TEST_F(Keys, ConnectsAndTheCloseGoOnWhileTheKeysStorageHangs) {
  open();
  const Descriptor gate(fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY));
  if (fanotify_mark(gate.get(), FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, key.path.c_str()) != 0)
    GTEST_SKIP() << "the kernel cannot hold an open";
  for (int connection = 0; connection < 3; ++connection) expect_connection();
  a->close();
  b->close();
  std::array<fanotify_event_metadata, 8> held{};
  SAME(read(gate.get(), held.data(), sizeof held), 2 * sizeof held[0]);  // one for each adapter
  for (const int index : {0, 1}) close(held[index].fd);
}

TEST_F(Keys, TheLastFieldOfDatConfHoldsTheSettingsAndTheEnvironmentWins) {
  const std::string start = " u2.0 threadsafe default libredat.so.2 redat.1.0 \"192.0.2.0/24 0\" ";
  const KeyFile lines("keyed" + start + "\"Transport=TCP KEY_FILE=" + key.path + " ports=3000-3000\"\n" +
                      "slip" + start + "\"transport=tcp key_file= " + key.path + "\"\n");
  const Setting conf("DAT_OVERRIDE", lines.path);
  expect_part(open_failure({"slip", hosts.near.network}), "expected a path");
  open();
  b = open_with({"keyed", hosts.far.network}, {});
  listener = listen_anywhere(*b, hosts.far);
  SAME(listener.qualifier, 3000);
  expect_connection();
  a = open_with({"keyed", hosts.near.network}, {{"REDAT_KEY_FILE", other.path}});
  expect_refusal("not in the peer's key file", "the peer's key is not in");
}

// Passes one connection on, and changes what the client sends once `spoil` is set.
class Relay {
 public:
  // It listens at the host of `door`.
  Relay(const Place& place, const Contact& door, const Contact& server)
      : contact(door), door_(socket_in(place, SOCK_STREAM)) {
    contact.qualifier = 4000;
    const sockaddr_in own = address_of(contact), to = address_of(server);
    require_system(bind(door_.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own), "bind");
    require_system(listen(door_.get(), 1), "listen");
    worker_.emplace([this, place, to] {
      const Descriptor in(require_system(accept(door_.get(), nullptr, nullptr), "accept"));
      const Descriptor out = socket_in(place, SOCK_STREAM);
      require_system(connect(out.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to), "connect");
      while (pass_on(in.get(), out.get())) continue;
    });
  }

  Contact contact;
  std::atomic<void (*)(std::string&)> spoil{nullptr};

 private:
  bool pass_on(int in, int out) {
    pollfd ends[] = {{in, POLLIN, 0}, {out, POLLIN, 0}};
    if (poll(ends, 2, 15'000) <= 0) return false;
    const bool from_client = ends[0].revents != 0;
    std::string bytes(64 * kKiB, 0);
    bytes.resize(std::max<ssize_t>(0, recv(from_client ? in : out, bytes.data(), bytes.size(), 0)));
    if (const auto change = from_client && bytes.size() > 512 ? spoil.exchange(nullptr) : nullptr)
      change(bytes);
    return send(from_client ? out : in, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  }

  Descriptor door_;
  std::optional<Worker> worker_;
};

TEST_F(Keys, ATamperedOrRepeatedRecordPlacesNothingAndBreaksTheConnection) {
  using Change = void (*)(std::string&);
  const std::pair<Change, bool> changes[] = {{[](std::string& bytes) { bytes[400] ^= 1; }, false},
                                             {[](std::string& bytes) { bytes.back() ^= 1; }, false},
                                             {[](std::string& bytes) { bytes += std::string(bytes); }, true}};
  for (const auto& [change, first_arrives] : changes) {
    const Target pair("redat-tcp+veth");
    a = open_with(pair.near, {{"REDAT_KEY_FILE", key.path}});
    b = open_with(pair.far, {{"REDAT_KEY_FILE", key.path}});
    listener = b->listen();
    Contact tunnel = listener;
    reinterpret_cast<sockaddr_in&>(tunnel.address).sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    Relay relay(pair.near, tunnel, listener);
    const Endpoint client = a->endpoint(), server = b->endpoint();
    client.connect(relay.contact);
    server.accept(expect_request(listener.evd));
    for (const Endpoint& end : {client, server}) end.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    const Buffer landing = b->buffer(2000);
    for (const uint64_t id : {0, 1}) server.recv(landing.part(id, 1000), id);
    relay.spoil = change;
    client.send(a->buffer(1000).fill(1), 1);
    for (const Endpoint& end : {client, server}) end.expect(DAT_CONNECTION_EVENT_BROKEN);
    SAME(expect_returned(server.recv_evd, 0, 2), first_arrives ? 1 : 0);
    HOLDS(landing.from(first_arrives ? 1000 : 0).is_clear());
    expect_part(failures_of(*b), "failed its authentication");
    a.reset();
    b.reset();
  }
}

TEST_F(Keys, ACallThatIsLedToAnotherListenerIsRefused) {
  open();
  const Relay relay(hosts.far, listener, listener);
  const Endpoint client = a->endpoint();
  client.connect(relay.contact);
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_empty(listener.evd);
  expect_part(failures_of(*a), "another address or port");
  expect_part(failures_of(*b), "another address or port");
}

TEST_F(Keys, AReplayedChangedOrUnsealedDatagramIsDropped) {
  open();
  const Endpoint from = a->endpoint({.service = kDatagram}), to = b->endpoint({.service = kDatagram});
  const DAT_IB_ADDR_HANDLE peer = introduce(from, listener, to).first;
  const Buffer message = a->buffer(64), landing = b->buffer(kRoutingHeader + 64);
  const auto expect_next = [&](uint64_t seed) {
    to.recv(landing, seed);
    from.send_datagram(message.fill(seed), peer, seed);
    next_event(to.recv_evd);
    HOLDS(landing.from(kRoutingHeader).holds(seed));
  };
  const Capture capture(hosts.far, "far0");
  expect_next(1);
  std::string packet;
  for (const std::string& one : capture.take()) {
    if (one[9] == IPPROTO_UDP) packet = one.substr(kIpHeader + sizeof(udphdr));
  }
  REQUIRE(!packet.empty());

  std::string renumbered = packet, unsealed = packet;
  renumbered[packet.size() - 24] = 9;
  unsealed[6] = 0;
  Contact port = listener;
  port.qualifier = peer.qpn;
  const sockaddr_in target = address_of(port);
  const Descriptor stranger = socket_in(hosts.near, SOCK_DGRAM);
  const Buffer spare = b->buffer(kKiB);
  to.recv(spare, 0);
  for (const std::string& forged : {packet, renumbered, unsealed, packet.substr(0, 20)})
    sendto(stranger.get(), forged.data(), forged.size(), 0, reinterpret_cast<const sockaddr*>(&target),
           sizeof target);
  expect_quiet(to.recv_evd);
  HOLDS(spare.is_clear());
  from.send_datagram(message.fill(2), peer, 2);
  next_event(to.recv_evd);
  HOLDS(spare.slice(kRoutingHeader, 64).holds(2));
  for (uint64_t seed = 3; seed < 12; ++seed) expect_next(seed);
}

// They take cipher contexts from each other, some with a record begun.
TEST_F(Keys, ManyConnectionsTalkInTurn) {
  open();
  std::vector<std::pair<Endpoint, Endpoint>> pairs;
  for (int count = 0; count < 80; ++count) {
    const auto& [client, server] = pairs.emplace_back(a->endpoint(), b->endpoint());
    establish(client, listener, server);
  }
  std::mt19937 random(1);
  for (int turn = 0; turn < 600; ++turn) {
    const auto& [client, server] = pairs[random() % (turn % 2 == 0 ? 8 : pairs.size())];
    expect_delivery(*a, client, *b, server);
  }
}

TEST_F(Keys, AStormOfPeersIsServedWithNoneSentAway) {
  constexpr int kCount = 1500;
  const rlimit plenty{4 * kCount, 4 * kCount};
  require_system(setrlimit(RLIMIT_NOFILE, &plenty), "setrlimit");
  open();
  listener = b->listen(kCount);
  DAT_EVD_HANDLE shared = a->evd(join(DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG));
  const EndpointOptions small{.depth = 1, .recv_evd = shared, .request_evd = shared, .connect_evd = shared};
  for (int count = 0; count < kCount; ++count)
    OK(a->endpoint(small).try_connect(listener, {}, DAT_TIMEOUT_INFINITE));
  for (int count = 0; count < kCount; ++count) expect_request(listener.evd);
  run_in(hosts.near,
         "test $(awk '/^Tcp: [0-9]/ { print $6 }' /proc/net/snmp) -le " + std::to_string(kCount * 11 / 10));
}

TEST_F(Keys, StrangersDoNotKeepAPeerOut) {
  open();
  const sockaddr_in to = address_of(listener);
  std::vector<Descriptor> strangers;
  for (int count = 0; count < 600; ++count) {
    const int stranger = strangers.emplace_back(socket_in(hosts.near, SOCK_STREAM)).get();
    require_system(connect(stranger, reinterpret_cast<const sockaddr*>(&to), sizeof to), "connect");
    send(stranger, "\x16\x03\x01\x02\x00\x01", count % 7, MSG_NOSIGNAL);
    if (count % 100 == 99) expect_connection();
    if (count >= 550) strangers[count - 550] = Descriptor();
  }
  expect_empty(listener.evd);
}

}  // namespace
}  // namespace redat::test
