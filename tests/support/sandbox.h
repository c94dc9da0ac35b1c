#pragma once

#include <linux/seccomp.h>

#include <cerrno>
#include <cstdint>
#include <optional>

namespace redat::test {

constexpr uint32_t kRefuse = SECCOMP_RET_ERRNO | EPERM;

// From now on the system call gets the seccomp `action` on every thread; if `first` is given, only with that
// first argument.
void forbid(int call, uint32_t action = kRefuse, std::optional<uint32_t> first = {});

}  // namespace redat::test
