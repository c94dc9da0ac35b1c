#include "tools/datrun/admission.h"

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>

namespace redat::datrun {
namespace {

// A version 5 UUID: 122 bits of SHA-1, so that a token of any length fits in the private data.
Digest digest(const std::string& text) {
  const boost::uuids::uuid id =
      boost::uuids::name_generator_sha1(boost::uuids::uuid{})(text.data(), text.size());
  Digest bytes{};
  std::copy(id.begin(), id.end(), bytes.begin());
  return bytes;
}

// Takes the same time wherever the two differ.
bool same_secret(const Digest& one, const Digest& other) {
  unsigned difference = 0;
  for (size_t index = 0; index < one.size(); ++index) difference |= one[index] ^ other[index];
  return difference == 0;
}

}  // namespace

Admission::Admission(const std::string& token, const Layout& layout, size_t self)
    : layout_(layout),
      self_(static_cast<uint32_t>(self)),
      childs_token_(digest("child:" + token)),
      parents_token_(digest("parent:" + token)),
      layout_digest_(digest(layout.canonical())) {}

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
