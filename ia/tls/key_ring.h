#pragma once

#include <string>
#include <vector>

#include "conf/key_file.h"

namespace redat::ia::tls {

// The keys of a key file. The first is used to call, and any of them is accepted.
class KeyRing {
 public:
  // Throws if the file is missing, malformed or open to other users.
  explicit KeyRing(const std::string& path);

  // Reads the file again, so that a running job follows a rotation. If that fails, the keys stay.
  const std::vector<conf::SharedKey>& current();

 private:
  std::string path_;
  std::vector<conf::SharedKey> keys_;
  bool reported_ = false;
};

}  // namespace redat::ia::tls
