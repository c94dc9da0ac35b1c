// Greetings that are wrong, late or missing, in both directions.
#include <sys/resource.h>

#include "tests/wire/fixture.h"

namespace redat::test {
namespace {

using wire::Kind;

class Handshake : public OnEachMedium {};

std::vector<std::pair<wire::Greeting, std::string>> malformed(Kind kind) {
  return {{{.magic = wire::kMagic + 1, .kind = kind}, "wrong magic number"},
          {{.version = wire::kVersion + 1, .kind = kind},
           "speaks wire version " + std::to_string(wire::kVersion + 1)},
          {{.kind = kind, .data_size = wire::kMostPrivateData + 1}, "length is above the limit"}};
}

TEST_P(Handshake, AMalformedRequestIsRefusedInOurOwnVersion) {
  for (const auto& [greeting, reason] : malformed(Kind::request)) {
    const Socket client = request(greeting);
    const wire::Greeting answer = client.get_greeting();
    HOLDS(answer.kind == Kind::refuse);
    SAME(answer.version, wire::kVersion);
    SAME(client.drain(), 0);
    log.expect(reason);
  }
}

TEST_P(Handshake, AnotherProtocolIsDroppedAtItsFirstBytes) {
  const Socket client = dial();
  client.put(bytes_of("GET /"));
  client.drain();
  log.expect("wrong magic number");
}

TEST_P(Handshake, OnlyARequestOpensAConversation) {
  for (const Kind kind : {Kind{0}, Kind::accept, Kind::reject, Kind::refuse, Kind{200}}) {
    request({.kind = kind}).drain();
    log.expect("its greeting is not a request");
  }
}

TEST_P(Handshake, AClientThatLeavesHalfwayIsForgotten) {
  dial().put(bytes_of(wire::Greeting{.kind = Kind::request}).first(20));
  log.expect("closed the connection during the handshake");
}

TEST_P(Handshake, ARequestMayArriveByteByByte) {
  wire::Greeting greeting{.kind = Kind::request, .data_size = wire::kMostPrivateData};
  greeting.data.fill(std::byte{'x'});
  const Socket client = dial();
  for (const std::byte& byte : bytes_of(greeting)) {
    expect_empty(listener.evd);
    client.put({&byte, 1});
  }
  DAT_CR_HANDLE arrived = expect_request(listener.evd);
  const DAT_CR_PARAM param = query_request(arrived);
  HOLDS(carries(param.private_data, param.private_data_size, std::string(wire::kMostPrivateData, 'x')));
  OK(dat_cr_reject(arrived, 0, nullptr));
  HOLDS(client.get_greeting().kind == Kind::reject);
}

TEST_P(Handshake, AWrongByteAfterTheAcceptFailsIt) {
  const Socket client = request();
  endpoint = side.endpoint();
  endpoint.accept(expect_request(listener.evd));
  client.put(bytes_of('?'));
  endpoint.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  log.expect("a wrong byte");
  client.drain();
}

TEST_P(Handshake, SilenceAtAnyStepEndsAtTheDeadline) {
  const Setting patience("REDAT_HANDSHAKE_TIMEOUT", "1");
  Side hasty(place);
  const Listener door = hasty.listen();
  const Endpoint prompt[] = {side.endpoint(), hasty.endpoint()};
  establish(prompt[0], door, prompt[1]);

  const wire::Greeting greeting{.kind = Kind::request};
  const auto start = Clock::now();
  const Socket mute = Socket::to(medium, door.qualifier);
  const Socket halting = Socket::to(medium, door.qualifier);
  halting.put(bytes_of(greeting).first(sizeof greeting - 1));
  const Socket never_ready = Socket::to(medium, door.qualifier);
  never_ready.put(bytes_of(greeting));
  const Endpoint accepting = hasty.endpoint();
  accepting.accept(expect_request(door.evd));

  for (const Socket* client : {&mute, &halting}) {
    SAME(client->drain(), 0);
    HOLDS(Clock::now() - start >= 1s);
    log.expect("the handshake's deadline passed");
  }
  accepting.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  log.expect("did not answer the accept");
  HOLDS(never_ready.get_greeting().kind == Kind::accept);
  never_ready.drain();
  expect_empty(door.evd);
  expect_delivery(side, prompt[0], hasty, prompt[1]);
}

TEST_P(Handshake, ManySilentClientsMakeWayForOneThatSpeaks) {
  constexpr size_t kKept = 512, kClients = kKept + 50;
  rlimit files{};
  require_system(getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
  files.rlim_cur = std::max<rlim_t>(files.rlim_cur, 3 * kClients);
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) GTEST_SKIP() << "the limit on descriptors is too low";

  std::vector<Socket> silent;
  while (silent.size() < kClients) silent.push_back(dial());
  establish(side.endpoint(), listener, side.endpoint());
  for (size_t oldest = 0; oldest < kClients - kKept; ++oldest) SAME(silent[oldest].drain(), 0);
  log.expect("too many clients are silent");

  silent.back().put(bytes_of(wire::Greeting{.kind = Kind::request}));
  OK(dat_cr_reject(expect_request(listener.evd), 0, nullptr));
}

TEST_P(Handshake, AMalformedAnswerFailsTheConnect) {
  const Contact contact = side.vacant();
  const Socket server = Socket::listening(medium, contact.qualifier);
  auto answers = malformed(Kind::accept);
  answers.emplace_back(wire::Greeting{.kind = Kind::request}, "its greeting is not an answer");
  answers.emplace_back(wire::Greeting{.kind = Kind{200}}, "its greeting is not an answer");
  answers.emplace_back(wire::Greeting{.kind = Kind::refuse}, "the peer refused the request");
  for (const auto& [greeting, reason] : answers) {
    endpoint = side.endpoint();
    endpoint.connect(contact);
    const Socket client = server.accept();
    HOLDS(client.get_greeting().kind == Kind::request);
    client.put(bytes_of(greeting));
    endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    log.expect(reason);
    SAME(client.drain(), 0);
  }
}

ON_EACH_MEDIUM(Handshake);

TEST(Soft, OneServicePointTakesBothKindsOfPeerOnTheSameEvds) {
  Side soft({"redat-soft"}), shm({"redat-shm"}), tcp({"redat-tcp"});
  const Listener listener = soft.listen();
  const EndpointOptions shared{.recv_evd = soft.evd(DAT_EVD_DTO_FLAG),
                               .request_evd = soft.evd(DAT_EVD_DTO_FLAG),
                               .connect_evd = soft.evd(DAT_EVD_CONNECTION_FLAG)};
  Side* const peers[] = {&shm, &tcp};
  const Endpoint clients[] = {shm.endpoint(), tcp.endpoint()};
  const Endpoint servers[] = {soft.endpoint(shared), soft.endpoint(shared)};
  for (const int i : {0, 1}) establish(clients[i], listener, servers[i]);

  // What one peer writes into a region, the other reads out of it.
  const Buffer region = soft.buffer(100 * kKiB);
  for (const int i : {0, 1}) {
    expect_delivery(*peers[i], clients[i], soft, servers[i]);
    expect_delivery(soft, servers[i], *peers[i], clients[i]);
    clients[i].write(peers[i]->buffer(region.size).fill(i), region.remote(), 1);
    clients[i].completed(1);
    const Buffer copy = peers[1 - i]->buffer(region.size);
    clients[1 - i].read(copy, region.remote(), 2);
    clients[1 - i].completed(2);
    HOLDS(copy.holds(i));
  }
  for (const int i : {0, 1}) {
    clients[i].disconnect();
    servers[i].expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

}  // namespace
}  // namespace redat::test
