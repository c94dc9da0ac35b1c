// OpenSSL itself as redat's peer.
#include <fcntl.h>
#include <openssl/kdf.h>
#include <openssl/ssl.h>

#include <cstring>
#include <fstream>
#include <span>
#include <sstream>

#include "ia/soft/protocol/wire.h"
#include "ia/soft/tls/records.h"
#include "ia/soft/tls/session.h"
#include "tests/network/hosts.h"

namespace redat::test {
namespace {

const std::vector<unsigned char> kKey(32, 0x11);

// HKDF-Expand-Label.
void expand(std::span<const unsigned char> secret, const std::string& label,
            std::span<unsigned char> result) {
  const std::string info =
      std::string{'\0', static_cast<char>(result.size()), static_cast<char>(6 + label.size())} + "tls13 " +
      label + '\0';
  const std::unique_ptr<EVP_PKEY_CTX, void (*)(EVP_PKEY_CTX*)> kdf(
      EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr), EVP_PKEY_CTX_free);
  size_t size = result.size();
  EVP_PKEY_derive_init(kdf.get());
  EVP_PKEY_CTX_set_hkdf_mode(kdf.get(), EVP_KDF_HKDF_MODE_EXPAND_ONLY);
  EVP_PKEY_CTX_set_hkdf_md(kdf.get(), EVP_sha256());
  EVP_PKEY_CTX_set1_hkdf_key(kdf.get(), secret.data(), static_cast<int>(secret.size()));
  EVP_PKEY_CTX_add1_hkdf_info(kdf.get(), reinterpret_cast<const unsigned char*>(info.data()),
                              static_cast<int>(info.size()));
  REQUIRE(EVP_PKEY_derive(kdf.get(), result.data(), &size) == 1);
}

// As docs/wire-formats.md has it.
const std::array<unsigned char, 16>& identity() {
  static std::array<unsigned char, 16> result{};
  expand(kKey, "redat identity", result);
  return result;
}

// In the writable memory that is no stack, since a cipher may spill registers there.
bool is_in_memory(std::span<const unsigned char> bytes) {
  std::ifstream maps("/proc/self/maps");
  const Descriptor memory(require_system(open("/proc/self/mem", O_RDONLY | O_CLOEXEC), "open"));
  std::array<char, 64 * kKiB> block{};
  off_t guard_end = 0;
  for (std::string line; std::getline(maps, line);) {
    off_t start = 0, end = 0;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights;
    if (rights == "---p" && end - start <= off_t{64 * kKiB}) guard_end = end;
    if (rights != "rw-p" || start == guard_end || line.ends_with("[stack]")) continue;
    for (; start < end; start += block.size() / 2) {
      const ssize_t size =
          pread(memory.get(), block.data(), std::min<size_t>(block.size(), end - start), start);
      if (size > 0 && memmem(block.data(), size, bytes.data(), bytes.size()) != nullptr) return true;
    }
  }
  return false;
}

const std::vector<unsigned char>* offered = &kKey;

int offer(SSL* connection, const EVP_MD*, const unsigned char** name, size_t* size, SSL_SESSION** session) {
  *name = identity().data();
  *size = identity().size();
  *session = SSL_SESSION_new();
  SSL_SESSION_set1_master_key(*session, offered->data(), offered->size());
  SSL_SESSION_set_cipher(*session,
                         SSL_CIPHER_find(connection, reinterpret_cast<const unsigned char*>("\x13\x03")));
  return SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION);
}

class OpenSslPeer : public testing::Test, protected KeyedListener {
 protected:
  bool shake_hands(bool with_key) {
    socket = socket_in({}, SOCK_STREAM);
    const sockaddr_in to = address_of(listener);
    require_system(connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to), "connect");
    tls.reset(SSL_new(context.get()));
    if (with_key) SSL_set_psk_use_session_callback(tls.get(), offer);
    SSL_set_fd(tls.get(), socket.get());
    return SSL_connect(tls.get()) == 1;
  }
  void put(const void* bytes, size_t size) const {
    REQUIRE(SSL_write(tls.get(), bytes, static_cast<int>(size)) == static_cast<int>(size));
  }
  void get(void* bytes, size_t size) const {
    for (size_t done = 0, count = 0; done < size; done += count)
      REQUIRE(SSL_read_ex(tls.get(), static_cast<char*>(bytes) + done, size - done, &count) == 1);
  }

  Endpoint connect_by_hand() {
    REQUIRE(shake_hands(true));
    ia::wire::Greeting greeting{.kind = ia::wire::Kind::request};
    put(&greeting, sizeof greeting);
    const Endpoint server = side.endpoint();
    server.accept(expect_request(listener.evd));
    get(&greeting, sizeof greeting);
    HOLDS(greeting.kind == ia::wire::Kind::accept);
    put(&ia::wire::kReady, 1);
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    return server;
  }

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  Descriptor socket;
  std::unique_ptr<SSL, void (*)(SSL*)> tls{nullptr, SSL_free};
};

