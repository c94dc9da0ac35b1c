// A program that uses OpenSSL itself: as redat's peer, and to count what OpenSSL allocates.
#include <openssl/kdf.h>
#include <openssl/ssl.h>

#include <cstring>

#include "ia/emulation/wire.h"
#include "tests/network/hosts.h"
#include "tests/support/child.h"

namespace redat::test {
namespace {

std::atomic<long> allocations{0};
std::mutex allocator;

void* allocate(size_t size, const char*, int) {
  ++allocations;
  const std::lock_guard held(allocator);
  return malloc(size);
}

const bool counting =
    CRYPTO_set_mem_functions(
        allocate, [](void* old, size_t size, const char*, int) { return ++allocations, realloc(old, size); },
        [](void* old, const char*, int) { free(old); }) == 1;

const std::vector<unsigned char> kKey(32, 0x11);

// As docs/wire-formats.md has it.
const std::array<unsigned char, 16>& identity() {
  static std::array<unsigned char, 16> result{};
  const std::string info = std::string("\0\x10\x14", 3) + "tls13 redat identity" + '\0';
  const std::unique_ptr<EVP_PKEY_CTX, void (*)(EVP_PKEY_CTX*)> kdf(
      EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr), EVP_PKEY_CTX_free);
  size_t size = result.size();
  EVP_PKEY_derive_init(kdf.get());
  EVP_PKEY_CTX_set_hkdf_mode(kdf.get(), EVP_KDF_HKDF_MODE_EXPAND_ONLY);
  EVP_PKEY_CTX_set_hkdf_md(kdf.get(), EVP_sha256());
  EVP_PKEY_CTX_set1_hkdf_key(kdf.get(), kKey.data(), static_cast<int>(kKey.size()));
  EVP_PKEY_CTX_add1_hkdf_info(kdf.get(), reinterpret_cast<const unsigned char*>(info.data()),
                              static_cast<int>(info.size()));
  REQUIRE(EVP_PKEY_derive(kdf.get(), result.data(), &size) == 1);
  return result;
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

class WithOpenSsl : public testing::Test {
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

  KeyFile key{key_of('1')};
  Setting keyed{"REDAT_KEY_FILE", key.path};
  Side side{{"redat-tcp"}};
  Listener listener = side.listen();
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  Descriptor socket;
  std::unique_ptr<SSL, void (*)(SSL*)> tls{nullptr, SSL_free};
};

TEST_F(WithOpenSsl, TheWireIsTls13WithAKeyExchange) {
  SSL_CTX_set_block_padding(context.get(), 512);
  REQUIRE(shake_hands(true));
  SAME(SSL_version(tls.get()), TLS1_3_VERSION);
  SAME(SSL_get_negotiated_group(tls.get()), NID_X25519);
  SAME(std::string(SSL_get_cipher(tls.get())), side.attribute("REDAT_CIPHER"));

  ia::wire::Greeting greeting{.kind = ia::wire::Kind::request};
  put(&greeting, sizeof greeting);
  const Endpoint server = side.endpoint();
  const Buffer landing = side.buffer(40'000), message = side.buffer(40'000).fill(1);
  server.recv(landing, 1);
  server.accept(expect_request(listener.evd));
  get(&greeting, sizeof greeting);
  HOLDS(greeting.kind == ia::wire::Kind::accept);
  put(&ia::wire::kReady, 1);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  server.send(message, 2);
  std::vector<char> frame(sizeof(ia::wire::Frame) + message.size);
  get(frame.data(), frame.size());
  HOLDS(std::memcmp(&frame[sizeof(ia::wire::Frame)], message.data, message.size) == 0);
  put(frame.data(), frame.size());
  server.received(1);
  HOLDS(landing.holds(1));
  SSL_shutdown(tls.get());
  server.expect(DAT_CONNECTION_EVENT_BROKEN);
}

TEST_F(WithOpenSsl, NoKeyAndAKnownIdentityWithAnotherKeyGetNowhere) {
  HOLDS(!shake_hands(false));
  const std::vector<unsigned char> guess(32, 0x12);
  offered = &guess;
  HOLDS(!shake_hands(true));
  offered = &kKey;
  expect_quiet(listener.evd);
  expect_part(failures_of(side), "the peer's key is not in");
}

// An allocator's own fork handler holds its lock in the same way.
TEST_F(WithOpenSsl, AForkDoesNotWaitForEverForAHandshakeThatWaitsForTheAllocator) {
  const Endpoint client = side.endpoint();
  {
    const std::lock_guard held(allocator);
    const long before = allocations;
    client.connect(listener);
    eventually("the handshake allocates", [&] { return allocations > before; });
    const pid_t child = fork();
    if (child == 0) _exit(0);
    expect_clean_exit(child);
  }
  expect_request(listener.evd);
}

TEST_F(WithOpenSsl, SteadyTrafficAllocatesNothing) {
  REQUIRE(counting);
  const Endpoint client = side.endpoint(), server = side.endpoint();
  const Endpoint from = side.endpoint({.service = kDatagram}), to = side.endpoint({.service = kDatagram});
  const long at_first = allocations;
  establish(client, listener, server);
  const DAT_IB_ADDR_HANDLE peer = introduce(from, listener, to).first;
  const long after_handshakes = allocations;
  HOLDS(after_handshakes > at_first);
  const Buffer source = side.buffer(kMiB), landing = side.buffer(kMiB);
  Worker([&] {
    for (size_t size = 1; size <= kMiB; size *= 2) {
      server.recv(landing, size);
      client.send(source.first(size).fill(size), size);
      server.received(size);
      client.completed(size);
      to.recv(landing, size);
      from.send_datagram(source.first(size % 4000), peer, size);
      next_event(to.recv_evd);
    }
  }).join();
  SAME(allocations, after_handshakes);
}

}  // namespace
}  // namespace redat::test
