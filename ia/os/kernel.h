// What Linux 3.10 or glibc 2.17 lacks, each with its fallback. docs/install.md has the whole list.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <string>

#include "ia/os/fd.h"

namespace redat::ia {

pid_t thread_id();

// The calling thread's entry of that name in /proc.
std::string thread_proc_path(const char* name);

// False after a failure, which errno then names. Early in the boot it waits for entropy only if `may_wait`.
bool fill_random(std::span<std::byte> bytes, bool may_wait = true);

// A file in memory that has no path. A failure throws "cannot <action>".
Fd make_memory_file(const char* action, const char* name);

// Forbids such a file to shrink, and to grow unless `may_grow`, if the kernel can. False after a failure.
bool seal_size(const Fd& file, bool may_grow);

// Whether the file is sealed against shrinking, or comes from a kernel that has no seals to ask for.
bool is_sealed_if_possible(const Fd& file);

}  // namespace redat::ia