TEST_F(OpenSslPeer, TheWireIsTls13WithAKeyExchange) {
  SSL_CTX_set_block_padding(context.get(), 512);
  SSL_CTX_set_ciphersuites(context.get(), "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256");
  const Endpoint server = connect_by_hand();
  SAME(SSL_version(tls.get()), TLS1_3_VERSION);
  SAME(SSL_get_negotiated_group(tls.get()), NID_X25519);
  SAME(std::string(SSL_get_cipher(tls.get())), side.attribute("REDAT_CIPHER"));

  const Buffer landing = side.buffer(40'000), message = side.buffer(40'000).fill(1);
  server.recv(landing, 1);
  server.send(message, 2);
  std::vector<char> frame(sizeof(ia::wire::Frame) + message.size);
  get(frame.data(), frame.size());
  HOLDS(std::memcmp(&frame[sizeof(ia::wire::Frame)], message.data, message.size) == 0);
  put(frame.data(), frame.size());
  server.received(1);
  HOLDS(landing.holds(1));
  SSL_shutdown(tls.get());
  server.expect(DAT_CONNECTION_EVENT_BROKEN);
  expect_part(failures_of(side), "exited without disconnecting");
}

// redat's session and records against OpenSSL's, in memory, so that the limit can be low.
class KeyUpdate : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int kRecordsPerKey = 3;

  void SetUp() override {
    REQUIRE(SSL_set_ciphersuites(tls.get(), GetParam()) == 1);
    SSL_set1_groups_list(tls.get(), "X25519");
    SSL_set_psk_use_session_callback(tls.get(), offer);
    SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_msg_callback_arg(tls.get(), &updates_received);
    SSL_set_msg_callback(tls.get(), [](int sent, int, int type, const void* bytes, size_t, SSL*,
                                       void* count) {
      if (sent == 0 && type == SSL3_RT_HANDSHAKE && *static_cast<const char*>(bytes) == SSL3_MT_KEY_UPDATE)
        ++*static_cast<int*>(count);
    });
    ia::tls::Session::load();
    conf::SharedKey key{};
    std::ranges::copy(kKey, key.begin());
    ia::tls::Session session(ia::tls::Role::server, {key});
    for (const auto state : {ia::tls::Session::State::needs_input, ia::tls::Session::State::done}) {
      SSL_connect(tls.get());
      std::vector<std::byte> input = sent_by_openssl(), output;
      REQUIRE(session.advance(input, output) == state);
      BIO_write(SSL_get_rbio(tls.get()), output.data(), static_cast<int>(output.size()));
    }
    records.emplace(session.secrets().outgoing, session.secrets().incoming, kRecordsPerKey);
  }

  std::vector<std::byte> sent_by_openssl() const {
    std::vector<std::byte> bytes(BIO_ctrl_pending(SSL_get_wbio(tls.get())));
    BIO_read(SSL_get_wbio(tls.get()), bytes.data(), static_cast<int>(bytes.size()));
    return bytes;
  }
  void send_to_openssl(std::string text) {
    const iovec part{text.data(), text.size()};
    ia::ByteQueue wire;
    records->seal({&part, 1}, wire);
    records->prepare();
    BIO_write(SSL_get_rbio(tls.get()), wire.bytes().data(), static_cast<int>(wire.size()));
    std::string read(text.size(), '\0');
    SAME(SSL_read(tls.get(), read.data(), static_cast<int>(read.size())), static_cast<int>(text.size()));
    SAME(read, text);
  }
  void send_to_redat(const std::string& text) {
    REQUIRE(SSL_write(tls.get(), text.data(), static_cast<int>(text.size())) > 0);
    records->take(sent_by_openssl());
    const auto plain = records->plain();
    SAME(std::string(reinterpret_cast<const char*>(plain.data()), plain.size()), text);
    records->consume(plain.size());
  }

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  std::unique_ptr<SSL, void (*)(SSL*)> tls{SSL_new(context.get()), SSL_free};
  std::optional<ia::tls::Records> records;
  int updates_received = 0;
};

