#include "ia/emulation/address_book.h"

#include <atomic>
#include <cstring>

#include "ia/error.h"

namespace redat::ia::emulation {

class AddressBook::OwningZone final : public Zone {
 public:
  explicit OwningZone(AddressBook& book) : book_(book) {}
  ~OwningZone() override {
    std::erase_if(book_.entries_, [this](const auto& entry) { return entry.second.zone == this; });
  }

 private:
  AddressBook& book_;
};

DAT_IB_ADDR_HANDLE AddressBook::add(const Entry& entry) {
  // One count for the process, so that one adapter's handle means nothing to another.
  static std::atomic<std::uintptr_t> serial{0};
  DAT_IB_ADDR_HANDLE handle{};
  handle.ah = reinterpret_cast<ibv_ah*>(++serial);
  handle.qpn = entry.address.port();
  std::memcpy(&handle.ia_addr, entry.address.with_port(0).get(), entry.address.size());
  entries_.emplace(handle.ah, entry);
  return handle;
}

const AddressBook::Entry& AddressBook::find(const DAT_IB_ADDR_HANDLE& handle) const {
  const auto found = entries_.find(handle.ah);
  if (found == entries_.end())
    fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, "the address handle was freed, or is not of this adapter");
  return found->second;
}

void AddressBook::remove(const DAT_IB_ADDR_HANDLE& handle) {
  find(handle);
  entries_.erase(handle.ah);
}

std::unique_ptr<Zone> AddressBook::create_zone() { return std::make_unique<OwningZone>(*this); }

}  // namespace redat::ia::emulation
