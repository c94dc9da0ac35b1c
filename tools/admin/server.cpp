#include "tools/admin/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <sys/socket.h>

#include <condition_variable>
#include <mutex>

#include "grpc/health/v1/health.pb.h"
#include "redat/admin/v1/admin.grpc.pb.h"
#include "tools/admin/actions.h"
#include "tools/admin/fabric_service.h"
#include "tools/admin/failure.h"
#include "tools/admin/queries.h"
#include "tools/admin/watcher.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using Context = grpc::ServerContext;
using grpc::Status;

constexpr int kMostWatchers = 32;
constexpr int kMostReads = 2;
constexpr int kMostCallsPerConnection = 64;
constexpr int kEventsPerResponse = 1000;
constexpr std::chrono::seconds kLongestAction{5};

Status guarded(const std::function<void()>& work) {
  try {
    work();
    return Status::OK;
  } catch (const Failure& failure) {
    return {static_cast<grpc::StatusCode>(failure.code()), failure.what()};
  } catch (const std::exception& error) {
    return {grpc::StatusCode::INTERNAL, tools::escape(error.what())};
  }
}

// A read's turn. Only a few run at once in the whole process, which bounds their memory.
class Turn {
 public:
  explicit Turn(const Context& context) {
    std::unique_lock lock(mutex);
    while (!freed.wait_for(lock, std::chrono::milliseconds(100), [] { return taken < kMostReads; })) {
      if (context.IsCancelled()) throw Failure(Code::cancelled, "the call was cancelled");
    }
    ++taken;
  }
  Turn(const Turn&) = delete;
  ~Turn() {
    const std::lock_guard lock(mutex);
    --taken;
    freed.notify_one();
  }

 private:
  static inline std::mutex mutex;
  static inline std::condition_variable freed;
  static inline int taken = 0;
};

// gRPC keeps a response until the client has read it. As unknown fields it sends the same bytes, and takes a
// fifth of the memory.
template <class Response>
void pack(Response& response) {
  const std::string bytes = std::exchange(response, {}).SerializeAsString();
  std::ignore = response.GetReflection()->MutableUnknownFields(&response)->ParseFromString(bytes);
}

// Sends a batch in pieces that stay under a client's default size limit. False once the client has gone.
bool send(v1::WatchEventsResponse batch, grpc::ServerWriter<v1::WatchEventsResponse>& writer) {
  v1::WatchEventsResponse piece;
  piece.mutable_warnings()->Swap(batch.mutable_warnings());
  for (v1::Event& event : *batch.mutable_events()) {
    *piece.add_events() = std::move(event);
    if (piece.events_size() == kEventsPerResponse && !writer.Write(std::exchange(piece, {}))) return false;
  }
  return (piece.events().empty() && piece.warnings().empty()) || writer.Write(piece);
}

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(ServerOptions options) : options_(std::move(options)) {}

#define REDAT_QUERY(Name)                                                                             \
  Status Name(Context* context, const v1::Name##Request* request, v1::Name##Response* out) override { \
    return read(*context, *request, *out);                                                            \
  }
  REDAT_QUERY(ListProcesses)
  REDAT_QUERY(GetProcess)
  REDAT_QUERY(ListAdapters)
  REDAT_QUERY(GetAdapter)
  REDAT_QUERY(ListServicePoints)
  REDAT_QUERY(GetServicePoint)
  REDAT_QUERY(ListPendingRequests)
  REDAT_QUERY(GetPendingRequest)
  REDAT_QUERY(ListEndpoints)
  REDAT_QUERY(GetEndpoint)
  REDAT_QUERY(ListClosedConnections)
  REDAT_QUERY(GetSnapshot)
  REDAT_QUERY(Diagnose)
