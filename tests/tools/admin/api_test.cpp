// The admin API as any gRPC client sees it, over a Unix socket.
#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <fstream>
#include <random>

#include "redat/admin/v1/admin.grpc.pb.h"
#include "tests/tools/admin/fixture.h"
#include "tools/admin/server.h"

namespace redat::test {
namespace {

using namespace admin::v1;
using grpc::StatusCode;
using state::EndpointSlot;
using testing::ElementsAre;
using testing::HasSubstr;
using Stub = Admin::Stub;

std::unique_ptr<grpc::ClientContext> context() {
  auto made = std::make_unique<grpc::ClientContext>();
  made->set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(60));
  return made;
}

class Api : public InRuntimeFolder {
 protected:
  template <class Request, class Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  template <class Request, class Response>
  Response call(Method<Request, Response> method, const Request& request = {},
                StatusCode expected = StatusCode::OK) {
    Response response;
    const grpc::Status status = (stub.*method)(context().get(), request, &response);
    EXPECT_EQ(status.error_code(), expected) << status.error_message();
    return response;
  }

  template <class Request, class Response>
  Response get(Method<Request, Response> method, const std::string& id,
               StatusCode expected = StatusCode::OK) {
    Request request;
    request.set_id(id);
    return call(method, request, expected);
  }

  // The first response of a method that we have no stub for, as bytes.
  std::string call_raw(const std::string& method, const std::string& request) {
    const auto call_context = context();
    grpc::CompletionQueue queue;
    const grpc::Slice bytes(request);
    grpc::ByteBuffer response;
    grpc::Status status;
    const auto pending = grpc::GenericStub(channel).PrepareUnaryCall(call_context.get(), method,
                                                                     grpc::ByteBuffer(&bytes, 1), &queue);
    pending->StartCall();
    pending->Finish(&response, &status, this);
    void* tag = nullptr;
    bool finished = false;
    queue.Next(&tag, &finished);
    grpc::Slice whole;
    if (!status.ok() || !response.DumpToSingleSlice(&whole).ok()) return status.error_message();
    return {whole.begin(), whole.end()};
  }

  std::unique_ptr<grpc::ClientReader<WatchEventsResponse>> watch() {
    auto stream = stub.WatchEvents(watch_context.get(), {});
    WatchEventsResponse begun;
    EXPECT_TRUE(stream->Read(&begun));
    return stream;
  }

