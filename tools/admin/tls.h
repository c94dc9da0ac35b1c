// Mutual TLS for the admin API, with its failures in words.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <string>

#include "tools/admin/tls_files.h"

namespace redat::admin {

using TlsContext = std::shared_ptr<SSL_CTX>;
using TlsSession = std::unique_ptr<SSL, decltype(&SSL_free)>;
enum class Side { client, server };

// A PEM file's text. Throws std::runtime_error if it is unreadable, too large or something else.
std::string read_pem(const std::string& path);
// Throws std::runtime_error, which names the file at fault. A client may be without a certificate.
TlsContext load_tls(const TlsFiles& files, Side side);
TlsSession start_tls(const TlsContext& context, int socket);
// Why the last call on this thread failed; empty if the other side merely went away or kept silent.
std::string tls_problem(const SSL& session);

}  // namespace redat::admin
