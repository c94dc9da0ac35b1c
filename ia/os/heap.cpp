// The provider's own heap. An application may replace malloc, free and munmap with functions that call DAT,
// so the linker sends every such call in the provider, its C++ run-time included, here instead.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <utility>

extern "C" void* __wrap_mmap(void* address, std::size_t size, int protection, int flags, int fd,
                             off_t offset) {
#if defined(SYS_mmap2)
  constexpr long kCall = SYS_mmap2, kOffsetUnit = 4096;
#else
  constexpr long kCall = SYS_mmap, kOffsetUnit = 1;
#endif
  return reinterpret_cast<void*>(syscall(kCall, address, size, long{protection}, long{flags}, long{fd},
                                         static_cast<long>(offset / kOffsetUnit)));
}

// Its name in a 32-bit build.
extern "C" [[gnu::alias("__wrap_mmap")]] decltype(__wrap_mmap) __wrap_mmap64;

extern "C" int __wrap_munmap(void* address, std::size_t size) {
  return static_cast<int>(syscall(SYS_munmap, address, size));
}

namespace {

// Larger blocks are mappings of their own: untouched until used, and given back when freed.
constexpr std::size_t kLargestPooled = 32 << 10;
constexpr std::uint64_t kSizeMask = (std::uint64_t{1} << 56) - 1;
constexpr std::size_t kLargestBlock = std::min<std::uint64_t>(kSizeMask, PTRDIFF_MAX);

struct alignas(std::max_align_t) Header {
  std::byte* block;
  std::uint64_t block_size : 56;
  std::uint64_t generation : 8;
};

void* map_pages(std::size_t size) {
  void* const pages = __wrap_mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

class MappedPages final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t size, std::size_t) override {
    if (void* const pages = map_pages(size)) return pages;
    throw std::bad_alloc();
  }
  void do_deallocate(void* pages, std::size_t size, std::size_t) override { __wrap_munmap(pages, size); }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

constinit std::mutex pool_lock;
std::uint8_t pool_generation = 0;  // changes only in a new child
// Throwing bad_alloc allocates too. That must fail, whereupon the run-time uses its reserve.
constinit thread_local bool in_pool = false;

// A list of free blocks for each size, with eight sizes to each doubling. The standard pool has one, from 1
// KiB on, which would nearly double what a connection takes.
class Pool {
 public:
  void* allocate(std::size_t size) {
    void*& first = free_[rounded(size) / sizeof(Header)];
    return first != nullptr ? std::exchange(first, *static_cast<void**>(first))
                            : fresh_.allocate(rounded(size));
  }
  void deallocate(void* block, std::size_t size) {
    *static_cast<void**>(block) = std::exchange(free_[rounded(size) / sizeof(Header)], block);
  }

 private:
  static std::size_t rounded(std::size_t size) {
    const std::size_t step = std::bit_floor(size) / 8;
    return (size + step - 1) & -step;
  }

  MappedPages pages_;
  std::pmr::monotonic_buffer_resource fresh_{2 * kLargestPooled, &pages_};
  std::array<void*, kLargestPooled / sizeof(Header) + 1> free_{};
};

// Under pool_lock. It is used before any constructor runs, and after every destructor.
Pool& pool() {
  alignas(Pool) static constinit std::byte storage[sizeof(Pool)]{};
  static constinit int made_for = -1;
  if (std::exchange(made_for, pool_generation) != pool_generation) new (storage) Pool;
  return *std::launder(reinterpret_cast<Pool*>(storage));
}

void* take_block(std::size_t size) noexcept {
  if (size > kLargestPooled) return map_pages(size);
  if (in_pool) return nullptr;
  const std::lock_guard held(pool_lock);
  in_pool = true;
  void* block = nullptr;
  try {
    block = pool().allocate(size);
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  }
  in_pool = false;
  return block;
}

Header& header_of(void* memory) { return static_cast<Header*>(memory)[-1]; }

// Holding the pool's lock across a fork could deadlock with the application's own fork handlers. So a child
// that finds it held abandons that pool.
[[gnu::constructor]] void recover_in_children() {
  pthread_atfork(nullptr, nullptr, [] {
    if (pool_lock.try_lock()) return pool_lock.unlock();
    std::construct_at(&pool_lock);
    ++pool_generation;
  });
}

}  // namespace

extern "C" {

void* __wrap_aligned_alloc(std::size_t alignment, std::size_t size) {
  if (size > kLargestBlock) return nullptr;
  alignment = std::max(alignment, sizeof(Header));
  const std::size_t block_size = alignment + (size + sizeof(Header) - 1) / sizeof(Header) * sizeof(Header);
  auto* const block = static_cast<std::byte*>(take_block(block_size));
  if (block == nullptr) return nullptr;
  void* const memory = block + alignment - reinterpret_cast<std::uintptr_t>(block) % alignment;
  header_of(memory) = {block, block_size & kSizeMask, pool_generation};
  return memory;
}

void* __wrap_malloc(std::size_t size) { return __wrap_aligned_alloc(1, size); }

void __wrap_free(void* memory) {
  if (memory == nullptr) return;
  const Header header = header_of(memory);
  const auto size = static_cast<std::size_t>(header.block_size);
  if (size > kLargestPooled) {
    __wrap_munmap(header.block, size);
  } else if (header.generation == pool_generation) {
    const std::lock_guard held(pool_lock);
    pool().deallocate(header.block, size);
  }
}

void* __wrap_realloc(void* old, std::size_t size) {
  void* const memory = __wrap_malloc(size);
  if (memory == nullptr || old == nullptr) return memory;
  const std::byte* const end = header_of(old).block + header_of(old).block_size;
  std::memcpy(memory, old, std::min(size, static_cast<std::size_t>(end - static_cast<std::byte*>(old))));
  __wrap_free(old);
  return memory;
}

// A thread's exceptions in flight. The run-time's own copy is reached through the loader, which may allocate.
void* __wrap___cxa_get_globals() {
  static constinit thread_local void* globals[3]{};
  return globals;
}

void* __wrap___cxa_get_globals_fast() { return __wrap___cxa_get_globals(); }
}
