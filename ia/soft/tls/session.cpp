#include "ia/soft/tls/session.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "ia/os/survive.h"
#include "ia/soft/tls/openssl.h"

namespace redat::ia::tls {
namespace {

constexpr std::string_view kDatagramLabel = "EXPORTER-redat-datagrams";

// Tells the server which of its keys to use, and nothing about the key.
std::array<std::uint8_t, 16> identity_of(const conf::SharedKey& key) {
  std::array<std::uint8_t, 16> identity{};
  expand(key, "redat identity", identity);
  return identity;
}

// The caller owns it.
SSL_SESSION* session_with(SSL* connection, const conf::SharedKey& key) {
  const OpenSsl& ssl = openssl();
  constexpr unsigned char kSuiteNumber[] = {0x13, 0x03};  // this fixes only the hash
  const SSL_CIPHER* const suite = ssl.SSL_CIPHER_find(connection, kSuiteNumber);
  std::unique_ptr<SSL_SESSION, decltype(ssl.SSL_SESSION_free)> session(ssl.SSL_SESSION_new(),
                                                                       ssl.SSL_SESSION_free);
  ssl.require(suite != nullptr && session &&
                  ssl.SSL_SESSION_set1_master_key(session.get(), key.data(), key.size()) == 1 &&
                  ssl.SSL_SESSION_set_cipher(session.get(), suite) == 1 &&
                  ssl.SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) == 1,
              "use the key");
  return session.release();
}

void drain(BIO* memory, std::vector<std::byte>& into) {
  std::array<std::byte, 1024> block;
  for (int count = 0; (count = openssl().BIO_read(memory, block.data(), block.size())) > 0;)
    into.insert(into.end(), block.begin(), block.begin() + count);
}

}  // namespace

// No exception may leave these.
struct Session::Callbacks {
  static Session& of(const SSL* connection) {
    return *static_cast<Session*>(openssl().SSL_get_ex_data(connection, 0));
  }

  static int offer_key(SSL* connection, const EVP_MD*, const unsigned char** identity, std::size_t* size,
                       SSL_SESSION** session) {
    Session& self = of(connection);
    return survive([&] {
      self.identity_ = identity_of(self.keys_.front());
      *identity = self.identity_.data();
      *size = self.identity_.size();
      *session = session_with(connection, self.keys_.front());
    });
  }

  static int find_key(SSL* connection, const unsigned char* identity, std::size_t size,
                      SSL_SESSION** session) {
    Session& self = of(connection);
    return survive([&] {
      const auto found = std::ranges::find_if(self.keys_, [&](const conf::SharedKey& key) {
        return std::ranges::equal(identity_of(key), std::span(identity, size));
      });
      self.unknown_key_ = found == self.keys_.end();
      if (!self.unknown_key_) *session = session_with(connection, *found);
      return !self.unknown_key_;
    });
  }

  // The one way in which OpenSSL gives out the traffic secrets. A line is "LABEL RANDOM SECRET".
  static void take_secret(const SSL* connection, const char* text) {
    const std::string_view line = text;
    const bool clients = line.starts_with("CLIENT_TRAFFIC_SECRET_0 ");
    if (!clients && !line.starts_with("SERVER_TRAFFIC_SECRET_0 ")) return;
    Session& self = of(connection);
    auto& secret =
        (clients == (self.role_ == Role::client) ? self.secrets_.outgoing : self.secrets_.incoming).bytes;
    std::size_t size = 0;
    const char* const digits = std::strrchr(text, ' ') + 1;
    if (openssl().OPENSSL_hexstr2buf_ex(secret.data(), secret.size(), &size, digits, 0) == 1 &&
        size == secret.size())
      ++self.traffic_secrets_;
  }

