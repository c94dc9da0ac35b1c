// datd ends TLS itself, because gRPC 1.51, the oldest that we build with, would lose its messages for TLS
// mistakes. That gRPC does name the client, and its experimental FileWatcherCertificateProvider does reload.
// But:
// - It drops a refused client without a TLS alert. So datctl, which learns the cause from the alert, can say
//   only "Socket closed", for a missing certificate as for a foreign one.
// - It tells the server's code nothing of a failed handshake. Its own log has no address, and says
//   "certificate verify failed" alike for a wrong authority and a wrong purpose.
// - It reloads on a timer, not on SIGHUP. If it reads a new certificate before its key, it fails the
//   handshakes that follow, where datd keeps the old pair.
#pragma once

#include <mutex>
#include <string>

#include "tools/admin/tls.h"

namespace redat::datd {

// The server's certificate and its clients' authority, as last read. Throws std::runtime_error.
class Certificates {
 public:
  explicit Certificates(admin::TlsFiles files);
  void reload();
  admin::TlsContext current() const;

 private:
  admin::TlsFiles files_;
  mutable std::mutex mutex_;
  admin::TlsContext context_;
};

// The server's end, on a non-blocking socket. Shutting the socket down ends any call.
class TlsConnection {
 public:
  TlsConnection(const admin::TlsContext& context, int socket);

  // False if the client went away. Throws std::runtime_error, which says what was wrong with it.
  bool shake_hands();
  // The common name in the client's certificate.
  std::string client_name() const;
  // Whether that, or a DNS name in the certificate, is this.
  bool client_is(const std::string& name) const;
  // Passes bytes between the client and a non-blocking socket, in the clear, until either closes.
  void relay(int plain);

 private:
  // What to poll for after a call that gave this result; 0 if the connection is over.
  short needs(int result) const;

  admin::TlsSession session_;
  int socket_;
};

}  // namespace redat::datd
