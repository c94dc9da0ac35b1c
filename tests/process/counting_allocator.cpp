// Preloaded into a test, it counts the calls to the allocator and to mmap that the provider causes. If there
// were any, the process fails as it exits.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <cstdio>
#include <cstring>

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);
}

namespace {

std::atomic<long> all_calls = 0;
std::atomic<long> provider_calls = 0;
[[gnu::tls_model("initial-exec")]] thread_local bool excused = false;

// The nearest caller that is not a run-time library is the one to blame.
_Unwind_Reason_Code visit(_Unwind_Context* frame, void*) {
  dl_find_object found{};
  if (_dl_find_object(reinterpret_cast<void*>(_Unwind_GetIP(frame)), &found) != 0) return _URC_END_OF_STACK;
  const char* path = found.dlfo_link_map->l_name;
  for (const char* runtime : {"counting_allocator", "/libc.so", "/libstdc++", "/libgcc_s", "/ld-linux"}) {
    if (std::strstr(path, runtime) != nullptr) return _URC_NO_REASON;
  }
  if (std::strstr(path, "/libredat.so") != nullptr && provider_calls++ == 0) {
    dprintf(STDERR_FILENO, "the first call came from offset %#lx of %s\n",
            _Unwind_GetIP(frame) - found.dlfo_link_map->l_addr, path);
  }
  return _URC_END_OF_STACK;
}

auto excusing(const auto& call) {
  struct Restore {
    bool previous = excused;
    ~Restore() { excused = previous; }
  } restore;
  excused = true;
  return call();
}

void count() {
  ++all_calls;
  if (!excused) excusing([] { return _Unwind_Backtrace(visit, nullptr); });
}

template <typename Function>
Function* real(Function&, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

[[gnu::destructor]] void judge() {
  if (provider_calls == 0) return;
  dprintf(STDERR_FILENO, "the provider made %ld of %ld calls\n", provider_calls.load(), all_calls.load());
  _exit(1);
}

}  // namespace

extern "C" {

void* malloc(size_t size) noexcept { return count(), __libc_malloc(size); }
void* calloc(size_t number, size_t size) noexcept { return count(), __libc_calloc(number, size); }
void* realloc(void* old, size_t size) noexcept { return count(), __libc_realloc(old, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return count(), __libc_memalign(alignment, size);
}
void free(void* memory) noexcept { count(), __libc_free(memory); }

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  count();
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, size, long{protection}, long{flags}, long{fd}, offset));
}
int munmap(void* address, size_t size) noexcept {
  return count(), static_cast<int>(syscall(SYS_munmap, address, size));
}

// What docs/reliability.md lists as allocating inside the C library.
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* data) noexcept {
  return excusing([&] { return real(pthread_create, "pthread_create")(thread, attributes, body, data); });
}
int pthread_join(pthread_t thread, void** result) {
  return excusing([&] { return real(pthread_join, "pthread_join")(thread, result); });
}
int fputs(const char* text, FILE* stream) {
  return excusing([&] { return real(fputs, "fputs")(text, stream); });
}
}
