#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace grpc {
class Channel;
class Server;
class Service;
}  // namespace grpc

namespace redat::admin {

// The paths of PEM files.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;  // signs the other side's certificate
};

// A PEM file's text. Throws std::runtime_error if it cannot be read or is something else.
std::string read_pem(const std::string& path);

// Where datd listens, and datctl looks for it, unless told otherwise.
inline std::string default_socket(const std::string& folder) { return folder + "/datd.sock"; }

// Whether something accepts connections at a Unix socket.
bool socket_is_served(const std::string& path);

struct ServerOptions {
  std::string folder;   // the runtime folder
  std::string address;  // in gRPC's form; empty to serve this process alone
  std::optional<TlsFiles> tls;
  bool allow_actions = true;
};

// Serves the admin API, from construction to destruction.
class Server {
 public:
  // Throws std::runtime_error if it cannot listen.
  explicit Server(const ServerOptions& options);
  ~Server();

  // The TCP port that it got.
  int port() const { return port_; }
  std::shared_ptr<grpc::Channel> in_process_channel() const;

 private:
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace redat::admin
