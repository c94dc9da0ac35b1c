#include "ia/soft/tls/key_schedule.h"

#include <sys/auxv.h>

#include <algorithm>
#include <initializer_list>

#include "ia/soft/tls/openssl.h"

namespace redat::ia::tls {
namespace {

using Digest = std::array<std::uint8_t, SHA256_DIGEST_LENGTH>;
using Parts = std::initializer_list<std::span<const std::byte>>;

// One half of HMAC. OpenSSL's own, and all of its newer digest calls, allocate.
void hash_after_key(const Digest& key, std::uint8_t pad, Parts parts, Digest& result) {
  const OpenSsl& ssl = openssl();
  struct {
    std::array<std::uint8_t, SHA256_CBLOCK> block;
    SHA256_CTX hash;
  } secret{};
  std::ranges::copy(key, secret.block.begin());
  for (std::uint8_t& byte : secret.block) byte ^= pad;
  ssl.SHA256_Init(&secret.hash);
  ssl.SHA256_Update(&secret.hash, secret.block.data(), secret.block.size());
  for (const auto part : parts) ssl.SHA256_Update(&secret.hash, part.data(), part.size());
  ssl.SHA256_Final(result.data(), &secret.hash);
  ssl.OPENSSL_cleanse(&secret, sizeof secret);
}

bool has_aes_instructions() {
#if defined(__x86_64__) || defined(__i386__)
  return __builtin_cpu_supports("aes") != 0 && __builtin_cpu_supports("pclmul") != 0;
#elif defined(__aarch64__)
  return (~getauxval(AT_HWCAP) & (HWCAP_AES | HWCAP_PMULL)) == 0;
#elif defined(__powerpc64__)
  return (getauxval(AT_HWCAP2) & PPC_FEATURE2_HAS_VEC_CRYPTO) != 0;
#else
  return false;
#endif
}

}  // namespace

Suite best_suite() { return has_aes_instructions() ? Suite::aes_128_gcm : Suite::chacha20_poly1305; }

const char* name_of(Suite suite) {
  return suite == Suite::aes_128_gcm ? "TLS_AES_128_GCM_SHA256" : "TLS_CHACHA20_POLY1305_SHA256";
}

void expand(const Digest& secret, std::string_view label, std::span<std::uint8_t> result) noexcept {
  constexpr std::string_view kPrefix = "tls13 ";
  const std::array sizes{std::byte{0}, static_cast<std::byte>(result.size()),
                         static_cast<std::byte>(kPrefix.size() + label.size())};
  constexpr std::array kNoContextFirstBlock{std::byte{0}, std::byte{1}};
  Digest digest{};
  hash_after_key(
      secret, 0x36,
      {sizes, std::as_bytes(std::span(kPrefix)), std::as_bytes(std::span(label)), kNoContextFirstBlock},
      digest);
  hash_after_key(secret, 0x5c, {std::as_bytes(std::span(digest))}, digest);
  std::copy_n(digest.begin(), result.size(), result.begin());
  openssl().OPENSSL_cleanse(digest.data(), digest.size());
}

TrafficKey::~TrafficKey() { openssl().OPENSSL_cleanse(this, sizeof *this); }

TrafficSecret::~TrafficSecret() { openssl().OPENSSL_cleanse(this, sizeof *this); }

TrafficKey TrafficSecret::key() const noexcept {
  TrafficKey made{};
  expand(bytes, "key", std::span(made.key).first(suite == Suite::aes_128_gcm ? 16 : 32));
  expand(bytes, "iv", made.iv);
  return made;
}

void TrafficSecret::advance() noexcept { expand(bytes, "traffic upd", bytes); }

}  // namespace redat::ia::tls
