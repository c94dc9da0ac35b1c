// OpenSSL 3 or 4, loaded on first use. It has a library context of its own, so that the application's
// providers and properties neither affect it nor are affected. Engines and a replaced random method are
// process-wide.
#pragma once

#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

namespace redat::ia::tls {

// Versions 3 and 4 agree on these, so the headers of either serve for both.
#define REDAT_OPENSSL_FUNCTIONS(X)         \
  X(BIO_new_ex)                            \
  X(BIO_read)                              \
  X(BIO_s_mem)                             \
  X(BIO_write)                             \
  X(ERR_clear_error)                       \
  X(ERR_peek_last_error)                   \
  X(ERR_pop_to_mark)                       \
  X(ERR_reason_error_string)               \
  X(ERR_set_mark)                          \
  X(EVP_CIPHER_CTX_ctrl)                   \
  X(EVP_CIPHER_CTX_new)                    \
  X(EVP_CIPHER_fetch)                      \
  X(EVP_CipherFinal_ex)                    \
  X(EVP_CipherInit_ex2)                    \
  X(EVP_CipherUpdate)                      \
  X(OPENSSL_cleanse)                       \
  X(OPENSSL_hexstr2buf_ex)                 \
  X(OPENSSL_init_crypto)                   \
  X(OPENSSL_init_ssl)                      \
  X(OPENSSL_thread_stop)                   \
  X(OSSL_LIB_CTX_new)                      \
  X(OSSL_PROVIDER_load)                    \
  X(SHA256_Final)                          \
  X(SHA256_Init)                           \
  X(SHA256_Update)                         \
  X(SSL_CIPHER_find)                       \
  X(SSL_CIPHER_get_id)                     \
  X(SSL_CTX_clear_options)                 \
  X(SSL_CTX_ctrl)                          \
  X(SSL_CTX_new_ex)                        \
  X(SSL_CTX_set_block_padding)             \
  X(SSL_CTX_set_ciphersuites)              \
  X(SSL_CTX_set_num_tickets)               \
  X(SSL_CTX_set_options)                   \
  X(SSL_CTX_set_security_level)            \
  X(SSL_CTX_set_keylog_callback)           \
  X(SSL_CTX_set_psk_find_session_callback) \
  X(SSL_CTX_set_psk_use_session_callback)  \
  X(SSL_SESSION_free)                      \
  X(SSL_SESSION_new)                       \
  X(SSL_SESSION_set1_master_key)           \
  X(SSL_SESSION_set_cipher)                \
  X(SSL_SESSION_set_protocol_version)      \
  X(SSL_do_handshake)                      \
  X(SSL_export_keying_material)            \
  X(SSL_free)                              \
  X(SSL_get_current_cipher)                \
  X(SSL_get_error)                         \
  X(SSL_get_ex_data)                       \
  X(SSL_get_rbio)                          \
  X(SSL_get_wbio)                          \
  X(SSL_new)                               \
  X(SSL_session_reused)                    \
  X(SSL_set0_rbio)                         \
  X(SSL_set0_wbio)                         \
  X(SSL_set_accept_state)                  \
  X(SSL_set_connect_state)                 \
  X(SSL_set_ex_data)                       \
  X(SSL_set_verify)                        \
  X(TLS_method)

struct OpenSsl {
#define REDAT_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  REDAT_OPENSSL_FUNCTIONS(REDAT_DECLARE)
#undef REDAT_DECLARE

  bool shared = false;  // the process had loaded it already
  OSSL_LIB_CTX* context = nullptr;

  // Throws, with OpenSSL's reason, unless `done`. `action` reads as "cannot <action>".
  void require(bool done, const char* action) const;
  const char* last_reason() const;
};

// Throws if it cannot be loaded. The first call uses the process's allocator.
const OpenSsl& openssl();

// Around calls on an application's thread. It leaves the thread's errors as they were. If OpenSSL is ours
// alone, it leaves no state at all, which the thread's exit would free where no fork waits for it.
class CallerScope {
 public:
  explicit CallerScope(const OpenSsl& ssl) : ssl_(ssl) { ssl.ERR_set_mark(); }
  CallerScope(const CallerScope&) = delete;
  ~CallerScope() {
    ssl_.ERR_pop_to_mark();
    if (!ssl_.shared) ssl_.OPENSSL_thread_stop();
  }

 private:
  const OpenSsl& ssl_;
};

}  // namespace redat::ia::tls
