// Reading the kernel's small files and folders. The C library's ways to do so call the process's malloc.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace redat::ia {

// Both are empty after a failure, which errno then names. A relative path starts at `folder`.
std::optional<std::string> read_file(const std::string& path, int folder = AT_FDCWD);
// Sorted, and without the names that start with a dot. With more than `most`, it fails with E2BIG.
std::optional<std::vector<std::string>> names_in(const std::string& path, int folder = AT_FDCWD,
                                                 size_t most = SIZE_MAX);

// The letter that ps shows, such as R, S or T; or 0 if /proc does not tell, which errno then explains.
char thread_state(pid_t process, pid_t thread);

// How many threads run or wait to, on the host's average CPU, rounded down. 0 if /proc does not tell.
int runnable_threads_per_cpu();

// The process, its parent, and so on, as far as /proc shows them.
std::vector<pid_t> lineage(pid_t process);

}  // namespace redat::ia
