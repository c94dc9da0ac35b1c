#pragma once

#include <dat2/udat.h>

#include <stdexcept>
#include <string>

namespace redat::ia {

constexpr DAT_RETURN failure(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

// A failed call: the code for the consumer and the reason for the operator. Caught at the C boundary.
class Error : public std::runtime_error {
 public:
  Error(DAT_RETURN code, const std::string& reason) : std::runtime_error(reason), code_(code) {}
  DAT_RETURN code() const { return code_; }

 private:
  DAT_RETURN code_;
};

[[noreturn]] void fail(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype, const char* reason);
[[noreturn]] void fail(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype, const std::string& reason);

// Throws the DAT code that fits an errno value. `action` reads as "cannot <action>".
[[noreturn]] void fail_errno(int error, const std::string& action);

// The same, from errno, if a system call's result is negative.
void check_errno(long result, const char* action);

std::string errno_text(int error);

}  // namespace redat::ia
