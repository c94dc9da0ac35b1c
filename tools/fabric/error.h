#pragma once

#include <stdexcept>
#include <string>

namespace redat::fabric {

// Why a query has no usable answer.
enum class Fault {
  no_access,  // The local port cannot be opened or used.
  timeout,
  busy,
  refused,    // The reply carries an error status.
  bad_reply,  // Short, truncated, aborted or inconsistent.
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& reason) : std::runtime_error(reason), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace redat::fabric
