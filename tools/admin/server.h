#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tools/admin/folder.h"

namespace grpc {
class Channel;
class Server;
class Service;
}  // namespace grpc

namespace redat::admin {

inline constexpr int kDefaultPort = 7471;
// Where the datd of a whole host serves its users.
inline constexpr const char* kHostSocket = "/run/redat/datd.sock";

// Where datd listens, and datctl looks for it, unless told otherwise.
inline std::string default_socket(const std::string& folder) { return folder + "/datd.sock"; }

// A non-blocking connection to a Unix socket; or none, and errno says why.
tools::UniqueFd connect_to_socket(const std::string& path);
// Whether something accepts connections at a Unix socket.
bool socket_is_served(const std::string& path);

// What one client may see and do.
struct ServerOptions {
  Scope scope;
  std::string refusal = {};  // why it may not act; empty if it may
  bool with_fabric = true;
  std::function<void(const std::string& action, const std::string& result)> audit = {};
  std::shared_ptr<std::atomic<int>> watchers =
      std::make_shared<std::atomic<int>>();  // servers may share a limit
};

// Serves the admin API, from construction to destruction. It listens nowhere itself.
class Server {
 public:
  explicit Server(const ServerOptions& options);
  ~Server();

  // Serves a connected, non-blocking socket, through a descriptor of its own.
  void adopt(int connection) const;
  std::shared_ptr<grpc::Channel> in_process_channel() const;

 private:
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace redat::admin
