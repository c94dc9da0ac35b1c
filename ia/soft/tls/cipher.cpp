#include "ia/soft/tls/cipher.h"

#include <sched.h>

#include <atomic>
#include <utility>

#include "ia/soft/tls/openssl.h"

namespace redat::ia::tls {

// Making one allocates, so the process has a fixed stock for each suite. A cipher keeps the one that it used
// last until another takes it.
struct alignas(128) Cipher::Context {
  static constexpr std::size_t kCount = 128;
  static std::array<Context, kCount>& stock_of(Suite suite) {
    static constinit std::array<std::array<Context, kCount>, 2> stocks{};
    return stocks[static_cast<std::size_t>(suite)];
  }

  static Context& take_any(Suite suite) noexcept {
    static constinit std::atomic<std::size_t> next{0};
    for (std::size_t tried = 1;; ++tried) {
      Context& context = stock_of(suite)[next.fetch_add(1, std::memory_order_relaxed) % kCount];
      if (context.holder.exchange(&context, std::memory_order_acquire) != &context) return context;
      if (tried % kCount == 0) sched_yield();
    }
  }

  // The cipher whose key it has, or the context itself while in use. A store releases `evp`.
  std::atomic<const void*> holder{nullptr};
  EVP_CIPHER_CTX* evp = nullptr;
};

void Cipher::load() {
  const OpenSsl& ssl = openssl();
  for (const auto& [suite, name] :
       {std::pair(Suite::chacha20_poly1305, "ChaCha20-Poly1305"), {Suite::aes_128_gcm, "AES-128-GCM"}}) {
    const EVP_CIPHER* const cipher = ssl.EVP_CIPHER_fetch(ssl.context, name, nullptr);
    ssl.require(cipher != nullptr, "find a cipher of TLS 1.3");
    for (Context& context : Context::stock_of(suite)) {
      if (context.evp == nullptr) context.evp = ssl.EVP_CIPHER_CTX_new();
      ssl.require(context.evp != nullptr &&
                      ssl.EVP_CipherInit_ex2(context.evp, cipher, nullptr, nullptr, 1, nullptr) == 1,
                  "set up the cipher");
    }
  }
}

// Any other context that had this key has been given another.
Cipher::~Cipher() {
  if (!retake_context()) return;
  replace_key({});
  start(0);
  context_->holder.store(nullptr, std::memory_order_release);
}

void Cipher::replace_key(const TrafficKey& key) noexcept {
  key_ = key;
  keyed_ = false;
  prepared_.reset();
}

void Cipher::prepare(std::uint64_t number, std::span<const std::byte> header_start) noexcept {
  if (prepared_ || crowded_ || !retake_context()) return;
  if (start(number) && feed(header_start, nullptr)) prepared_ = {number, header_start.size()};
  return_context();
}

bool Cipher::retake_context() noexcept {
  const void* expected = this;
  return context_ != nullptr &&
         context_->holder.compare_exchange_strong(expected, context_, std::memory_order_acquire);
}

void Cipher::return_context() noexcept { context_->holder.store(this, std::memory_order_release); }

bool Cipher::start(std::uint64_t number) noexcept {
  // RFC 8446, section 5.3.
  auto nonce = key_.iv;
  for (auto byte = nonce.rbegin(); number != 0; number >>= 8) *byte++ ^= static_cast<std::uint8_t>(number);
  // Expanding an AES key takes longer than sealing a small message.
  keyed_ = openssl().EVP_CipherInit_ex2(context_->evp, nullptr, keyed_ ? nullptr : key_.key.data(),
                                        nonce.data(), direction_ == Direction::seal ? 1 : 0, nullptr) == 1;
  return keyed_;
}

// With no `to`, the bytes are only authenticated.
bool Cipher::feed(std::span<const std::byte> from, std::byte* to) noexcept {
  const auto size = static_cast<int>(from.size());
  int written = 0;
  return size == 0 ||
         (openssl().EVP_CipherUpdate(context_->evp, reinterpret_cast<unsigned char*>(to), &written,
                                     reinterpret_cast<const unsigned char*>(from.data()), size) == 1 &&
          (to == nullptr || written == size));
}

Cipher::Message::Message(Cipher& cipher, std::uint64_t number, std::span<const std::byte> header) noexcept
    : cipher_(cipher) {
  const std::optional<Prepared> prepared = std::exchange(cipher.prepared_, std::nullopt);
  const bool kept = cipher.retake_context();
  cipher.crowded_ = !kept && cipher.context_ != nullptr;
  if (!kept) {
    cipher.context_ = &Context::take_any(cipher.suite_);
    cipher.keyed_ = false;
  }
  sound_ = kept && prepared && prepared->number == number
               ? cipher.feed(header.subspan(prepared->header_size), nullptr)
               : cipher.start(number) && cipher.feed(header, nullptr);
}

void Cipher::Message::update(std::span<const std::byte> from, std::byte* to) noexcept {
  sound_ = sound_ && cipher_.feed(from, to);
}

bool Cipher::Message::finish(std::byte* tag) noexcept {
  const OpenSsl& ssl = openssl();
  EVP_CIPHER_CTX* const evp = cipher_.context_->evp;
  const bool sealing = cipher_.direction_ == Direction::seal;
  const auto pass_tag = [&](int how) { return ssl.EVP_CIPHER_CTX_ctrl(evp, how, kTagSize, tag) > 0; };
  unsigned char none = 0;
  int written = 0;
  return sound_ && (sealing || pass_tag(EVP_CTRL_AEAD_SET_TAG)) &&
         ssl.EVP_CipherFinal_ex(evp, &none, &written) == 1 && (!sealing || pass_tag(EVP_CTRL_AEAD_GET_TAG));
}

}  // namespace redat::ia::tls
