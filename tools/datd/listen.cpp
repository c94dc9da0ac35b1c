#include "tools/datd/listen.h"

#include <arpa/inet.h>

#include <charconv>

#include "ia/state/folder.h"

namespace redat::datd {

TcpAddress TcpAddress::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  TcpAddress address{text.substr(0, colon), -1};
  std::from_chars(text.data() + (colon + 1), text.data() + text.size(), address.port);
  const std::string& host = address.host;
  // A colon outside brackets would be one of gRPC's schemes, which have rules of their own.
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

admin::ServerOptions plan_server(const std::string& address, const std::optional<admin::TlsFiles>& tls,
                                 bool allow_tcp_actions) {
  admin::ServerOptions options;
  options.folder = state::runtime_folder();
  options.address = address;
  if (address.starts_with("unix:")) {
    if (address == "unix:") throw UsageError("unix: needs a path");
    return options;
  }
  if (!TcpAddress::parse(address).is_loopback() && !tls) {
    throw UsageError(address +
                     " is beyond loopback, so it needs mutual TLS: give --tls-cert, --tls-key and --tls-ca");
  }
  options.tls = tls;
  options.allow_actions = allow_tcp_actions;
  return options;
}

}  // namespace redat::datd
