#include "tools/datctl/client.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <mutex>
#include <tuple>

#include "redat/admin/v1/admin.grpc.pb.h"
#include "tools/admin/failure.h"
#include "tools/admin/tls.h"
#include "tools/datctl/tunnel.h"
#include "tools/datctl/unreachable.h"

namespace redat::datctl {
namespace {

using admin::Code;
using admin::Failure;
using google::protobuf::Message;

constexpr int kLargestAnswer = 256 << 20;

// gRPC has no other way to fail, and its last words are hidden with the rest.
void explain_abort(int /*signal*/) {
  constexpr std::string_view kWords =
      "datctl: aborted. gRPC does that when it gets no thread, memory or descriptor (see ulimit -u, -v and "
      "-n); "
      "GRPC_VERBOSITY=error shows its reason\n";
  std::ignore = write(STDERR_FILENO, kWords.data(), kWords.size());
}

// gRPC logs what the call's status says again.
void quieten_grpc() {
#if GRPC_CPP_VERSION_MINOR >= 65
  setenv("GRPC_VERBOSITY", "NONE", 0);
#else
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args* /*line*/) {});
#endif
}

std::string method_for(const Message& request) {
  const google::protobuf::FileDescriptor& file = *request.GetDescriptor()->file();
  for (int s = 0; s < file.service_count(); ++s) {
    const google::protobuf::ServiceDescriptor& service = *file.service(s);
    for (int m = 0; m < service.method_count(); ++m) {
      if (service.method(m)->input_type() == request.GetDescriptor()) {
        return std::string("/").append(service.full_name()).append("/").append(service.method(m)->name());
      }
    }
  }
  throw std::logic_error("no method takes " + std::string(request.GetTypeName()));
}

std::chrono::system_clock::time_point deadline(const ClientOptions& options) {
  return std::chrono::system_clock::now() +
         std::chrono::duration_cast<std::chrono::nanoseconds>(options.timeout);
}

}  // namespace

struct Client::Connection {
  TunnelledHost host;
  std::unique_ptr<admin::Server> server;
  std::shared_ptr<grpc::Channel> channel;
  std::mutex mutex;  // guards the rest
  std::unique_ptr<grpc::ClientContext> watch;
  bool watch_cancelled = false;
};

Client::Client(std::string address, ClientOptions options)
    : address_(std::move(address)),
      options_(std::move(options)),
      connection_(std::make_unique<Connection>()) {
  quieten_grpc();
  std::signal(SIGABRT, explain_abort);
}

Client::~Client() = default;

std::unique_ptr<Client> Client::remote(const std::string& address, const ClientOptions& options) {
  std::unique_ptr<Client> client(new Client(address, options));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestAnswer);
  // Finds a host that vanished during a watch. gRPC's servers allow a ping every five minutes.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 360'000);
  // A web proxy in the environment is not meant for the cluster.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  auto credentials = grpc::InsecureChannelCredentials();
  if (options.tls && !address.starts_with("unix:")) {
    const auto pem = [](const std::string& path) { return path.empty() ? "" : admin::read_pem(path); };
    credentials = grpc::SslCredentials(
        {pem(options.tls->authority), pem(options.tls->key), pem(options.tls->certificate)});
    if (!options.tls_server_name.empty()) arguments.SetSslTargetNameOverride(options.tls_server_name);
  }
  client->connection_->channel = grpc::CreateCustomChannel(address, credentials, arguments);
  return client;
}

std::unique_ptr<Client> Client::tunnelled(const TunnelledHost& host, const ClientOptions& options) {
  std::unique_ptr<Client> client(new Client(host.name, options));
  client->connection_->host = host;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestAnswer);
  // The channel closes the descriptor that it is given.
  const int socket = tools::check_errno(fcntl(host.tunnel->take_socket(host.index).get(), F_DUPFD_CLOEXEC, 0),
                                        "cannot keep the connection");
  client->connection_->channel = grpc::CreateCustomInsecureChannelFromFd("agent", socket, arguments);
  return client;
}

