#include "ia/os/error.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace redat::ia {

void fail(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype, const char* reason) {
  throw Error(failure(type, subtype), reason);
}

void fail(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype, const std::string& reason) {
  throw Error(failure(type, subtype), reason);
}

void fail_errno(int error, const std::string& action) {
  const std::string reason = "cannot " + action + ": " + errno_text(error);
  switch (error) {
    case EADDRINUSE:
      fail(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE, reason);
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case ENODEV:
      fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED, reason);
    case EMFILE:
      fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE, reason + " (see ulimit -n)");
    case ENFILE:
    case EAGAIN:
      fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE, reason);
    case ENOMEM:
    case ENOBUFS:
    case ENOSPC:
    case EFBIG:
      fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY, reason);
    case EACCES:
    case EPERM:
      fail(DAT_PRIVILEGES_VIOLATION, DAT_NO_SUBTYPE, reason);
    case EINVAL:
    case EFAULT:
      fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, reason);
    case EOPNOTSUPP:
      fail(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE, reason);
    default:
      fail(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE, reason);
  }
}

void check_errno(long result, const char* action) {
  if (result >= 0) return;
  const int error = errno;  // before the string is made
  fail_errno(error, action);
}

// Not strerror, which allocates in order to translate.
std::string errno_text(int error) {
#if __GLIBC_PREREQ(2, 32)
  const char* const text = strerrordesc_np(error);
#else
  const char* const text = error >= 0 && error < sys_nerr ? sys_errlist[error] : nullptr;
#endif
  return text != nullptr ? text : "error " + std::to_string(error);
}

}  // namespace redat::ia
