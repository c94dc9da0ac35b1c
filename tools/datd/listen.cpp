#include "tools/datd/listen.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <charconv>

#include "tools/admin/server.h"
#include "tools/common/resolved.h"

namespace redat::datd {

TcpAddress TcpAddress::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  TcpAddress address{text.substr(0, colon), -1};
  std::from_chars(text.data() + (colon + 1), text.data() + text.size(), address.port);
  const std::string& host = address.host;
  const bool plain = !host.empty() && host.find_first_of(":/") == std::string::npos;
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (!(plain || bracketed) || address.port < 0 || address.port > 65535 ||
      address.text(address.port) != text) {
    throw UsageError("'" + text + "' is not HOST:PORT");
  }
  return address;
}

// No name but localhost counts: what the others resolve to can change.
bool TcpAddress::is_loopback() const {
  in_addr v4{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  return host == "localhost" || host == "[::1]";
}

std::vector<tools::UniqueFd> listen_on(const TcpAddress& address) {
  const std::string failure = "cannot listen on " + address.text(address.port) + " (see --listen)";
  const std::string host =
      address.host.starts_with('[') ? address.host.substr(1, address.host.size() - 2) : address.host;
  const tools::Resolved found(host, std::to_string(address.port));
  if (!found) throw std::runtime_error(failure + ": " + found.problem());
  std::vector<tools::UniqueFd> sockets;
  int error = 0;
  for (const addrinfo& one : found) {
    // The port is at the same place in both families.
    if (!sockets.empty()) {
      reinterpret_cast<sockaddr_in*>(one.ai_addr)->sin_port =
          htons(static_cast<uint16_t>(port_of(sockets.front().get())));
    }
    tools::UniqueFd made(socket(one.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (made && setsockopt(made.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(made.get(), one.ai_addr, one.ai_addrlen) == 0 && listen(made.get(), SOMAXCONN) == 0) {
      sockets.push_back(std::move(made));
    } else {
      error = errno;
    }
  }
  if (sockets.empty()) throw std::system_error(error, std::generic_category(), failure);
  return sockets;
}

tools::UniqueFd listen_on_path(const std::string& path, mode_t mode) {
  const std::string failure = "cannot listen on unix:" + path;
  sockaddr_un address{AF_UNIX, {}};
  if (path.size() >= sizeof address.sun_path) throw std::runtime_error(failure + ": the path is too long");
  path.copy(address.sun_path, path.size());
  if (admin::socket_is_served(path)) throw std::runtime_error("something already serves unix:" + path);
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) unlink(path.c_str());

  tools::UniqueFd made(
      tools::check_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), failure.c_str()));
  // The socket has its mode from its first instant. No other thread makes files.
  const mode_t before = umask(~mode & 0777);
  const int bound = bind(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  umask(before);
  tools::check_errno(bound == 0 ? listen(made.get(), SOMAXCONN) : bound, failure.c_str());
  return made;
}

int port_of(int socket) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace redat::datd
