#include "ia/soft/shm/copier.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <string_view>

#include "ia/os/kernel.h"
#include "ia/os/proc.h"

namespace redat::ia::shm {
namespace {

// The file names the system call in which a thread sleeps, or -1 for none, or says "running".
bool sleeps_elsewhere(const std::string& task) {
  const std::string text = read_file(task + "/syscall").value_or("");
  long call = 0;
  return std::from_chars(text.data(), text.data() + text.size(), call).ec == std::errc() &&
         call != SYS_process_vm_readv && call != SYS_process_vm_writev && call != SYS_pwritev;
}

// A cgroup freezes a thread on its way out of the kernel, where it still shows its last system call.
bool is_frozen(const std::string& task) {
  const std::string place = read_file(task + "/wchan").value_or("");
  return place == "do_freezer_trap" || place == "get_signal";
}

}  // namespace

// The C library caches the thread id, but exposes it only inside the id of the thread's CPU clock. That
// encoding is the kernel's ABI.
pid_t own_thread() {
  clockid_t clock = 0;
  return pthread_getcpuclockid(pthread_self(), &clock) == 0 ? ~(clock >> 3) : thread_id();
}

bool can_observe(pid_t process) {
  // A /proc that was mounted in another pid namespace has other numbers.
  return read_file("/proc/self/stat").value_or("").starts_with(std::to_string(getpid()) + " ") &&
         thread_state(process, process) != 0;
}

bool is_outside_copy(pid_t process, pid_t thread) noexcept {
  try {
    const char state = thread_state(process, thread);
    // The thread has gone, unless it is /proc that has.
    if (state == 0) return errno == ENOENT && can_observe(process);
    if (std::string_view("TtZX").find(state) != std::string_view::npos) return true;
    // Sleep alone proves nothing: a copy sleeps while it waits for a page.
    const std::string task = "/proc/" + std::to_string(process) + "/task/" + std::to_string(thread);
    return state != 'R' && (sleeps_elsewhere(task) || is_frozen(task));
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace redat::ia::shm
