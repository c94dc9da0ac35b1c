// What a verbs adapter is, whatever its connection manager. Each manager has a folder, and derives from this.
#pragma once

#include <memory>

#include "ia/adapter.h"
#include "ia/verbs/memory.h"

namespace redat::ia::verbs {

// All but what depends on the connection manager.
Capabilities capabilities_of(const Device& device);

class VerbsAdapter : public Adapter {
 public:
  Device& device() { return device_; }

  const Capabilities& capabilities() final;
  std::unique_ptr<Zone> create_zone() final;
  std::unique_ptr<Registration> register_region(Region& region) final;
  std::unique_ptr<Window> create_window(Zone& zone, bool for_link) final;
  std::unique_ptr<SharedQueue> create_shared_queue(SharedQueueOwner& owner, Zone& zone, std::uint32_t depth,
                                                   std::uint32_t max_segments) final;
  void check_queues(const QueueSizes& sizes) final;
  void prepare(WorkOwner& work) noexcept final;
  void before_fork() noexcept final { device_.before_fork(); }
  void on_user_changed() final { device_.on_user_changed(); }
  std::unique_ptr<Datagrams> create_datagrams(WorkOwner& work) final;
  void free_address_handle(const DAT_IB_ADDR_HANDLE& peer) final { addresses_.remove(peer); }

 protected:
  VerbsAdapter(const AdapterContext& context, const Site& site);

  // Throws once the device has gone.
  Device& present_device();
  const Device& device() const { return device_; }
  // The manager adds its name, its room for private data and its ports.
  Capabilities& described() { return capabilities_; }

 private:
  Device device_;
  Capabilities capabilities_;
  QueueSizes tried_{};
  AddressBook addresses_;
};

std::unique_ptr<Adapter> open_with_rdma_cm(const AdapterContext& context);
std::unique_ptr<Adapter> open_with_socket_cm(const AdapterContext& context);
std::unique_ptr<Adapter> open_with_datagram_cm(const AdapterContext& context);

}  // namespace redat::ia::verbs
