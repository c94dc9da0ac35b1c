#include "tools/admin/tls.h"

#include <openssl/err.h>

#include "tools/common/read_file.h"

namespace redat::admin {
namespace {

std::string reason_of(unsigned long error) {
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "error " + std::to_string(error);
}

void require(int result, const std::string& problem) {
  if (result == 1) return;
  const std::string reason = reason_of(ERR_peek_error());
  ERR_clear_error();
  throw std::runtime_error(problem + " (" + reason + ')');
}

// gRPC's clients insist that the server chooses HTTP/2.
int choose_http2(SSL* /*session*/, const unsigned char** chosen, unsigned char* length,
                 const unsigned char* /*offered*/, unsigned /*size*/, void* /*argument*/) {
  *chosen = reinterpret_cast<const unsigned char*>("h2");
  *length = 2;
  return SSL_TLSEXT_ERR_OK;
}

std::string certificate_problem(long result) {
  switch (result) {
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return "is not signed by the authority in --tls-ca";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return "is for another name: ask for the host as its subjectAltName has it, or give --tls-server-name";
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return "has expired";
    default:
      return std::string("is not valid: ") + X509_verify_cert_error_string(result);
  }
}

}  // namespace

std::string read_pem(const std::string& path) {
  constexpr size_t kMostMib = 16;  // a distribution's whole list of authorities is about 1
  std::string text = tools::read_file(path, kMostMib);
  if (text.find("-----BEGIN ") == std::string::npos) throw std::runtime_error(path + " is not a PEM file");
  return text;
}

TlsContext load_tls(const TlsFiles& files, Side side) {
  TlsContext context(SSL_CTX_new(side == Side::server ? TLS_server_method() : TLS_client_method()),
                     SSL_CTX_free);
  require(context ? 1 : 0, "cannot set up TLS");
  SSL_CTX* const raw = context.get();
  for (const std::string& path : {files.authority, files.certificate, files.key}) {
    if (!path.empty()) read_pem(path);
  }
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return -1; });  // never a prompt
  if (!files.authority.empty()) {
    require(SSL_CTX_load_verify_file(raw, files.authority.c_str()),
            files.authority + " holds no certificate");
  }
  if (!files.certificate.empty()) {
    require(SSL_CTX_use_certificate_chain_file(raw, files.certificate.c_str()),
            files.certificate + " holds no usable certificate");
    const std::string problem = files.key + " is not the unencrypted key of " + files.certificate;
    require(SSL_CTX_use_PrivateKey_file(raw, files.key.c_str(), SSL_FILETYPE_PEM), problem);
    require(SSL_CTX_check_private_key(raw), problem);
  }
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_verify(raw, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Each connection shows its certificate anew, to the authority of the moment.
  SSL_CTX_set_options(raw, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(raw, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(raw, 0);
  SSL_CTX_set_alpn_select_cb(raw, choose_http2, nullptr);
  return context;
}

TlsSession start_tls(const TlsContext& context, int socket) {
  ERR_clear_error();
  TlsSession session(SSL_new(context.get()), SSL_free);
  require(session ? SSL_set_fd(session.get(), socket) : 0, "cannot set up TLS");
  return session;
}

std::string tls_problem(const SSL& session) {
  const bool serving = SSL_is_server(&session) != 0;
  const std::string other = serving ? "the client" : "the server";
  const std::string own = serving ? "this server's" : "this client's";
  if (const long result = SSL_get_verify_result(&session); result != X509_V_OK) {
    return other + "'s certificate " + certificate_problem(result);
  }
  const unsigned long error = ERR_peek_error();
  switch (ERR_GET_REASON(error)) {
    case 0:
    case SSL_R_UNEXPECTED_EOF_WHILE_READING:
      return "";
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_HTTP_REQUEST:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
      return other + " does not use TLS";
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "the client has no certificate";
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
      return "the server wants a client certificate: give --tls-cert and --tls-key";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
      return other + " does not trust the authority that signed " + own + " certificate";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
      return other + " says that " + own + " certificate has expired";
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
      return other + " refused " + own +
             " certificate: a client's needs the purpose clientAuth, and a server's serverAuth";
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
      return other + " refused " + own + " certificate: it is for another name, or not valid yet";
    default:
      return "TLS failed: " + reason_of(error);
  }
}

}  // namespace redat::admin
