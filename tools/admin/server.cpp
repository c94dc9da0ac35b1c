#include "tools/admin/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <sys/socket.h>

#include <atomic>
#include <fstream>
#include <functional>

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
  explicit AdminService(const ServerOptions& options)
      : folder_(options.folder), allow_actions_(options.allow_actions) {}

#define REDAT_QUERY(Name)                                                                     \
  Status Name(Context*, const v1::Name##Request* request, v1::Name##Response* out) override { \
    return guarded([&] { query(folder_, *request, *out); });                                  \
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
#undef REDAT_QUERY

  Status WatchEvents(Context* context, const v1::WatchEventsRequest* request,
                     grpc::ServerWriter<v1::WatchEventsResponse>* writer) override {
    const bool room = ++watchers_ <= kMostWatchers;
    Status status = guarded([&] {
      if (!room) throw Failure(Code::resource_exhausted, "the server has too many watchers");
      Watcher watcher(folder_, request->filter());
      // A slow client holds up Write(). Nothing queues meanwhile: the journals move on, and the watcher says
      // so.
      bool wanted = writer->Write({});
      while (wanted && !context->IsCancelled()) wanted = send(watcher.next(), *writer);
    });
    --watchers_;
    return status;
  }

  Status DisconnectEndpoint(Context* context, const v1::DisconnectEndpointRequest* request,
                            v1::DisconnectEndpointResponse* /*out*/) override {
    return guarded([&] { disconnect_endpoint(folder_, request->id(), permit_action(*context)); });
  }

  Status RejectPendingRequest(Context* context, const v1::RejectPendingRequestRequest* request,
                              v1::RejectPendingRequestResponse* /*out*/) override {
    return guarded([&] { reject_request(folder_, request->id(), permit_action(*context)); });
  }

  Status SetLogLevel(Context* context, const v1::SetLogLevelRequest* request,
                     v1::SetLogLevelResponse* /*out*/) override {
    return guarded([&] { set_log_level(folder_, request->id(), request->level(), permit_action(*context)); });
  }

 private:
  // The action's deadline: before the call's, so that the client hears why it timed out.
  Deadline permit_action(const Context& context) const {
    if (!allow_actions_) {
      throw Failure(Code::permission_denied,
                    "actions over TCP are off; datd --allow-tcp-actions allows them");
    }
    const Deadline start = Deadline::clock::now();
    return start + std::min<Deadline::duration>(kLongestAction, (context.deadline() - start) / 4 * 3);
  }

  std::string folder_;
  bool allow_actions_;
  std::atomic<int> watchers_{0};
};

std::shared_ptr<grpc::ServerCredentials> credentials(const std::optional<TlsFiles>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = read_pem(tls->authority);
  options.pem_key_cert_pairs.push_back({read_pem(tls->key), read_pem(tls->certificate)});
  return grpc::SslServerCredentials(options);
}

}  // namespace

std::string read_pem(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  std::string text;
  std::getline(file, text, '\0');
  if (text.find("-----BEGIN ") == std::string::npos) throw std::runtime_error(path + " is not a PEM file");
  return text;
}

bool socket_is_served(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) return false;
  path.copy(address.sun_path, path.size());
  const tools::UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno == EAGAIN;
}

Server::Server(const ServerOptions& options) {
  services_.push_back(std::make_unique<AdminService>(options));
  services_.push_back(make_fabric_service());

  grpc::EnableDefaultHealthCheckService(true);
  grpc::health::v1::HealthCheckRequest::descriptor();  // links in what reflection says about that service
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // else two servers would share a port unawares
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);  // frees a vanished client's watch
  builder.SetMaxReceiveMessageSize(65536);
  if (!options.address.empty()) builder.AddListeningPort(options.address, credentials(options.tls), &port_);
  for (const auto& service : services_) builder.RegisterService(service.get());
  server_ = builder.BuildAndStart();
  if (!server_) throw std::runtime_error("cannot listen on " + options.address);
  server_->GetHealthCheckService()->SetServingStatus(v1::Admin::service_full_name(), true);
}

// A watch never ends by itself, so calls are cancelled at once.
Server::~Server() { server_->Shutdown(std::chrono::system_clock::now()); }

std::shared_ptr<grpc::Channel> Server::in_process_channel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return server_->InProcessChannel(arguments);
}

}  // namespace redat::admin
