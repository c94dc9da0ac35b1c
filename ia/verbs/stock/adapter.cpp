#include "ia/verbs/stock/adapter.h"

#include "ia/verbs/ports.h"

namespace redat::ia::verbs::stock {
namespace {

// The devices stay valid for as long as it lives, and after that if they have been opened.
class DeviceList {
 public:
  DeviceList() : devices_(foreign(rdma().ibv_get_device_list, nullptr)) {
    if (devices_ == nullptr) fail_verbs(errno, "list the RDMA devices");
  }
  DeviceList(const DeviceList&) = delete;
  ~DeviceList() { foreign(rdma().ibv_free_device_list, devices_); }

  ibv_device* find(const std::string& name) const {
    for (ibv_device** entry = devices_; *entry != nullptr; ++entry) {
      if (name != rdma().ibv_get_device_name(*entry)) continue;
      if ((*entry)->transport_type != IBV_TRANSPORT_IWARP) return *entry;
      fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
           name + " is an iWARP device, which only rdma_cm can connect: use a line that names libdaplofa");
    }
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
         "libibverbs cannot use " + name +
             ": its driver is not installed, or /dev/infiniband is out of reach");
  }

 private:
  ibv_device** devices_;
};

// The port comes first, since most lines of a stock dat.conf name a device that the host lacks.
struct NamedPort {
  DevicePort port;
  DeviceList devices{};

  Site site(std::uint32_t default_inline) const {
    return {devices.find(port.device), port.number, kQueueKey, default_inline};
  }
};

class StockRequest final : public Request {
 public:
  StockRequest(StockAdapter& adapter, std::unique_ptr<Call> call, const Offer& theirs, Bytes data)
      : adapter_(adapter), call_(std::move(call)), theirs_(theirs) {
    info = {"verbs", call_->local, call_->remote, theirs.from.queue_pair};
    private_data.assign(data.begin(), data.end());
    datagram = theirs.from.is_datagram();
  }

  std::unique_ptr<Link> accept(LinkOwner& owner, WorkOwner& work, Bytes data) override {
    return accept_link(adapter_, owner, work, call_, theirs_, data);
  }
  std::unique_ptr<Lookup> accept_datagram(LookupOwner& owner, Datagrams& endpoint, Bytes data) override {
    return accept_lookup(adapter_, owner, endpoint, call_, theirs_, data);
  }
  void reject(Bytes data) override { call_->reject(data); }

 private:
  StockAdapter& adapter_;
  std::unique_ptr<Call> call_;
  Offer theirs_;
};

}  // namespace

StockAdapter::StockAdapter(const AdapterContext& context, const char* provider_name,
                           std::uint32_t default_inline)
    : VerbsAdapter(context, NamedPort{port_named(context.device, context.port)}.site(default_inline)),
      routes_(device()) {
  Capabilities& own = described();
  own.provider_name = provider_name;
  own.max_private_data = own.max_reply_private_data = kRoom;
  own.stock_datagrams = true;
  own.ports.low_bits = true;
}

void StockAdapter::raise(ListenerOwner& owner, std::unique_ptr<Call> call, const Offer& theirs,
                         Bytes private_data) {
  const Capabilities& own = described();
  if (device().lost() || !(theirs.from.is_datagram() ? own.datagrams : own.connections)) return;
  owner.on_request(std::make_unique<StockRequest>(*this, std::move(call), theirs, private_data));
}

}  // namespace redat::ia::verbs::stock
