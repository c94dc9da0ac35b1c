// Child processes and shell commands. One that outlasts the deadline is killed, and fails the test.
#pragma once

#include <sys/types.h>

#include "tests/support/check.h"

namespace redat::test {

// Waits for the exit, which must have status 0.
void expect_clean_exit(pid_t pid, Where where = {});

// The commands run in the calling thread's network namespace, and stop at the first that fails.
bool shell_succeeds(const std::string& commands, Where where = {});
void run_shell(const std::string& commands, Where where = {});

}  // namespace redat::test
