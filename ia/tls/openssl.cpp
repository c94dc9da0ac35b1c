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

std::atomic<bool> unusable{false};
constinit thread_local bool held_for_fork = false;

// Another OpenSSL that the application has linked in would answer some of this one's calls to itself. Only
// then is its own scope put first, since that also hides a replaced malloc from it.
int flags_to_keep_apart() {
  Dl_info found{};
  const void* const function = dlsym(RTLD_DEFAULT, "CRYPTO_malloc");
  const bool another = function != nullptr && dladdr(function, &found) != 0 &&
                       std::string_view(found.dli_fname).find("libcrypto.so.3") == std::string_view::npos;
  return another ? RTLD_DEEPBIND : 0;
}

// Not for ever: the handshake may need an allocator that the caller has locked.
bool lock_patiently() {
  return in_use().try_lock_until(std::chrono::system_clock::now() + std::chrono::seconds(1));
}

void before_clean_up() {
  unusable = true;
  if (lock_patiently()) in_use().unlock();
}

void before_fork() { held_for_fork = lock_patiently(); }

void after_fork() {
  if (held_for_fork) in_use().unlock();
}

void after_fork_in_child() {
  if (!held_for_fork) unusable = true;
  after_fork();
}

// An exit handler may still connect, so OpenSSL is cleaned up only if the application has it too.
std::uint64_t start_options() {
  return dlopen("libcrypto.so.3", RTLD_LAZY | RTLD_NOLOAD) != nullptr ? 0 : OPENSSL_INIT_NO_ATEXIT;
}

OpenSsl load() {
  const std::uint64_t options = start_options();
  const Library library("libssl.so.3", "a key file", flags_to_keep_apart());
  OpenSsl ssl;
#define REDAT_FIND(name) library.find(#name, ssl.name);
  REDAT_OPENSSL_FUNCTIONS(REDAT_FIND)
#undef REDAT_FIND
  ssl.require(ssl.OPENSSL_init_ssl(options, nullptr) == 1, "start OpenSSL");
  ssl.context = ssl.OSSL_LIB_CTX_new();
  ssl.require(ssl.context != nullptr && ssl.OSSL_PROVIDER_load(ssl.context, "default") != nullptr,
              "load OpenSSL's default provider");
  ssl.cipher = ssl.EVP_CIPHER_fetch(ssl.context, "ChaCha20-Poly1305", nullptr);
  ssl.key_schedule = ssl.EVP_KDF_fetch(ssl.context, "TLS13-KDF", nullptr);
  ssl.require(ssl.cipher != nullptr && ssl.key_schedule != nullptr, "use ChaCha20-Poly1305 with TLS 1.3");
  in_use();
  ssl.OPENSSL_atexit(before_clean_up);
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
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
  if (unusable) return {};
  std::unique_lock held(in_use());
  if (unusable) held.unlock();
  return held;
}

}  // namespace redat::ia::tls