  // The server has no certificate, and the client trusts none, so only the key can prove either.
  static SSL_CTX* make_context() {
    const OpenSsl& ssl = openssl();
    SSL_CTX* const context = ssl.SSL_CTX_new_ex(ssl.context, nullptr, ssl.TLS_method());
    ssl.require(context != nullptr, "set up TLS");
    const auto control = [&](int command, long number, const char* text = nullptr) {
      return ssl.SSL_CTX_ctrl(context, command, number, const_cast<char*>(text)) == 1;
    };
    // So AES-GCM is used only if it is the best of both sides.
    std::string suites = name_of(best_suite());
    if (best_suite() != Suite::chacha20_poly1305)
      suites.append(":").append(name_of(Suite::chacha20_poly1305));
    // The system's configuration has been applied by now, so each choice that matters is made again.
    control(SSL_CTRL_CLEAR_CERT_FLAGS, SSL_CERT_FLAG_SUITEB_128_LOS);  // it would force other groups
    ssl.require(control(SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION) &&
                    control(SSL_CTRL_SET_MAX_PROTO_VERSION, TLS1_3_VERSION) &&
                    control(SSL_CTRL_SET_GROUPS_LIST, 0, "X25519") &&
                    control(SSL_CTRL_SET_SIGALGS_LIST, 0, "ed25519") &&  // a hello must name one
                    ssl.SSL_CTX_set_block_padding(context, 0) == 1 &&
                    ssl.SSL_CTX_set_ciphersuites(context, suites.c_str()) == 1 &&
                    ssl.SSL_CTX_set_num_tickets(context, 0) == 1,
                "set up TLS 1.3");
    ssl.SSL_CTX_set_security_level(context, 2);
    control(SSL_CTRL_SET_MAX_CERT_LIST, 0);  // a stranger's certificate is not even parsed
    control(SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF);
    ssl.SSL_CTX_clear_options(context, ~std::uint64_t{0});  // among them, a handshake without a key exchange
    ssl.SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION);
    ssl.SSL_CTX_set_psk_use_session_callback(context, offer_key);
    ssl.SSL_CTX_set_psk_find_session_callback(context, find_key);
    ssl.SSL_CTX_set_keylog_callback(context, take_secret);
    return context;
  }

  static SSL_CTX* context() {
    static SSL_CTX* const made = make_context();
    return made;
  }
};

void Session::Free::operator()(SSL* connection) const { openssl().SSL_free(connection); }

void Session::load() {
  [[maybe_unused]] static const bool loaded = [] {
    const CallerScope scope(openssl());
    Cipher::load();
    return Callbacks::context() != nullptr;
  }();
}

Session::Session(Role role, std::vector<conf::SharedKey> keys)
    : role_(role), keys_(std::move(keys)), connection_(openssl().SSL_new(Callbacks::context())) {
  const OpenSsl& ssl = openssl();
  SSL* const connection = connection_.get();
  ssl.require(connection != nullptr && ssl.SSL_set_ex_data(connection, 0, this) == 1, "start a handshake");
  for (const auto attach : {ssl.SSL_set0_rbio, ssl.SSL_set0_wbio}) {
    BIO* const memory = ssl.BIO_new_ex(ssl.context, ssl.BIO_s_mem());
    ssl.require(memory != nullptr, "start a handshake");
    attach(connection, memory);
  }
  ssl.SSL_set_verify(connection, role == Role::client ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  (role == Role::client ? ssl.SSL_set_connect_state : ssl.SSL_set_accept_state)(connection);
}

Session::State Session::advance(std::vector<std::byte>& input, std::vector<std::byte>& output) {
  const OpenSsl& ssl = openssl();
  SSL* const connection = connection_.get();
  const auto size = static_cast<int>(input.size());
  ssl.require(size == 0 || ssl.BIO_write(ssl.SSL_get_rbio(connection), input.data(), size) == size,
              "take a handshake's bytes");
  input.clear();
  ssl.ERR_clear_error();
  const int error = ssl.SSL_get_error(connection, ssl.SSL_do_handshake(connection));
  const State state = error == SSL_ERROR_WANT_READ ? State::needs_input
                      : error == SSL_ERROR_NONE    ? State::done
                                                   : judge_failure();
  drain(ssl.SSL_get_wbio(connection), output);
  if (state != State::done) return state;
  // OpenSSL counts a pre-shared key as a session that was used again.
  ssl.require(ssl.SSL_session_reused(connection) == 1 && traffic_secrets_ == 2, "agree on keys");
  const bool aes =
      ssl.SSL_CIPHER_get_id(ssl.SSL_get_current_cipher(connection)) == TLS1_3_CK_AES_128_GCM_SHA256;
  secrets_.outgoing.suite = secrets_.incoming.suite = aes ? Suite::aes_128_gcm : Suite::chacha20_poly1305;
  export_datagram_keys();
  drain(ssl.SSL_get_rbio(connection), input);
  return state;
}

Session::State Session::judge_failure() {
  const unsigned long error = openssl().ERR_peek_last_error();
  const int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
  const bool wrong_proof = reason == SSL_R_BINDER_DOES_NOT_VERIFY;
  problem_ = openssl().last_reason();
  return unknown_key_ || wrong_proof ? State::wrong_key : State::failed;
}

void Session::export_datagram_keys() {
  std::array<DatagramKey, 2> keys{};  // the client's, then the server's
  static_assert(sizeof keys == 104);
  openssl().require(openssl().SSL_export_keying_material(
                        connection_.get(), reinterpret_cast<unsigned char*>(keys.data()), sizeof keys,
                        kDatagramLabel.data(), kDatagramLabel.size(), nullptr, 0, 0) == 1,
                    "export the datagram keys");
  secrets_.outgoing_datagrams = keys[role_ == Role::client ? 0 : 1];
  secrets_.incoming_datagrams = keys[role_ == Role::client ? 1 : 0];
}

}  // namespace redat::ia::tls
