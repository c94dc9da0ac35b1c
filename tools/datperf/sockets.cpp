#include "tools/datperf/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <strings.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <thread>

#include "tools/common/escape.h"
#include "tools/common/number.h"
#include "tools/common/resolved.h"

namespace redat::datperf {
namespace {

using tools::check_errno;
using tools::UniqueFd;

constexpr std::chrono::seconds kServerStart{3};
constexpr std::chrono::milliseconds kRetryPause{50};

tools::Resolved resolve(const std::string& host, uint16_t port) {
  tools::Resolved found(host, std::to_string(port));
  if (!found) throw std::runtime_error("cannot resolve '" + tools::escape(host) + "': " + found.problem());
  return found;
}

template <typename Value>
void set_option(const UniqueFd& socket, int level, int name, Value value) {
  check_errno(setsockopt(socket.get(), level, name, &value, sizeof value), "setsockopt");
}

[[noreturn]] void give_up(int error, const std::string& action, const std::string& host, uint16_t port) {
  throw std::system_error(
      error, std::generic_category(),
      "cannot " + action + " " + tools::escape(host) + " port " + std::to_string(port) + " (see --port)");
}

// A run that multipath would carry past the loss of a link must not end because this connection had only that
// link. A dat.conf line can ask for multipath unseen, so it is always tried; the kernel falls back to plain
// TCP.
UniqueFd stream_socket(int family) {
  constexpr int kMultipathTcp = 262;  // IPPROTO_MPTCP, which older headers lack
  const char* const setting = std::getenv("REDAT_MULTIPATH");
  if (setting == nullptr || strcasecmp(setting, "off") != 0) {
    UniqueFd multipath(socket(family, SOCK_STREAM | SOCK_CLOEXEC, kMultipathTcp));
    // Before Linux 5.17 it lacks this option.
    const int on = 1;
    if (multipath && setsockopt(multipath.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0)
      return multipath;
  }
  return UniqueFd(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

// The numeric host and port.
std::pair<std::string, std::string> local_end(const UniqueFd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  check_errno(getsockname(socket.get(), address, &length), "getsockname");
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

bool has_ipv6() { return static_cast<bool>(UniqueFd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0))); }

}  // namespace

UniqueFd listen_on(const std::string& host, uint16_t port) {
  const std::string name = !host.empty() ? host : has_ipv6() ? "::" : "0.0.0.0";
  const tools::Resolved found = resolve(name, port);
  const addrinfo& address = found.front();
  UniqueFd listener = stream_socket(address.ai_family);
  check_errno(listener.get(), "socket");
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.ai_family == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener.get(), address.ai_addr, address.ai_addrlen) < 0 ||
      listen(listener.get(), SOMAXCONN) < 0) {
    give_up(errno, "listen on", name, port);
  }
  return listener;
}

std::string local_name(const UniqueFd& socket) {
  const auto [host, port] = local_end(socket);
  return host + " port " + port;
}

uint16_t local_port(const UniqueFd& socket) {
  return tools::to_number<uint16_t>(local_end(socket).second).value_or(0);
}

UniqueFd accept_client(const UniqueFd& listener) {
  UniqueFd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client && (errno == EMFILE || errno == ENFILE)) check_errno(-1, "accept");
  if (client) set_option(client, IPPROTO_TCP, TCP_NODELAY, 1);
  return client;
}

UniqueFd connect_to(const std::string& host, uint16_t port, std::chrono::seconds timeout) {
  const tools::Resolved addresses = resolve(host, port);
  const auto deadline = std::chrono::steady_clock::now() + std::min(timeout, kServerStart);
  for (;;) {
    int error = 0;
    for (const addrinfo& address : addresses) {
      UniqueFd server = stream_socket(address.ai_family);
      if (server) {
        set_option(server, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(server, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = timeout.count(), .tv_usec = 0});
        if (connect(server.get(), address.ai_addr, address.ai_addrlen) == 0) return server;
      }
      if (error != ECONNREFUSED) error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
    if (error != ECONNREFUSED || std::chrono::steady_clock::now() >= deadline) {
      give_up(error, "reach a datperf server at", host, port);
    }
    std::this_thread::sleep_for(kRetryPause);
  }
}

}  // namespace redat::datperf