  admin::Server server{admin::ServerOptions{{folder}}};
  std::shared_ptr<grpc::Channel> channel = server.in_process_channel();
  Stub stub{channel};
  std::unique_ptr<grpc::ClientContext> watch_context = context();
  std::unique_ptr<state::Publisher> publisher = open();
};

TEST_F(Api, ServesHealthAndReflection) {
  EXPECT_EQ(call_raw("/grpc.health.v1.Health/Check", "\x0a\x14redat.admin.v1.Admin"), "\x08\x01");  // SERVING
  const std::string reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  EXPECT_THAT(call_raw(reflection, "\x22\x14redat.admin.v1.Admin"), HasSubstr("ListClosedConnections"));
  EXPECT_THAT(call_raw(reflection, "\x22\x15grpc.health.v1.Health"), HasSubstr("HealthCheckRequest"));
}

TEST_F(Api, DescribesAnEndpointInFull) {
  state::EvdSlot evd(*publisher, 64);
  evd.fill().set(3);
  EndpointSlot slot(*publisher);
  sockaddr_in6 local{};
  local.sin6_family = AF_INET6;
  local.sin6_addr = in6addr_loopback;
  local.sin6_port = htons(99);
  slot.set_local(reinterpret_cast<sockaddr*>(&local));
  slot.set_transport("verbs");
  slot.set_qp_number(17);
  slot.set_evds(evd.id(), 0, 0);
  for (int i = 0; i < 10; ++i) slot.transition(0, 0, "step " + std::to_string(i));
  connect(slot, "192.0.2.7", 0xaffab1e);
  slot.counters() = {{1}, {2}, {3}, {4}, {5}, {6}, {7}, {state::coarse_now() - 90'500'000'000}};

  const Endpoint endpoint =
      get(&Stub::GetEndpoint, call(&Stub::ListEndpoints).endpoints().at(0).id()).endpoint();
  EXPECT_EQ(endpoint.owner().pid(), getpid());
  EXPECT_EQ(endpoint.owner().program(), program_invocation_short_name);
  EXPECT_EQ(endpoint.owner().adapter(), "lab");
  EXPECT_EQ(endpoint.state(), ENDPOINT_STATE_CONNECTED);
  EXPECT_EQ(endpoint.local_address(), "[::1]:99");
  EXPECT_EQ(endpoint.remote_address(), "192.0.2.7:184527646");
  EXPECT_EQ(endpoint.transport(), "verbs");
  EXPECT_EQ(endpoint.qp_number(), 17);
  EXPECT_THAT((std::vector{endpoint.requests_posted(), endpoint.requests_completed(),
                           endpoint.receives_posted(), endpoint.receives_completed(), endpoint.errors(),
                           endpoint.bytes_sent(), endpoint.bytes_received()}),
              ElementsAre(1, 2, 3, 4, 5, 6, 7));
  EXPECT_GE(endpoint.idle_duration().seconds(), 90);
  EXPECT_EQ(endpoint.receive_evd().fill(), 3);
  EXPECT_EQ(endpoint.receive_evd().length(), 64);
  EXPECT_FALSE(endpoint.has_request_evd());
  ASSERT_EQ(endpoint.transitions_size(), 8);
  EXPECT_EQ(endpoint.transitions(0).cause(), "step 3");
  EXPECT_EQ(endpoint.transitions(7).to_state(), ENDPOINT_STATE_CONNECTED);
}

TEST_F(Api, GetsEachKindByItsOwnIdOnly) {
  const auto second = open("other", "tcp");
  state::ServicePointSlot listener(*publisher, state::ServiceKind::rsp, address("127.0.0.1", 5), 8);
  const state::RequestSlot request(*publisher, listener.id(), address("127.0.0.1", 5),
                                   address("192.0.2.7", 6), 48);

  const auto processes = call(&Stub::ListProcesses);
  ASSERT_EQ(processes.processes_size(), 1);
  const std::string process = processes.processes(0).id();
  const std::string adapter = call(&Stub::ListAdapters).adapters().at(0).id();
  const PendingRequest pending = call(&Stub::ListPendingRequests).pending_requests().at(0);
  const std::string& point = pending.service_point_id();
  EXPECT_EQ(call(&Stub::ListServicePoints).service_points().at(0).id(), point);

  EXPECT_EQ(get(&Stub::GetProcess, process).process().adapter_count(), 2);
  EXPECT_EQ(get(&Stub::GetAdapter, adapter).adapter().totals().pending_requests(), 1);
  EXPECT_EQ(get(&Stub::GetServicePoint, point).service_point().pending(), 1);
  EXPECT_EQ(get(&Stub::GetServicePoint, point).service_point().kind(), SERVICE_POINT_KIND_RSP);
  EXPECT_EQ(get(&Stub::GetPendingRequest, pending.id()).pending_request().private_data_size(), 48);

  get(&Stub::GetProcess, adapter, StatusCode::NOT_FOUND);
  get(&Stub::GetAdapter, process, StatusCode::NOT_FOUND);
  get(&Stub::GetAdapter, point, StatusCode::NOT_FOUND);
  get(&Stub::GetEndpoint, point, StatusCode::NOT_FOUND);
  get(&Stub::GetEndpoint, "../../etc/hostname", StatusCode::INVALID_ARGUMENT);
}

TEST_F(Api, FiltersEndpoints) {
  const auto second = open("other", "tcp");
  EndpointSlot idle(*publisher), shm(*publisher), tcp(*second);
  shm.set_transport("shm");
  connect(shm, "192.0.2.1", 70);
  connect(tcp, "192.0.2.10", 7);
  const auto count = [&](const std::string& json) {
    ListEndpointsRequest request;
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &request).ok()) << json;
    return call(&Stub::ListEndpoints, request).endpoints_size();
  };
  EXPECT_EQ(count("{}"), 3);
  EXPECT_EQ(count("{state: 'ENDPOINT_STATE_CONNECTED'}"), 2);
  EXPECT_EQ(count("{filter: {pid: " + std::to_string(getpid()) + "}}"), 3);
  EXPECT_EQ(count("{filter: {pid: " + std::to_string(getpid() + 1) + "}}"), 0);
  EXPECT_EQ(count("{filter: {program: 'another'}}"), 0);
  EXPECT_EQ(count("{filter: {adapter: 'lab'}}"), 2);
  EXPECT_EQ(count("{filter: {adapter: 'lab', transport: 'shm'}}"), 1);
  EXPECT_EQ(count("{filter: {address: '192.0.2.1'}}"), 1);
  EXPECT_EQ(count("{filter: {address: ':7'}}"), 1);
  EXPECT_EQ(count("{filter: {address: '192.0.2.1:7'}}"), 0);
  EXPECT_EQ(count("{filter: {id: '" + call(&Stub::ListAdapters).adapters().at(0).id() + "'}}"), 2);
}

TEST_F(Api, PagesNeitherSkipNorRepeatWhileObjectsGo) {
  const auto second = open();
  std::vector<EndpointSlot> endpoints;
  endpoints.reserve(2500);
  for (int i = 0; i < 2500; ++i) endpoints.emplace_back(i < 1000 ? *publisher : *second);
  ListEndpointsRequest request;
  std::set<std::string> seen;
  std::vector<int> sizes;
  do {
    const auto page = call(&Stub::ListEndpoints, request);
    sizes.push_back(page.endpoints_size());
    for (const Endpoint& endpoint : page.endpoints()) seen.insert(endpoint.id());
    request.set_page_token(page.next_page_token());
    endpoints.erase(endpoints.begin(), endpoints.begin() + page.endpoints_size());
  } while (!request.page_token().empty());
  EXPECT_THAT(sizes, ElementsAre(1000, 1000, 500));
  EXPECT_EQ(seen.size(), 2500);

  request.set_page_token("nonsense");
  call(&Stub::ListEndpoints, request, StatusCode::INVALID_ARGUMENT);
  request.Clear();
  request.set_page_size(-1);
  call(&Stub::ListEndpoints, request, StatusCode::INVALID_ARGUMENT);
}

TEST_F(Api, DiagnosesItsHostAndShowsPaths) {
  EXPECT_THAT(call(&Stub::Diagnose).summary(), HasSubstr("nothing is stalled"));
  state::EndpointSlot endpoint(*publisher);
  connect(endpoint, "192.0.2.7", 7000);
  endpoint.set_flag(state::kEncrypted, true);
  state::PathsSlot paths(*publisher, endpoint.id());
  const state::PathRecord path{address("192.0.2.1", 5), address("192.0.2.7", 7000), 10, 20, 1};
  paths.set({&path, 1});
  endpoint.set_network(6, std::chrono::seconds(9));

  const Endpoint shown = call(&Stub::ListEndpoints).endpoints(0);
  EXPECT_TRUE(shown.encrypted());
  ASSERT_EQ(shown.paths_size(), 1);
  EXPECT_EQ(shown.paths(0).local_address(), "192.0.2.1:5");
  const DiagnoseResponse diagnosis = call(&Stub::Diagnose);
  ASSERT_EQ(diagnosis.findings_size(), 1);
  EXPECT_EQ(diagnosis.findings(0).cause(), CAUSE_NETWORK);
  EXPECT_EQ(diagnosis.findings(0).object_id(), shown.id());
}

TEST_F(Api, ListsEachEndingOnceAndInOrderAcrossAdapters) {
  auto second = open();
  EndpointSlot(*second).closed(DAT_CONNECTION_EVENT_UNREACHABLE, "route", -113, "first");
  EndpointSlot(*publisher).closed(DAT_CONNECTION_EVENT_DISCONNECTED, "connected", 0, "second");
  publisher->record_refusal(address("127.0.0.1", 5), {}, "listen", 0, "third \x1b[2J\xff");
  second.reset();

  const auto reasons = [&](bool failed_only) {
    ListClosedConnectionsRequest request;
    request.set_failed_only(failed_only);
    request.set_page_size(1);
    std::vector<std::string> found;
    do {
      const auto page = call(&Stub::ListClosedConnections, request);
      const ClosedConnection& closed = page.closed_connections().at(0);
      found.push_back(Outcome_Name(closed.outcome()) + ' ' + closed.reason());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return found;
  };
  const std::string third = R"(OUTCOME_REFUSED third \x1b[2J\xff)";
  EXPECT_THAT(reasons(false), ElementsAre("OUTCOME_UNREACHABLE first", "OUTCOME_DISCONNECTED second", third));
  EXPECT_THAT(reasons(true), ElementsAre("OUTCOME_UNREACHABLE first", third));
}

TEST_F(Api, RandomRecordsAreServedAsValidMessages) {
  const EndpointSlot first(*publisher);
  const std::string card_path = folder + '/' + call(&Stub::ListAdapters).adapters().at(0).id() + ".state";
  state::Card card{};
  std::ifstream(card_path).read(reinterpret_cast<char*>(&card), sizeof card);
  std::mt19937 random(1);
  const auto scribble = [&](std::fstream& file, size_t offset, size_t size, size_t kind_at) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    bytes.replace(kind_at, 4, {static_cast<char>(random() % 5), 0, 0, 0});
    file.seekp(static_cast<std::streamoff>(offset))
        .write(bytes.data(), static_cast<std::streamsize>(size))
        .flush();
  };
  std::fstream table("/proc/self/fd/" + std::to_string(card.table_descriptor));
  std::fstream failures(card_path);
  for (size_t i = 0; i < 128; ++i) {
    scribble(table, state::kCellsOffset + i * sizeof(state::Cell), sizeof(state::Cell),
             offsetof(state::Cell, kind));
    scribble(failures, sizeof card + i * sizeof(state::Event), sizeof(state::Event),
             offsetof(state::Event, kind));
  }

  const auto printable = [](const google::protobuf::Message& message) {
    std::string json;
    return google::protobuf::util::MessageToJsonString(message, &json).ok() && json.size() > 1000 &&
           json.find("\\u001b") == std::string::npos;
  };
  const auto endpoints = call(&Stub::ListEndpoints);
  for (const Endpoint& endpoint : endpoints.endpoints())
    EXPECT_TRUE(printable(get(&Stub::GetEndpoint, endpoint.id())));
  EXPECT_TRUE(printable(endpoints));
  EXPECT_TRUE(printable(call(&Stub::ListServicePoints)));
  EXPECT_TRUE(printable(call(&Stub::ListPendingRequests)));
  EXPECT_TRUE(printable(call(&Stub::ListClosedConnections)));
}

TEST_F(Api, AWatchFollowsAnAdapterFromOpenToClose) {
  EndpointSlot before(*publisher);
  connect(before, "192.0.2.1", 1);
  const auto stream = watch();
  std::vector<Event::KindCase> kinds;
  const auto read_until = [&](Event::KindCase kind) {
    for (WatchEventsResponse batch; (kinds.empty() || kinds.back() != kind) && stream->Read(&batch);) {
      for (const Event& event : batch.events()) kinds.push_back(event.kind_case());
    }
  };
  auto second = open();
  read_until(Event::kAdapterOpened);
  {
    const state::RequestSlot request(*second, 0, {}, {}, 0);
    EndpointSlot endpoint(*second);
    connect(endpoint, "192.0.2.1", 2);
    endpoint.closed(DAT_CONNECTION_EVENT_DISCONNECTED, "connected", 0, "done");
  }
  second.reset();
  read_until(Event::kAdapterClosed);
  EXPECT_THAT(kinds, ElementsAre(Event::kAdapterOpened, Event::kRequested, Event::kTransition, Event::kClosed,
                                 Event::kAdapterClosed));
}

TEST_F(Api, ASlowWatcherIsToldExactlyWhatItMissed) {
  constexpr uint64_t kEvents = 500'000;  // far more than the journal and the stream's buffers hold
  const auto stream = watch();
  EndpointSlot endpoint(*publisher);
  for (uint64_t i = 0; i < kEvents; ++i) endpoint.transition(0, 9, std::to_string(i));
  uint64_t next = 0;
  uint64_t missed = 0;
  for (WatchEventsResponse batch; next < kEvents && stream->Read(&batch);) {
    for (const Event& event : batch.events()) {
      missed += event.missed().count();
      next += event.missed().count();
      if (!event.has_missed()) {
        ASSERT_EQ(event.transition().cause(), std::to_string(next++));
      }
    }
  }
  EXPECT_EQ(next, kEvents);
  EXPECT_GT(missed, 0);
}

}  // namespace
}  // namespace redat::test
