#include "tools/datrun/admission.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <stdexcept>

namespace redat::datrun {

Digest digest(const conf::SharedKey& key, const std::string& text) {
  std::array<uint8_t, EVP_MAX_MD_SIZE> whole{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const uint8_t*>(text.data()), text.size(), whole.data(), nullptr) == nullptr)
    throw std::runtime_error("OpenSSL cannot make the job's digests");
  Digest bytes{};
  std::copy_n(whole.begin(), bytes.size(), bytes.begin());
  return bytes;
}

namespace {

bool same_secret(const Digest& one, const Digest& other) {
  return CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace

Admission::Admission(const conf::SharedKey& key, const Layout& layout, size_t self)
    : layout_(layout),
      self_(static_cast<uint32_t>(self)),
      childs_token_(digest(key, "child")),
      parents_token_(digest(key, "parent")),
      layout_digest_(digest(key, layout.canonical())) {}

Greeting Admission::request() const {
  return {.host = self_, .token = childs_token_, .layout = layout_digest_};
}

Verdict Admission::judge(const Greeting& request) const {
  if (request.version != kWireVersion) return Verdict::wrong_version;
  if (!same_secret(request.token, childs_token_)) return Verdict::wrong_token;
  const bool child = request.host < layout_.hosts().size() && layout_.parent(request.host) == self_;
  return child && request.layout == layout_digest_ ? Verdict::admitted : Verdict::wrong_layout;
}

Greeting Admission::answer(Verdict verdict) const {
  if (verdict != Verdict::admitted) return {.verdict = verdict};
  return {.verdict = verdict, .host = self_, .token = parents_token_, .layout = layout_digest_};
}

bool Admission::is_from_parent(const Greeting& answer) const {
  return answer.version == kWireVersion && answer.verdict == Verdict::admitted &&
         same_secret(answer.token, parents_token_);
}

std::string describe(Verdict verdict) {
  switch (verdict) {
    case Verdict::wrong_version:
      return "another version of the tree protocol";
    case Verdict::wrong_token:
      return "wrong job token";
    case Verdict::wrong_layout:
      return "the hosts, ranks or fanout differ between the two command lines";
    case Verdict::place_taken:
      return "a host with that index has joined already";
    default:
      return "verdict " + std::to_string(static_cast<int>(verdict));
  }
}

}  // namespace redat::datrun
