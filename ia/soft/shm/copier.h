// What the kernel shows of a peer's thread that may be inside a cross-memory copy.
#pragma once

#include <sys/types.h>

namespace redat::ia::shm {

// As gettid(), without its system call.
pid_t own_thread();

// Whether /proc shows the process, and under the number by which we know it.
bool can_observe(pid_t process);

// True only on proof that the thread is not inside process_vm_readv or process_vm_writev at this moment.
bool is_outside_copy(pid_t process, pid_t thread) noexcept;

}  // namespace redat::ia::shm
