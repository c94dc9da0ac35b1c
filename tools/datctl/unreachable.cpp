#include "tools/datctl/unreachable.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <csignal>

#include "tools/admin/tls.h"
#include "tools/common/resolved.h"

namespace redat::datctl {
namespace {

constexpr timeval kPatience{2, 0};

// Throws std::runtime_error.
tools::UniqueFd connect_to(const std::string& host, const std::string& port) {
  const tools::Resolved found(host, port);
  if (!found) throw std::runtime_error("cannot resolve the name: " + found.problem());
  int error = 0;
  for (const addrinfo& one : found) {
    tools::UniqueFd made(socket(one.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(made.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
    if (connect(made.get(), one.ai_addr, one.ai_addrlen) == 0) return made;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  throw std::system_error(error, std::generic_category(),
                          error == ECONNREFUSED ? "no datd listens there" : "cannot connect");
}

std::string try_tls(int socket, const std::string& name, const ClientOptions& options) {
  const admin::TlsSession session =
      admin::start_tls(admin::load_tls(options.tls.value_or(admin::TlsFiles{}), admin::Side::client), socket);
  if (!options.tls) {
    SSL_set_verify(session.get(), SSL_VERIFY_NONE, nullptr);
    SSL_connect(session.get());
    return SSL_get0_peer_certificate(session.get()) != nullptr
               ? "the server uses TLS: give --tls-ca, --tls-cert and --tls-key"
               : "";
  }
  X509_VERIFY_PARAM* const expected = SSL_get0_param(session.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(expected, name.c_str()) != 1)
    X509_VERIFY_PARAM_set1_host(expected, name.data(), name.size());
  ERR_clear_error();
  // In TLS 1.3, the verdict on our certificate comes after the handshake.
  char first = 0;
  if (SSL_connect(session.get()) == 1 && SSL_read(session.get(), &first, 1) > 0) return "";
  return admin::tls_problem(*session);
}

}  // namespace

std::string why_unreachable(const std::string& address, const ClientOptions& options) {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  const size_t colon = address.rfind(':');
  const std::string host = address.starts_with('[') ? address.substr(1, colon - 2) : address.substr(0, colon);
  try {
    const tools::UniqueFd socket = connect_to(host, address.substr(colon + 1));
    return try_tls(socket.get(), options.tls_server_name.empty() ? host : options.tls_server_name, options);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace redat::datctl
