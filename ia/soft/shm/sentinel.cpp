#include "ia/soft/shm/sentinel.h"

#include <sys/mman.h>

#include <bit>
#include <cerrno>

#include "ia/os/error.h"
#include "ia/soft/memory/memory_keys.h"
#include "ia/soft/shm/layout.h"

namespace redat::ia::shm {
namespace {

constexpr std::size_t kSentinelSize = 4096;

// In the second quarter of the address space, which programs leave empty. The kernel's own choice would
// repeat wherever address randomisation is off.
void* random_address() {
  if (!kHasWideAddresses) return nullptr;
  const std::uintptr_t quarter =
      std::bit_ceil(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) / 4);
  return reinterpret_cast<void*>((quarter + random_bits() % quarter) & ~std::uintptr_t{0xffff});
}

}  // namespace

Sentinel::Sentinel()
    : page_(
          mmap(random_address(), kSentinelSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (page_ == MAP_FAILED) fail_errno(errno, "map a page");
  madvise(page_, kSentinelSize, MADV_DONTFORK);  // a child may get this pid once we have gone
}

Sentinel::~Sentinel() { munmap(page_, kSentinelSize); }

std::uint64_t Sentinel::byte_for(std::uint64_t link) const {
  return reinterpret_cast<std::uintptr_t>(page_) + link * kApart % kSentinelSize;
}

}  // namespace redat::ia::shm
