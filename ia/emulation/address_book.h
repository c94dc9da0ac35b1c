// The address handles that a software adapter has given out and not yet had back.
#pragma once

#include <unordered_map>

#include "ia/link.h"

namespace redat::ia::emulation {

class AddressBook {
 public:
  struct Entry {
    const Zone* zone;
    Address address;  // of the peer's UDP socket
    std::uint64_t token;
  };

  DAT_IB_ADDR_HANDLE add(const Entry& entry);
  // These two throw if the handle was freed or never given out.
  const Entry& find(const DAT_IB_ADDR_HANDLE& handle) const;
  void remove(const DAT_IB_ADDR_HANDLE& handle);

  // A zone that takes its handles with it.
  std::unique_ptr<Zone> create_zone();

 private:
  class OwningZone;

  std::unordered_map<const ibv_ah*, Entry> entries_;
};

}  // namespace redat::ia::emulation
