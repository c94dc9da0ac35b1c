#pragma once

#include <dat2/udat.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace redat::ia {

// Rights are DAT_MEM_PRIV_* bits, and this one.
constexpr std::uint32_t kRemoteAtomic = DAT_MEM_PRIV_EXTENSION_BASE;
constexpr std::uint32_t kRemoteRights =
    DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG | kRemoteAtomic;

using SharedId = std::array<char, DAT_LMR_COOKIE_SIZE>;

// Whether [address, address + length) lies inside [start, start + size), with no overflow.
constexpr bool within(std::uint64_t address, std::uint64_t length, std::uint64_t start, std::uint64_t size) {
  return address >= start && length <= size && address - start <= size - length;
}

// A protection zone. It outlives everything made in it.
class Zone {
 public:
  virtual ~Zone() = default;
};

// Makes a region usable for as long as it lives. Once it is destroyed no transfer touches the memory.
class Registration {
 public:
  virtual ~Registration() = default;
};

// What an LMR registers.
struct Region {
  Zone* zone = nullptr;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  std::uint32_t rights = 0;
  bool zero_based = false;  // peers address it from 0
  std::optional<SharedId> shared_id;
  DAT_LMR_CONTEXT context = 0;           // set by RegionTable
  std::uint32_t local_key = 0;           // set by the transport; the key in a posted segment
  std::uint32_t remote_key = 0;          // set by the transport
  Registration* registration = nullptr;  // what the transport returned for it
};

// Finds a region by its LMR context in one step: the low bits index the table, the high bits tell a stale
// one.
class RegionTable {
 public:
  static constexpr std::uint32_t kCapacity = 1U << 20;

  void add(Region& region);
  void remove(const Region& region) noexcept;

  const Region* find(DAT_LMR_CONTEXT context) const {
    const std::uint32_t index = context % kCapacity;
    return index < entries_.size() && entries_[index].context == context ? entries_[index].region : nullptr;
  }

 private:
  struct Entry {
    const Region* region = nullptr;
    DAT_LMR_CONTEXT context = 0;
    std::uint32_t next_free = 0;
  };
  std::vector<Entry> entries_;
  // Oldest first, so that a context comes round again as late as possible.
  std::uint32_t first_free_ = 0;
  std::uint32_t last_free_ = 0;
  std::uint32_t free_count_ = 0;
};

// What an RMR is bound to. A length of 0 unbinds.
struct Binding {
  const Region* region = nullptr;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  std::uint32_t rights = 0;
  bool zero_based = false;
};

// The transport's side of an RMR; see Link::bind. Destroying it revokes its key.
class Window {
 public:
  virtual ~Window() = default;
};

}  // namespace redat::ia
