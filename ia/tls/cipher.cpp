#include "ia/tls/cipher.h"

#include <sched.h>

#include <atomic>

#include "ia/tls/openssl.h"

namespace redat::ia::tls {

// Making one allocates, so the process has a fixed stock, and each message gives its own key.
struct alignas(128) Cipher::Context {
  static constexpr std::size_t kCount = 64;
  static std::array<Context, kCount> stock;

  std::atomic<bool> taken{false};
  EVP_CIPHER_CTX* evp = nullptr;
};

constinit std::array<Cipher::Context, Cipher::Context::kCount> Cipher::Context::stock{};

namespace {

unsigned char* as_output(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

bool feed(EVP_CIPHER_CTX* evp, std::span<const std::byte> from, std::byte* to) {
  int written = 0;
  return openssl().EVP_CipherUpdate(evp, as_output(to), &written,
                                    reinterpret_cast<const unsigned char*>(from.data()),
                                    static_cast<int>(from.size())) == 1;
}

}  // namespace

void Cipher::load() {
  [[maybe_unused]] static const bool stocked = [] {
    const OpenSsl& ssl = openssl();
    for (Context& context : Context::stock) {
      if (context.evp == nullptr) context.evp = ssl.EVP_CIPHER_CTX_new();
      ssl.require(context.evp != nullptr &&
                      ssl.EVP_CipherInit_ex2(context.evp, ssl.cipher, nullptr, nullptr, 1, nullptr) == 1,
                  "set up the cipher");
    }
    return true;
  }();
}

// A thread returns to the one that it had last, which is in its cache.
Cipher::Context& Cipher::take_context() noexcept {
  static constinit thread_local std::size_t last = 0;
  while (Context::stock[last].taken.exchange(true, std::memory_order_acquire)) {
    last = (last + 1) % Context::kCount;
    if (last == 0) sched_yield();
  }
  return Context::stock[last];
}

Cipher::Cipher(Direction direction, const TrafficKey& key, std::uint64_t number,
               std::span<const std::byte> header) noexcept
    : context_(take_context()), direction_(direction) {
  // RFC 8446, section 5.3.
  auto nonce = key.iv;
  for (auto byte = nonce.rbegin(); number != 0; number >>= 8) *byte++ ^= static_cast<std::uint8_t>(number);
  sound_ = openssl().EVP_CipherInit_ex2(context_.evp, nullptr, key.key.data(), nonce.data(),
                                        direction == Direction::seal ? 1 : 0, nullptr) == 1 &&
           feed(context_.evp, header, nullptr);
}

Cipher::~Cipher() { context_.taken.store(false, std::memory_order_release); }

void Cipher::update(std::span<const std::byte> from, std::byte* to) noexcept {
  sound_ = sound_ && (from.empty() || feed(context_.evp, from, to));
}

bool Cipher::finish(std::byte* tag) noexcept {
  const OpenSsl& ssl = openssl();
  const auto pass_tag = [&](int how) {
    return ssl.EVP_CIPHER_CTX_ctrl(context_.evp, how, kTagSize, tag) > 0;
  };
  std::byte none{};
  int written = 0;
  return sound_ && (direction_ == Direction::seal || pass_tag(EVP_CTRL_AEAD_SET_TAG)) &&
         ssl.EVP_CipherFinal_ex(context_.evp, as_output(&none), &written) == 1 &&
         (direction_ == Direction::open || pass_tag(EVP_CTRL_AEAD_GET_TAG));
}

}  // namespace redat::ia::tls
