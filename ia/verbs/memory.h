// Protection domains and what is made in them: regions, windows and address handles.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ia/address_book.h"
#include "ia/link.h"
#include "ia/memory.h"
#include "ia/verbs/device.h"

namespace redat::ia::verbs {

// Shared with each send in flight, so that the program may free the handle meanwhile.
using AddressHandle = std::shared_ptr<ibv_ah>;
using AddressBook = ia::AddressBook<AddressHandle>;

class VerbsZone : public Zone {
 public:
  VerbsZone(Device& device, AddressBook& addresses);
  ~VerbsZone() override { addresses_.remove_all(*this); }

  static VerbsZone& of(Zone* zone) { return *static_cast<VerbsZone*>(zone->on_device()); }
  ibv_pd* domain() const { return domain_.get(); }
  void add_parents(Parents& parents) const { parents.push_back(domain_); }
  AddressBook& addresses() const { return addresses_; }
  DAT_IB_ADDR_HANDLE add_peer(ibv_ah_attr path, std::uint32_t queue_pair, const Address& address) const;

 private:
  AddressBook& addresses_;
  std::shared_ptr<ibv_pd> domain_;
};

// Zeroed memory of redat's own that a device stores into.
class DevicePages {
 public:
  explicit DevicePages(std::size_t size);
  DevicePages(const DevicePages&) = delete;
  ~DevicePages();

  std::byte* get() const { return start_; }
  std::size_t size() const { return size_; }

 private:
  std::byte* start_;
  std::size_t size_;
};

// One binding of an RMR. Each has a device window of its own, because freeing a window is the only way to
// kill its key that works whatever becomes of the connection. Held by the RMR, and by the link until the bind
// completes.
struct WindowBinding {
  void revoke() noexcept {
    window.reset();
    bounds.reset();
  }

  // A registration of the bound range alone, for a driver that checks only the region's bounds and not the
  // window's.
  Owned<ibv_mr> bounds;
  Owned<ibv_mw> window;  // null once revoked
  ibv_mw_bind_info range{};
  std::uint32_t key = 0;
};

// Bindings that must be revoked before a region or a queue pair can be destroyed.
class WindowBindings {
 public:
  WindowBindings() = default;
  WindowBindings(const WindowBindings&) = delete;
  WindowBindings& operator=(const WindowBindings&) = delete;
  ~WindowBindings() { revoke(); }

  void add(const std::shared_ptr<WindowBinding>& bound);
  void revoke() noexcept;

 private:
  std::vector<std::weak_ptr<WindowBinding>> bindings_;
};

class VerbsRegistration final : public Registration {
 public:
  VerbsRegistration(const Device& device, Region& region);

  ibv_mr* region() const { return region_.get(); }
  WindowBindings& bindings() { return bindings_; }

 private:
  Owned<ibv_mr> region_;
  Owned<ibv_mr> exposed_;  // where region_ has more rights than a peer may use
  WindowBindings bindings_;
};

class VerbsWindow final : public Window {
 public:
  VerbsWindow(const Device& device, const VerbsZone& zone, bool for_link);

  // A binding that is ready to be posted; null for an unbind. The current one stays until hold().
  std::shared_ptr<WindowBinding> prepare(const Binding& binding);
  void hold(std::shared_ptr<WindowBinding> bound) noexcept { bound_ = std::move(bound); }

 private:
  Owned<ibv_mw> allocate() const;

  ibv_pd* domain_;
  ibv_mw_type type_;
  bool needs_bounds_;
  Owned<ibv_mw> first_;  // so that a device with no windows left refuses the RMR, not its first bind
  std::shared_ptr<WindowBinding> bound_;
};

}  // namespace redat::ia::verbs
