#pragma once

#include <future>
#include <list>
#include <string>
#include <thread>
#include <vector>

#include "tools/admin/server.h"
#include "tools/datd/tls_connection.h"

namespace redat::datd {

inline constexpr std::string_view kUnix = "unix:";

// What clients may see and do.
struct Policy {
  admin::Scope scope = admin::Scope::own();
  const Certificates* certificates = nullptr;  // for TCP
  bool allow_tcp_actions = false;
  std::vector<std::string> actors;  // the certificates that may act without that
};

// Serves one address, from construction to destruction. gRPC does not tell who is at a Unix socket, so this
// accepts the connections, and gives each a server of its own with that client's rights.
class Listener {
 public:
  // `address` is unix:PATH or HOST:PORT. Throws std::runtime_error if it cannot listen.
  Listener(Policy policy, std::string address, bool for_all_users);
  ~Listener();

  // Makes its Unix socket again if that has been removed. Connections stay.
  void restore();

 private:
  struct Connection {
    tools::UniqueFd socket;
    std::string source;  // a user, or a host's address
    std::shared_ptr<std::atomic<int>> watchers;
    std::future<void> served = {};
  };

  bool is_local() const { return address_.starts_with(kUnix); }
  std::string path() const { return address_.substr(kUnix.size()); }
  void start();
  void stop();
  void accept_until_stopped();
  void admit(tools::UniqueFd socket);
  void serve(const Connection& connection) const;

  Policy policy_;
  std::string address_;
  bool for_all_users_;
  std::vector<tools::UniqueFd> sockets_;
  std::list<Connection> connections_;  // the accepting thread's
  std::chrono::steady_clock::time_point next_complaint_;
  std::atomic<bool> stopping_{false};
  std::thread accepter_;
};

}  // namespace redat::datd
