// Where datd may listen, and on what terms.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "tools/admin/server.h"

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

// The server for unix:PATH or HOST:PORT. Throws UsageError for an address beyond loopback without TLS.
admin::ServerOptions plan_server(const std::string& address, const std::optional<admin::TlsFiles>& tls,
                                 bool allow_tcp_actions);

}  // namespace redat::datd