bool Client::can_reconnect() const { return !connection_->host.tunnel; }

void Client::await_tunnel() const {
  const TunnelledHost& host = connection_->host;
  if (host.tunnel) host.tunnel->await(host.index, options_.timeout);
}

std::unique_ptr<Client> Client::in_process(const admin::Scope& scope, const ClientOptions& options) {
  std::unique_ptr<Client> client(new Client("", options));
  client->connection_->server = std::make_unique<admin::Server>(admin::ServerOptions{scope});
  client->connection_->channel = client->connection_->server->in_process_channel();
  return client;
}

void Client::require_ok(const grpc::Status& status) const {
  if (status.ok()) return;
  const auto code = static_cast<Code>(status.error_code());
  const std::shared_ptr<Tunnel>& tunnel = connection_->host.tunnel;
  if (tunnel && code == Code::unavailable) throw Failure(code, tunnel->why_ended(status.error_message()));
  const bool over_tcp =
      !tunnel && !address_.empty() && !address_.starts_with("unix:") && address_.find('/') == address_.npos;
  const bool never_connected =
      code == Code::unavailable || (code == Code::deadline_exceeded && options_.wait_for_ready);
  std::string reason = over_tcp && never_connected ? why_unreachable(address_, options_) : "";
  if (never_connected && address_.starts_with("unix:") && !admin::socket_is_served(address_.substr(5))) {
    reason = errno == EACCES ? "this user may not use the socket" : "no datd listens there";
  }
  if (reason.empty()) reason = status.error_message();
  if (reason == "Deadline Exceeded") reason = "no answer in time";
  if (reason == "Server Threadpool Exhausted")
    reason = "the server cannot start a thread (see ulimit -u and -v)";
  throw Failure(code, reason);
}

void Client::call(const Message& request, Message& response) const {
  await_tunnel();
  grpc::ClientContext context;
  context.set_deadline(deadline(options_));
  context.set_wait_for_ready(options_.wait_for_ready);
  grpc::CompletionQueue queue;
  grpc::TemplatedGenericStub<Message, Message> stub(connection_->channel);
  const std::string method = method_for(request);
  const auto pending = stub.PrepareUnaryCall(&context, method, request, &queue);
  grpc::Status status;
  pending->StartCall();
  pending->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool finished = false;
  queue.Next(&tag, &finished);
  require_ok(status);
}

void Client::watch(const admin::v1::WatchEventsRequest& request,
                   const std::function<void(const admin::v1::WatchEventsResponse&)>& each) const {
  await_tunnel();
  std::unique_lock lock(connection_->mutex);
  if (connection_->watch_cancelled) return;
  connection_->watch = std::make_unique<grpc::ClientContext>();
  grpc::ClientContext& context = *connection_->watch;
  lock.unlock();
  context.set_wait_for_ready(options_.wait_for_ready);
  // The timeout covers the start of the watch, not its length.
  std::promise<void> begun;
  auto late = std::async(std::launch::async, [&, waiting = begun.get_future()] {
    const bool timed_out = waiting.wait_until(deadline(options_)) == std::future_status::timeout;
    if (timed_out) context.TryCancel();
    return timed_out;
  });
  const auto stream = admin::v1::Admin::NewStub(connection_->channel)->WatchEvents(&context, request);
  admin::v1::WatchEventsResponse response;
  bool more = stream->Read(&response);
  begun.set_value();
  for (; more; more = stream->Read(&response)) each(response);
  const grpc::Status status = stream->Finish();
  lock.lock();
  if (connection_->watch_cancelled) return;
  lock.unlock();
  if (late.get()) throw Failure(Code::deadline_exceeded, "the watch did not begin in time");
  require_ok(status);
  throw Failure(Code::unavailable, "the server ended the watch");
}

void Client::cancel_watch() const {
  const std::lock_guard lock(connection_->mutex);
  connection_->watch_cancelled = true;
  if (connection_->watch) connection_->watch->TryCancel();
}

}  // namespace redat::datctl