#undef REDAT_QUERY

  Status WatchEvents(Context* context, const v1::WatchEventsRequest* request,
                     grpc::ServerWriter<v1::WatchEventsResponse>* writer) override {
    const bool room = ++*options_.watchers <= kMostWatchers;
    Status status = guarded([&] {
      if (!room) throw Failure(Code::resource_exhausted, "the server has too many watchers");
      Watcher watcher(options_.scope, request->filter());
      // A slow client holds up Write(). Nothing queues meanwhile: the journals move on, and the watcher says
      // so.
      bool wanted = writer->Write({});
      while (wanted && !context->IsCancelled()) wanted = send(watcher.next(), *writer);
    });
    --*options_.watchers;
    return status;
  }

  Status DisconnectEndpoint(Context* context, const v1::DisconnectEndpointRequest* request,
                            v1::DisconnectEndpointResponse* /*out*/) override {
    return act(*context, "disconnect " + request->id(),
               [&](Deadline deadline) { disconnect_endpoint(options_.scope, request->id(), deadline); });
  }

  Status RejectPendingRequest(Context* context, const v1::RejectPendingRequestRequest* request,
                              v1::RejectPendingRequestResponse* /*out*/) override {
    return act(*context, "reject " + request->id(),
               [&](Deadline deadline) { reject_request(options_.scope, request->id(), deadline); });
  }

  Status SetLogLevel(Context* context, const v1::SetLogLevelRequest* request,
                     v1::SetLogLevelResponse* /*out*/) override {
    return act(*context, "log-level " + request->id() + ' ' + request->level(), [&](Deadline deadline) {
      set_log_level(options_.scope, request->id(), request->level(), deadline);
    });
  }

 private:
  template <class Request, class Response>
  Status read(const Context& context, const Request& request, Response& out) const {
    return guarded([&] {
      const Turn turn(context);
      query(options_.scope, request, out);
      pack(out);
    });
  }

  Status act(const Context& context, const std::string& action,
             const std::function<void(Deadline)>& work) const {
    Status status = guarded([&] {
      if (!options_.refusal.empty()) throw Failure(Code::permission_denied, options_.refusal);
      // Before the call's deadline, so that the client hears why it timed out.
      const Deadline start = Deadline::clock::now();
      work(start + std::min<Deadline::duration>(kLongestAction, (context.deadline() - start) / 4 * 3));
    });
    if (options_.audit) options_.audit(action.substr(0, 120), status.ok() ? "done" : status.error_message());
    return status;
  }

  ServerOptions options_;
};

}  // namespace

tools::UniqueFd connect_to_socket(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  errno = ENOENT;
  if (path.empty() || path.size() >= sizeof address.sun_path) return {};
  path.copy(address.sun_path, path.size());
  tools::UniqueFd made(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (connect(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) made.reset();
  return made;
}

bool socket_is_served(const std::string& path) { return connect_to_socket(path) || errno == EAGAIN; }

Server::Server(const ServerOptions& options) {
  services_.push_back(std::make_unique<AdminService>(options));
  if (options.with_fabric) services_.push_back(make_fabric_service());

  static std::once_flag once;
  std::call_once(once, [] {
    grpc::EnableDefaultHealthCheckService(true);
    // Links in what reflection says about that service.
    std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);  // frees a vanished client's watch
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostCallsPerConnection);
  builder.SetMaxReceiveMessageSize(65536);
  for (const auto& service : services_) builder.RegisterService(service.get());
  server_ = builder.BuildAndStart();
  if (!server_) throw std::runtime_error("cannot start a gRPC server");
  server_->GetHealthCheckService()->SetServingStatus(v1::Admin::service_full_name(), true);
}

// A watch never ends by itself, so calls are cancelled at once.
Server::~Server() { server_->Shutdown(std::chrono::system_clock::now()); }

void Server::adopt(int connection) const {
  grpc::AddInsecureChannelFromFd(
      server_.get(), tools::check_errno(fcntl(connection, F_DUPFD_CLOEXEC, 0), "cannot keep the connection"));
}

std::shared_ptr<grpc::Channel> Server::in_process_channel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return server_->InProcessChannel(arguments);
}

}  // namespace redat::admin
