#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tools/admin/server.h"
#include "tools/admin/tls_files.h"

namespace grpc {
class Status;
}
namespace google::protobuf {
class Message;
}
namespace redat::admin::v1 {
class WatchEventsRequest;
class WatchEventsResponse;
}  // namespace redat::admin::v1

namespace redat::datctl {

struct TunnelledHost;

struct ClientOptions {
  std::chrono::duration<double> timeout{5};
  bool wait_for_ready = false;
  std::optional<admin::TlsFiles> tls;
  std::string tls_server_name;
};

// One server of the admin API. Calls throw admin::Failure.
class Client {
 public:
  // `address` is unix:PATH or HOST:PORT.
  static std::unique_ptr<Client> remote(const std::string& address, const ClientOptions& options);
  static std::unique_ptr<Client> tunnelled(const TunnelledHost& host, const ClientOptions& options);
  // Serves the API itself, from the published state.
  static std::unique_ptr<Client> in_process(const admin::Scope& scope, const ClientOptions& options);
  ~Client();

  // Empty for the one in this process.
  const std::string& address() const { return address_; }
  // A tunnel is not started again.
  bool can_reconnect() const;

  // Calls the method that takes this type of request, in whichever service has it.
  void call(const google::protobuf::Message& request, google::protobuf::Message& response) const;
  // Passes on each response until the stream fails or cancel_watch() is called, from any thread.
  void watch(const admin::v1::WatchEventsRequest& request,
             const std::function<void(const admin::v1::WatchEventsResponse&)>& each) const;
  void cancel_watch() const;

 private:
  struct Connection;
  Client(std::string address, ClientOptions options);
  void await_tunnel() const;
  void require_ok(const grpc::Status& status) const;

  std::string address_;
  ClientOptions options_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace redat::datctl
