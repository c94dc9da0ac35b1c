// A verbs adapter whose connections the kernel's rdma_cm sets up, as the stock libdaplofa's are.
#pragma once

#include "ia/verbs/adapter.h"
#include "ia/verbs/rdma_cm/channel.h"
#include "ia/verbs/rdma_cm/wire.h"

namespace redat::ia::verbs {

// An rdma_cm id that is bound to the adapter's address. It finds the device, so it is constructed first. It
// also reports the device's removal when no other id exists.
class Anchor {
 protected:
  Anchor(const AdapterContext& context, std::function<void()> on_removal);

  Site site() const;
  void drop_anchor() noexcept;

  const Address bound_;
  CmChannel channel_;

 private:
  CmId id_;
};

class RdmaCm final : Anchor, public VerbsAdapter, Dependent {
 public:
  struct Resolution {
    int timeout_ms;
    int retries;
  };

  explicit RdmaCm(const AdapterContext& context);

  using VerbsAdapter::device;
  CmChannel& channel() { return channel_; }
  // An id with the type of service that was asked for.
  CmId create_id(CmHandler& handler, rdma_port_space space);
  bool owns(const rdma_cm_id& id) {
    return id.verbs != nullptr && id.verbs->device == device().context().device;
  }
  // `infiniband` is the room in that message of the InfiniBand connection manager, which RoCE uses too.
  std::size_t room(std::size_t infiniband) { return device().is_iwarp() ? kIwarpRoom : infiniband; }

  const Address& address() const override { return bound_; }
  std::unique_ptr<Listener> listen(ListenerOwner& owner, const Address& local) override;
  std::unique_ptr<Link> connect(LinkOwner& owner, WorkOwner& work, const Address& remote, Bytes private_data,
                                Multipath multipath) override;
  // With rdma_cm's service lookup (SIDR).
  std::unique_ptr<Lookup> look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                  Bytes private_data) override;

  const Resolution address_resolution;
  const Resolution route_resolution;

 private:
  void on_device_lost(const std::string& /*reason*/) override { drop_anchor(); }

  std::optional<std::uint8_t> type_of_service_;
};

}  // namespace redat::ia::verbs
