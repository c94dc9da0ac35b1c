#include "ia/os/thread.h"

#include <link.h>

#include <csignal>
#include <memory>
#include <tuple>

#include "ia/os/error.h"
#include "ia/os/fd.h"

namespace redat::ia {
namespace {

// The C library takes every module's thread-local data out of the stack.
std::size_t stack_size(Thread::Stack stack) {
  std::size_t size = stack == Thread::Stack::small ? 256 << 10 : 8 << 20;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* total) {
        for (int index = 0; index < module->dlpi_phnum; ++index) {
          const auto& header = module->dlpi_phdr[index];
          if (header.p_type == PT_TLS) *static_cast<std::size_t*>(total) += header.p_memsz + header.p_align;
        }
        return 0;
      },
      &size);
  return size;
}

void* run(void* body) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(body));
  (*owned)();
  return nullptr;
}

}  // namespace

Thread::Thread(const char* name, Stack stack, std::function<void()> body) {
  auto owned = std::make_unique<std::function<void()>>(std::move(body));
  pthread_t handle{};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size(stack));
  // A new thread inherits the mask, so no signal can reach it even for an instant.
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int error = pthread_create(&handle, &attributes, run, owned.get());
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) fail_errno(error, "start a thread (see ulimit -u and -v, and the cgroup's pids.max)");
  std::ignore = owned.release();
  handle_ = handle;
  const StandardStreamGuard guard;  // naming another thread opens a file
  pthread_setname_np(handle, name);
}

}  // namespace redat::ia
