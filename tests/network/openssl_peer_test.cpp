// OpenSSL itself as redat's peer.
#include <fcntl.h>
#include <openssl/kdf.h>
#include <openssl/ssl.h>

#include <cstring>
#include <fstream>
#include <span>
#include <sstream>

#include "ia/soft/protocol/wire.h"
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
  std::array<std::array<unsigned char, 32>, 2> keys{};
  SSL_CTX_set_app_data(context.get(), &keys);
  SSL_CTX_set_keylog_callback(context.get(), [](const SSL* connection, const char* line) {
    if (std::strstr(line, "_TRAFFIC_SECRET_0 ") == nullptr) return;
    std::array<unsigned char, 32> secret{};
    OPENSSL_hexstr2buf_ex(secret.data(), secret.size(), nullptr, std::strrchr(line, ' ') + 1, 0);
    auto& found = *static_cast<decltype(keys)*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection)));
    expand(secret, "key", found[line[0] == 'C' ? 0 : 1]);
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
