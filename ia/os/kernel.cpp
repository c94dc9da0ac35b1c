#include "ia/os/kernel.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "ia/os/cancellation.h"

namespace redat::ia {
namespace {

// The kernel's values, which old headers lack.
constexpr unsigned kRandomWithoutWaiting = 1;           // GRND_NONBLOCK
constexpr unsigned kSealableAndCloseOnExec = 1 | 2;     // MFD_CLOEXEC | MFD_ALLOW_SEALING
constexpr int kAddSeals = 1033, kGetSeals = 1034;       // F_ADD_SEALS, F_GET_SEALS
constexpr int kNoSeal = 1, kNoShrink = 2, kNoGrow = 4;  // F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_GROW

int create_memfd(const char* name) {
  return static_cast<int>(syscall(SYS_memfd_create, name, kSealableAndCloseOnExec));
}

// Seals came with memfd_create. The null name makes it fail either way.
bool kernel_has_seals() {
  const int error = errno;
  const bool has = create_memfd(nullptr) >= 0 || errno != ENOSYS;
  errno = error;
  return has;
}

}  // namespace

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

std::string thread_proc_path(const char* name) {
  // Not /proc/self/task/, where such a kernel has no net/.
  const bool is_old = access("/proc/thread-self", F_OK) != 0;
  return (is_old ? "/proc/" + std::to_string(thread_id()) : "/proc/thread-self") + '/' + name;
}

bool fill_random(std::span<std::byte> bytes, bool may_wait) {
  const Uncancellable held;
  Fd device;
  while (!bytes.empty()) {
    const long count =
        device ? read(device.get(), bytes.data(), bytes.size())
               : syscall(SYS_getrandom, bytes.data(), bytes.size(), may_wait ? 0 : kRandomWithoutWaiting);
    if (count > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    } else if (count < 0 && errno == ENOSYS && !device) {
      device = Fd::attempt(open, "/dev/urandom", O_RDONLY | O_CLOEXEC);
      if (!device) return false;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

Fd make_memory_file(const char* action, const char* name) {
  Fd file = Fd::attempt(create_memfd, name);
  if (!file && errno == ENOSYS) {
    std::string path = std::string("/dev/shm/") + name + "-XXXXXX";
    file = Fd::attempt(mkostemp, path.data(), O_CLOEXEC);
    if (file) unlink(path.c_str());
  }
  check_errno(file.get(), action);
  return file;
}

bool seal_size(const Fd& file, bool may_grow) {
  return fcntl(file.get(), kAddSeals, kNoSeal | kNoShrink | (may_grow ? 0 : kNoGrow)) == 0 ||
         !kernel_has_seals();
}

bool is_sealed_if_possible(const Fd& file) {
  const int seals = fcntl(file.get(), kGetSeals);
  return (seals >= 0 && (seals & kNoShrink) != 0) || !kernel_has_seals();
}

}  // namespace redat::ia
