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

constexpr std::uint32_t kWriteRights =
    DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG | kRemoteAtomic;

using SharedId = std::array<char, DAT_LMR_COOKIE_SIZE>;

// Whether [address, address + length) lies inside [start, start + size), with no overflow.
constexpr bool within(std::uint64_t address, std::uint64_t length, std::uint64_t start, std::uint64_t size) {
  return address >= start && length <= size && address - start <= size - length;
}

// A protection zone. It outlives everything made in it.
class Zone {
 public:
  virtual ~Zone() = default;
  // The device's own zone. Null if a software adapter has none.
  virtual Zone* on_device() { return this; }
};

// Makes a region usable for as long as it lives. Once it is destroyed no transfer touches the memory.
class Registration {
 public:
  virtual ~Registration() = default;
  // Revokes peers' cross-memory access to the region for good, and returns whether their copies are known to
  // be over. It does not wait. Destroy the registration only after a true, or after every link has closed.
  virtual bool quiesce() noexcept { return true; }
};

// What an LMR registers.
struct Region {
  Zone* zone = nullptr;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  std::uint32_t rights = 0;
  std::uint64_t origin = 0;  // what the application and its peers call the first byte
  bool zero_based = false;
  std::optional<SharedId> shared_id;
  // The LMR context. The transport sets it to the remote key where there is one, because programs send either
  // to their peers. RegionTable replaces it if it is 0 or taken.
  DAT_LMR_CONTEXT context = 0;
  bool writable = true;          // no write to it can fault; only a software transport finds it otherwise
  std::uint32_t local_key = 0;   // set by the transport; the key in a posted segment
  std::uint32_t remote_key = 0;  // set by the transport
  Registration* registration = nullptr;  // what the transport returned for it
  DAT_LMR_HANDLE handle = DAT_HANDLE_NULL;
};

// Finds a region by its LMR context, as a rule in one step: a hash table with linear probing, at most a
// quarter full.
class RegionTable {
 public:
  void add(Region& region);
  void remove(const Region& region) noexcept;

  const Region* find(DAT_LMR_CONTEXT context) const { return entries_[index_of(context)].region; }
  // Changes whenever a region is removed, so a cached result of find() is valid while it stays the same.
  // Never 0.
  std::uint64_t version() const { return version_; }

 private:
  struct Entry {
    const Region* region = nullptr;
    DAT_LMR_CONTEXT context = 0;
  };

  std::size_t after(std::size_t index) const { return (index + 1) & (entries_.size() - 1); }
  // The index of the context's entry, or of the empty entry where it would go.
  std::size_t index_of(DAT_LMR_CONTEXT context) const {
    constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;
    std::size_t index = context * kGoldenRatio >> shift_;
    while (entries_[index].context != context && entries_[index].region != nullptr) [[unlikely]] {
        index = after(index);
      }
    return index;
  }

  unsigned shift_ = 26;  // 32 minus log2 of the table's size
  std::vector<Entry> entries_ = std::vector<Entry>(std::size_t{1} << (32 - shift_));
  std::uint64_t version_ = 1;
  std::size_t count_ = 0;
  DAT_LMR_CONTEXT last_made_ = 0;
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
