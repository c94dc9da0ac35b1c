#include "tools/datd/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>

#include "tools/common/escape.h"
#include "tools/datd/listen.h"
#include "tools/datd/log.h"

namespace redat::datd {
namespace {

using namespace std::chrono_literals;
using std::to_string;

constexpr size_t kMostConnections = 512;
constexpr ptrdiff_t kMostFromOneSource = 128;

ucred credentials_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  tools::check_errno(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size),
                     "cannot tell who has connected");
  return peer;
}

std::string peer_host(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST] = "an unknown host";
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0) {
    getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  }
  return host;
}

admin::Server audited_server(admin::ServerOptions options, const std::string& who) {
  options.audit = [who](const std::string& action, const std::string& result) {
    say(who + " asked for " + action + ": " + result);
  };
  return admin::Server(options);
}

void serve_in_clear(const admin::Server& server, int socket) {
  server.adopt(socket);
  pollfd end{socket, POLLRDHUP, 0};
  TEMP_FAILURE_RETRY(poll(&end, 1, -1));
}

}  // namespace

Listener::Listener(Policy policy, std::string address, bool for_all_users)
    : policy_(std::move(policy)), address_(std::move(address)), for_all_users_(for_all_users) {
  start();
}

Listener::~Listener() {
  if (is_local() && accepter_.joinable()) unlink(path().c_str());
  stop();
  for (const Connection& connection : connections_) shutdown(connection.socket.get(), SHUT_RDWR);
}

void Listener::start() {
  if (is_local()) {
    if (path() == admin::default_socket(policy_.scope.folder))
      state::open_runtime_folder(policy_.scope.folder);
    sockets_.push_back(listen_on_path(path(), for_all_users_ ? 0666 : 0600));
    say("listening on " + address_ + (for_all_users_ ? " for each user's own processes" : ""));
  } else {
    const TcpAddress address = TcpAddress::parse(address_);
    sockets_ = listen_on(address);
    say("listening on " + address.text(port_of(sockets_.front().get())) +
        (policy_.certificates != nullptr ? " with mutual TLS" : " for every user of this host") +
        (policy_.allow_tcp_actions ? ", actions allowed"
         : policy_.actors.empty()  ? ", read-only"
                                   : ", actions allowed by name"));
  }
  stopping_ = false;
  accepter_ = std::thread(&Listener::accept_until_stopped, this);
}

void Listener::stop() {
  stopping_ = true;
  for (const tools::UniqueFd& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);  // wakes the thread
  if (accepter_.joinable()) accepter_.join();
  sockets_.clear();
}

void Listener::restore() {
  if (!is_local() || access(path().c_str(), F_OK) == 0 || errno != ENOENT) return;
  stop();
  start();
}

void Listener::accept_until_stopped() {
  std::vector<pollfd> ready;
  ready.reserve(sockets_.size());
  for (const tools::UniqueFd& socket : sockets_) ready.push_back({socket.get(), POLLIN, 0});
  while (!stopping_) {
    poll(ready.data(), ready.size(), connections_.empty() ? -1 : 1000);
    connections_.remove_if([](const Connection& one) {
      return !one.served.valid() || one.served.wait_for(0s) == std::future_status::ready;
    });
    for (const pollfd& one : ready) {
      if (one.revents == 0 || stopping_) continue;
      try {
        const int socket = accept4(one.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0 && (errno == EAGAIN || errno == ECONNABORTED)) continue;
        admit(tools::UniqueFd(tools::check_errno(socket, "cannot accept a connection")));
      } catch (const std::runtime_error& error) {
        say(error.what());
        std::this_thread::sleep_for(10ms);
      }
    }
  }
}

void Listener::admit(tools::UniqueFd socket) {
  const std::string source =
      is_local() ? "uid " + to_string(credentials_of(socket.get()).uid) : peer_host(socket.get());
  const auto is_alike = [&](const Connection& other) { return other.source == source; };
  if (connections_.size() >= kMostConnections ||
      std::count_if(connections_.begin(), connections_.end(), is_alike) >= kMostFromOneSource) {
    // A client that keeps trying must neither fill the log nor slow the others.
    if (const auto now = std::chrono::steady_clock::now(); now >= next_complaint_) {
      say("refused " + source + ": too many connections");
      next_complaint_ = now + 10s;
    }
    return;
  }
  const auto alike = std::find_if(connections_.begin(), connections_.end(), is_alike);
  Connection& connection = connections_.emplace_back(
      Connection{std::move(socket), source,
                 alike != connections_.end() ? alike->watchers : std::make_shared<std::atomic<int>>()});
  connection.served = std::async(std::launch::async, [this, &connection] {
    try {
      serve(connection);
    } catch (const std::exception& error) {
      say("refused " + connection.source + ": " + error.what());
    }
    shutdown(connection.socket.get(), SHUT_RDWR);
  });
}

void Listener::serve(const Connection& connection) const {
  const int socket = connection.socket.get();
  admin::ServerOptions options{.scope = policy_.scope, .watchers = connection.watchers};
  if (is_local()) {
    const ucred peer = credentials_of(socket);
    if (peer.uid != 0 && peer.uid != geteuid()) {
      options.scope = policy_.scope.only(peer.uid);
      options.with_fabric = false;  // it would lend them our access to the subnet
    }
    return serve_in_clear(audited_server(options, connection.source + " (pid " + to_string(peer.pid) + ')'),
                          socket);
  }

  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  if (!policy_.allow_tcp_actions)
    options.refusal = "actions over TCP are off; datd --allow-tcp-actions allows them";
  if (policy_.certificates == nullptr) {
    options.scope.every_user = false;  // any user may be at the other end
    options.scope.history_user = geteuid();
    return serve_in_clear(audited_server(options, "a client at " + connection.source), socket);
  }

  TlsConnection tls(policy_.certificates->current(), socket);
  if (!tls.shake_hands()) return;
  const std::string who = "certificate '" + tools::escape(tls.client_name()) + "'";
  if (!policy_.actors.empty()) {
    const bool named = std::any_of(policy_.actors.begin(), policy_.actors.end(),
                                   [&](const std::string& name) { return tls.client_is(name); });
    options.refusal = named ? "" : who + " may only read; datd --allow-actions-from names those that may act";
  }
  const tools::FdPair pair = tools::make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, "cannot make a socket");
  const admin::Server server = audited_server(options, who + " at " + connection.source);
  server.adopt(pair.second.get());
  tls.relay(pair.first.get());
  shutdown(pair.first.get(), SHUT_RDWR);
}

}  // namespace redat::datd
