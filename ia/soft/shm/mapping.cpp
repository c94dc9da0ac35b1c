#include "ia/soft/shm/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "ia/os/error.h"
#include "ia/os/kernel.h"

namespace redat::ia::shm {

Fd Mapping::create_file() {
  if (!file_size_allowed(sizeof(Layout))) fail_errno(EFBIG, "size shared memory (see ulimit -f)");
  Fd file = make_memory_file("create shared memory", "redat-shm");
  if (ftruncate(file.get(), sizeof(Layout)) != 0 || !seal_size(file, false)) {
    fail_errno(errno, "size shared memory");
  }
  return file;
}

void Mapping::map(const Fd& file, bool foreign) {
  if (!file) fail_errno(EMFILE, "receive the peer's shared memory");
  if (foreign) {
    struct stat status {};
    if (!is_sealed_if_possible(file) || fstat(file.get(), &status) != 0 || status.st_size != sizeof(Layout)) {
      fail(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE, "the peer's shared memory is unsealed or has the wrong size");
    }
  }
  unmap();
  void* const memory = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_errno(errno, "map shared memory");
  layout_ = static_cast<Layout*>(memory);
}

void Mapping::unmap() noexcept {
  if (layout_ != nullptr) munmap(std::exchange(layout_, nullptr), sizeof(Layout));
}

}  // namespace redat::ia::shm
