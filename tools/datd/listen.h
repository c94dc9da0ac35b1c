// The addresses and sockets that datd listens on.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tools/common/unique_fd.h"

namespace redat::datd {

// The command line asks for something that datd will not do.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct TcpAddress {
  std::string host;  // as written: an IPv6 address is in brackets
  int port = 0;

  // Takes HOST:PORT. Throws UsageError.
  static TcpAddress parse(const std::string& text);
  bool is_loopback() const;
  std::string text(int bound_port) const { return host + ':' + std::to_string(bound_port); }
};

// Throws std::runtime_error if it cannot listen. A name may stand for several addresses.
std::vector<tools::UniqueFd> listen_on(const TcpAddress& address);
// It replaces a socket that nothing serves, and no other file.
tools::UniqueFd listen_on_path(const std::string& path, mode_t mode);
int port_of(int socket);

}  // namespace redat::datd
