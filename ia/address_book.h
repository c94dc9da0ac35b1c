// The address handles that an adapter has given out and not yet had back. Each holds a serial number in place
// of a pointer, so that a stale or foreign one is recognised.
#pragma once

#include <atomic>
#include <cstring>
#include <unordered_map>

#include "ia/link.h"
#include "ia/os/error.h"

namespace redat::ia {

// One count for the process, so that one adapter's handle means nothing to another.
inline std::atomic<std::uintptr_t> address_handles_made{0};

// `Path` is what the transport needs to reach a peer.
template <typename Path>
class AddressBook {
 public:
  DAT_IB_ADDR_HANDLE add(const Zone& zone, Path path, std::uint32_t queue_pair, const Address& address) {
    DAT_IB_ADDR_HANDLE handle{};
    handle.ah = reinterpret_cast<ibv_ah*>(++address_handles_made);
    handle.qpn = queue_pair;
    std::memcpy(&handle.ia_addr, address.get(), address.size());
    entries_.emplace(handle.ah, Entry{&zone, std::move(path)});
    return handle;
  }

  const Path& find(const Zone& zone, const DAT_IB_ADDR_HANDLE& handle) const {
    const Entry& entry = locate(handle)->second;
    if (entry.zone != &zone) {
      fail(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE, "the address handle is of another protection zone");
    }
    return entry.path;
  }

  // Null once it has been freed.
  const Path* find(const ibv_ah* serial) const {
    const auto found = entries_.find(serial);
    return found != entries_.end() ? &found->second.path : nullptr;
  }

  void remove(const DAT_IB_ADDR_HANDLE& handle) { entries_.erase(locate(handle)); }
  void remove_all(const Zone& zone) noexcept {
    std::erase_if(entries_, [&](const auto& entry) { return entry.second.zone == &zone; });
  }

 private:
  struct Entry {
    const Zone* zone;
    Path path;
  };

  auto locate(const DAT_IB_ADDR_HANDLE& handle) const {
    const auto found = entries_.find(handle.ah);
    if (found == entries_.end()) {
      fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, "the address handle was freed, or is not of this adapter");
    }
    return found;
  }

  std::unordered_map<const ibv_ah*, Entry> entries_;
};

}  // namespace redat::ia