TEST_P(KeyUpdate, EachSideFollowsTheOthers) {
  for (int turn = 0; turn < 10 * kRecordsPerKey + 1; ++turn) {
    send_to_openssl(std::string(turn * 500 + 1, static_cast<char>('a' + turn)));
    if (turn % 2 == 0) REQUIRE(SSL_key_update(tls.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1);
    send_to_redat("turn " + std::to_string(turn));
  }
  SAME(updates_received, 10);
}

TEST_P(KeyUpdate, ARequestIsAnsweredBeforeTheNextData) {
  REQUIRE(SSL_key_update(tls.get(), SSL_KEY_UPDATE_REQUESTED) == 1);
  send_to_redat("ask");
  send_to_openssl("one");
  SAME(updates_received, 1);
  send_to_openssl("two");
  SAME(updates_received, 1);
}

INSTANTIATE_TEST_SUITE_P(Suites, KeyUpdate,
                         testing::Values(ia::tls::name_of(ia::tls::best_suite()),
                                         "TLS_CHACHA20_POLY1305_SHA256"));

TEST_F(OpenSslPeer, AFatalAlertIsAnError) {
  const Endpoint server = connect_by_hand();
  const std::string forged = std::string("\x17\x03\x03\x00\x20", 5) + std::string(32, 'x');
  SSL_set0_rbio(tls.get(), BIO_new_mem_buf(forged.data(), static_cast<int>(forged.size())));
  char byte = 0;
  HOLDS(SSL_read(tls.get(), &byte, 1) <= 0);
  server.expect(DAT_CONNECTION_EVENT_BROKEN);
  expect_part(failures_of(side), "a TLS record that is not data");
}

TEST_F(OpenSslPeer, AConnectionsRecordKeysAreWipedAtItsEnd) {
  std::array<std::array<unsigned char, 16>, 2> keys{};  // of a longer one, the start
  SSL_CTX_set_ciphersuites(context.get(), side.attribute("REDAT_CIPHER").c_str());
  SSL_CTX_set_app_data(context.get(), &keys);
  SSL_CTX_set_keylog_callback(context.get(), [](const SSL* connection, const char* line) {
    if (std::strstr(line, "_TRAFFIC_SECRET_0 ") == nullptr) return;
    std::array<unsigned char, 32> secret{};
    OPENSSL_hexstr2buf_ex(secret.data(), secret.size(), nullptr, std::strrchr(line, ' ') + 1, 0);
    auto& found = *static_cast<decltype(keys)*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection)));
    std::array<unsigned char, 32> key{};
    expand(secret, "key",
           std::span(key).first(ia::tls::best_suite() == ia::tls::Suite::aes_128_gcm ? 16 : 32));
    std::copy_n(key.begin(), 16, found[line[0] == 'C' ? 0 : 1].begin());
  });
  const Endpoint server = connect_by_hand();
  tls.reset();
  for (const auto& one : keys) HOLDS(is_in_memory(one));
  socket = Descriptor();
  server.expect(DAT_CONNECTION_EVENT_BROKEN);
  OK(dat_ep_free(server.handle));
  for (const auto& one : keys) eventually("the key is gone", [&] { return !is_in_memory(one); });
}

TEST_F(OpenSslPeer, AServerWithACertificateAndNoKeyIsRefusedUnread) {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> pair(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                                            EVP_PKEY_free);
  const std::unique_ptr<X509, void (*)(X509*)> certificate(X509_new(), X509_free);
  X509_set_pubkey(certificate.get(), pair.get());
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  REQUIRE(X509_sign(certificate.get(), pair.get(), nullptr) > 0);
  context.reset(SSL_CTX_new(TLS_server_method()));
  tls.reset(SSL_new(context.get()));
  REQUIRE(SSL_use_cert_and_key(tls.get(), certificate.get(), pair.get(), nullptr, 1) == 1);

  const Descriptor door = socket_in({}, SOCK_STREAM);
  Contact impostor = listener;
  impostor.qualifier = 0;
  sockaddr_in address = address_of(impostor);
  socklen_t size = sizeof address;
  require_system(bind(door.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  require_system(getsockname(door.get(), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  require_system(listen(door.get(), 1), "listen");
  impostor.qualifier = ntohs(address.sin_port);
  const Endpoint client = side.endpoint();
  client.connect(impostor);
  socket = Descriptor(require_system(accept(door.get(), nullptr, nullptr), "accept"));
  SSL_set_fd(tls.get(), socket.get());
  HOLDS(SSL_accept(tls.get()) != 1);
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_part(failures_of(side), "excessive message size");
}

TEST_F(OpenSslPeer, NoKeyAndAKnownIdentityWithAnotherKeyGetNowhere) {
  HOLDS(!shake_hands(false));
  const std::vector<unsigned char> guess(32, 0x12);
  offered = &guess;
  HOLDS(!shake_hands(true));
  offered = &kKey;
  expect_quiet(listener.evd);
  expect_part(failures_of(side), "the peer's key is not in");
}

}  // namespace
}  // namespace redat::test
