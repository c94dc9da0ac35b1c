#include "ia/tls/openssl.h"

#include <dlfcn.h>

#include <string_view>

#include "ia/error.h"
#include "ia/library.h"
#include "ia/tls/openssl_lock.h"

namespace redat::ia::tls {
namespace {

// Another OpenSSL that the application has linked in would answer some of this one's calls to itself. Only
// then is its own scope put first, since that also hides a replaced malloc from it.
int flags_to_keep_apart() {
  Dl_info found{};
  const void* const function = dlsym(RTLD_DEFAULT, "CRYPTO_malloc");
  const bool another = function != nullptr && dladdr(function, &found) != 0 &&
                       std::string_view(found.dli_fname).find("libcrypto.so.3") == std::string_view::npos;
  return another ? RTLD_DEEPBIND : 0;
}

OpenSsl load() {
  OpenSsl ssl;
  ssl.shared = dlopen("libcrypto.so.3", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  const Library library("libssl.so.3", "a key file", flags_to_keep_apart());
#define REDAT_FIND(name) library.find(#name, ssl.name);
  REDAT_OPENSSL_FUNCTIONS(REDAT_FIND)
#undef REDAT_FIND
  // An exit handler may still connect, so it is cleaned up only if shared. Any other call would settle that.
  ssl.require(ssl.OPENSSL_init_crypto(ssl.shared ? 0 : OPENSSL_INIT_NO_ATEXIT, nullptr) == 1,
              "start OpenSSL");
  const CallerScope scope(ssl);
  ssl.require(ssl.OPENSSL_init_ssl(0, nullptr) == 1, "start OpenSSL with the system's configuration");
  ssl.context = ssl.OSSL_LIB_CTX_new();
  ssl.require(ssl.context != nullptr && ssl.OSSL_PROVIDER_load(ssl.context, "default") != nullptr,
              "load OpenSSL's default provider");
  ssl.cipher = ssl.EVP_CIPHER_fetch(ssl.context, "ChaCha20-Poly1305", nullptr);
  ssl.key_schedule = ssl.EVP_KDF_fetch(ssl.context, "TLS13-KDF", nullptr);
  ssl.require(ssl.cipher != nullptr && ssl.key_schedule != nullptr, "use ChaCha20-Poly1305 with TLS 1.3");
  ssl.require(ssl.OPENSSL_atexit(before_clean_up) == 1, "start OpenSSL");
  return ssl;
}

}  // namespace

const char* OpenSsl::last_reason() const {
  const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

void OpenSsl::require(bool done, const char* action) const {
  if (!done) fail(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE, std::string("cannot ") + action + ": " + last_reason());
}

const OpenSsl& openssl() {
  static const OpenSsl loaded = load();
  return loaded;
}

}  // namespace redat::ia::tls
