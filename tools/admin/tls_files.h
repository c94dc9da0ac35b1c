#pragma once

#include <string>

namespace redat::admin {

// The paths of PEM files.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;  // signs the other side's certificate
};

}  // namespace redat::admin
