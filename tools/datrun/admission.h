#pragma once

#include <cstddef>
#include <string>

#include "conf/key_file.h"
#include "tools/datrun/layout.h"
#include "tools/datrun/wire.h"

namespace redat::datrun {

// Keyed, since verbs and --no-encrypt send it in clear: each guess at the token then costs a derivation.
Digest digest(const conf::SharedKey& key, const std::string& text);

// Decides who belongs to the job. A child and a parent show different digests of the key, so a stranger
// that listens in a parent's place cannot pass for it by echoing the request.
class Admission {
 public:
  Admission(const conf::SharedKey& key, const Layout& layout, size_t self);

  Greeting request() const;
  Verdict judge(const Greeting& request) const;
  Greeting answer(Verdict verdict) const;
  bool is_from_parent(const Greeting& answer) const;

 private:
  const Layout& layout_;
  uint32_t self_;
  Digest childs_token_;
  Digest parents_token_;
  Digest layout_digest_;
};

// Why a request was refused, such as "wrong job token".
std::string describe(Verdict verdict);

}  // namespace redat::datrun
