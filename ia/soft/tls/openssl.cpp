#include "ia/soft/tls/openssl.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "ia/os/error.h"
#include "ia/os/library.h"
#include "ia/soft/tls/openssl_lock.h"

namespace redat::ia::tls {
namespace {

struct OpenSslFiles {
  const char* ssl;
  const char* crypto;
  bool bundled = false;
};

constexpr OpenSslFiles kVersion3{"libssl.so.3", "libcrypto.so.3"};
constexpr OpenSslFiles kVersion4{"libssl.so.4", "libcrypto.so.4"};
// In the portable packages, for hosts that have neither. packaging/bundle.py gives these names.
constexpr OpenSslFiles kBundled{"$ORIGIN/redat/libssl-r.so", "libcrypto-r.so", true};

bool is_loaded(const OpenSslFiles& files) { return dlopen(files.crypto, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

// Another OpenSSL that the application has linked in would answer some of this one's calls to itself. Only
// then is its own scope put first, since that also hides a replaced malloc from it.
int flags_to_keep_apart(const OpenSslFiles& files) {
  Dl_info found{};
  const void* const function = dlsym(RTLD_DEFAULT, "CRYPTO_malloc");
  const bool another = function != nullptr && dladdr(function, &found) != 0 &&
                       std::string_view(found.dli_fname).find(files.crypto) == std::string_view::npos;
  return another ? RTLD_DEEPBIND : 0;
}

// Version 4 has no hook. It cleans up after the exit handlers, and only if the application has asked it to.
bool watch_for_clean_up(const Library& library, bool shared) {
  if (!library.has("OPENSSL_atexit")) return !shared || std::atexit(before_clean_up) == 0;
  int (*add_hook)(void (*)()) = nullptr;
  library.find("OPENSSL_atexit", add_hook);
  return add_hook(before_clean_up) == 1;
}

OpenSsl start_openssl(const Library& library, bool shared, bool bundled) {
  OpenSsl ssl;
  ssl.shared = shared;
#define REDAT_FIND(name) library.find(#name, ssl.name);
  REDAT_OPENSSL_FUNCTIONS(REDAT_FIND)
#undef REDAT_FIND
  // An exit handler may still connect, so it is cleaned up only if shared. Any other call would settle that.
  std::uint64_t options = shared ? 0 : OPENSSL_INIT_NO_ATEXIT;
  // OPENSSL_CONF is meant for the host's older version, and may name that version's modules.
  if (bundled) options |= OPENSSL_INIT_NO_LOAD_CONFIG;
  ssl.require(ssl.OPENSSL_init_crypto(options, nullptr) == 1, "start OpenSSL");
  const CallerScope scope(ssl);
  ssl.require(ssl.OPENSSL_init_ssl(0, nullptr) == 1, "start OpenSSL with the system's configuration");
  ssl.context = ssl.OSSL_LIB_CTX_new();
  ssl.require(ssl.context != nullptr && ssl.OSSL_PROVIDER_load(ssl.context, "default") != nullptr,
              "load OpenSSL's default provider");
  ssl.require(watch_for_clean_up(library, shared), "start OpenSSL");
  return ssl;
}

// The host's own comes first, since it gets the host's security updates.
OpenSsl load() {
  std::array choices{kVersion3, kVersion4, kBundled};
  if (is_loaded(kVersion4)) std::swap(choices[0], choices[1]);
  std::string problems;
  for (const OpenSslFiles& files : choices) {
    const bool shared = is_loaded(files);
    std::string problem;
    if (const auto library = Library::try_load(files.ssl, "a key", flags_to_keep_apart(files), problem))
      return start_openssl(*library, shared, files.bundled);
    if (!files.bundled) problems.append(problems.empty() ? "" : "; ").append(problem);
  }
  fail(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE,
       "a key needs OpenSSL 3 or 4, and neither is usable: " + problems);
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
