#include "ia/tls/openssl.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <string_view>

#include "ia/error.h"
#include "ia/library.h"

namespace redat::ia::tls {
namespace {

// Never destroyed.
std::timed_mutex& in_use() {
  static auto* const mutex = new std::timed_mutex;
  return *mutex;
}

std::atomic<bool> cleaned_up{false};

// Another OpenSSL that the application has linked in would answer some of this one's calls to itself. Only
// then is its own scope put first, since that also hides a replaced malloc from it.
int flags_to_keep_apart() {
  Dl_info found{};
  const void* const function = dlsym(RTLD_DEFAULT, "CRYPTO_malloc");
  const bool another = function != nullptr && dladdr(function, &found) != 0 &&
                       std::string_view(found.dli_fname).find("libcrypto.so.3") == std::string_view::npos;
  return another ? RTLD_DEEPBIND : 0;
}

void wait_for_handshakes_at_exit() {
  cleaned_up = true;
  // Not for ever: exit() may have interrupted a malloc that the handshake needs.
  const std::unique_lock held(in_use(), std::chrono::system_clock::now() + std::chrono::seconds(1));
}

OpenSsl load() {
  const Library library("libssl.so.3", "a key file", flags_to_keep_apart());
  OpenSsl ssl;
#define REDAT_FIND(name) library.find(#name, ssl.name);
  REDAT_OPENSSL_FUNCTIONS(REDAT_FIND)
#undef REDAT_FIND
  ssl.require(ssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1, "start OpenSSL");
  ssl.context = ssl.OSSL_LIB_CTX_new();
  ssl.require(ssl.context != nullptr && ssl.OSSL_PROVIDER_load(ssl.context, "default") != nullptr,
              "load OpenSSL's default provider");
  ssl.cipher = ssl.EVP_CIPHER_fetch(ssl.context, "ChaCha20-Poly1305", nullptr);
  ssl.key_schedule = ssl.EVP_KDF_fetch(ssl.context, "TLS13-KDF", nullptr);
  ssl.require(ssl.cipher != nullptr && ssl.key_schedule != nullptr, "use ChaCha20-Poly1305 with TLS 1.3");
  // The application may have started OpenSSL first, with its clean-up.
  ssl.OPENSSL_atexit(wait_for_handshakes_at_exit);
  in_use();
  const auto unlock = [] { in_use().unlock(); };
  pthread_atfork([] { in_use().lock(); }, unlock, unlock);
  return ssl;
}

}  // namespace

const char* OpenSsl::take_reason() const {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

void OpenSsl::require(bool done, const char* action) const {
  if (!done) fail(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE, std::string("cannot ") + action + ": " + take_reason());
}

const OpenSsl& openssl() {
  static const OpenSsl loaded = load();
  return loaded;
}

std::unique_lock<std::timed_mutex> lock_openssl() {
  std::unique_lock held(in_use());
  if (cleaned_up) held.unlock();
  return held;
}

}  // namespace redat::ia::tls
