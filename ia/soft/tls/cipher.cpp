#include "ia/soft/tls/cipher.h"

#include <sched.h>

#include <atomic>
#include <utility>

#include "ia/soft/tls/openssl.h"

namespace redat::ia::tls {

// Making one allocates, so the process has a fixed stock. A cipher keeps the one that it used last until
// another takes it.
struct alignas(128) Cipher::Context {
  static constexpr std::size_t kCount = 128;
  static std::array<Context, kCount> stock;

  static Context& take_any() noexcept {
    static constinit std::atomic<std::size_t> next{0};
    for (std::size_t tried = 1;; ++tried) {
      Context& context = stock[next.fetch_add(1, std::memory_order_relaxed) % kCount];
      if (context.holder.exchange(&context, std::memory_order_acquire) != &context) return context;
      if (tried % kCount == 0) sched_yield();
    }
  }

  // The cipher whose key it has, or the context itself while in use. A store releases `evp`.
  std::atomic<const void*> holder{nullptr};
  EVP_CIPHER_CTX* evp = nullptr;
};

constinit std::array<Cipher::Context, Cipher::Context::kCount> Cipher::Context::stock{};

TrafficKey::~TrafficKey() { openssl().OPENSSL_cleanse(this, sizeof *this); }

void Cipher::load() {
  const OpenSsl& ssl = openssl();
  for (Context& context : Context::stock) {
    if (context.evp == nullptr) context.evp = ssl.EVP_CIPHER_CTX_new();
    ssl.require(context.evp != nullptr &&
                    ssl.EVP_CipherInit_ex2(context.evp, ssl.cipher, nullptr, nullptr, 1, nullptr) == 1,
                "set up the cipher");
  }
}

// Any other context that had this key has been given another.
Cipher::~Cipher() {
  if (!retake_context()) return;
  key_ = {};
  start(0);
  context_->holder.store(nullptr, std::memory_order_release);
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
  return openssl().EVP_CipherInit_ex2(context_->evp, nullptr, key_.key.data(), nonce.data(),
                                      direction_ == Direction::seal ? 1 : 0, nullptr) == 1;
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
  if (!kept) cipher.context_ = &Context::take_any();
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
