#include "ia/verbs/rdma_cm/adapter.h"

#include <climits>

#include "ia/verbs/ports.h"
#include "ia/verbs/rdma_cm/link.h"

namespace redat::ia::verbs {
namespace {

constexpr std::uint32_t kDefaultInline = 128;

CmId bind_anchor(CmChannel& channel, Address address) {
  // In a port space of its own, so that it takes no qualifier.
  CmId id = channel.create_id(nullptr, RDMA_PS_IB);
  const int error = foreign(rdmacm().rdma_bind_addr, id.get(), address.get()) == 0 ? 0 : errno;
  if (error == 0 && id->verbs != nullptr) return id;
  if (error == 0 || error == ENODEV || error == EADDRNOTAVAIL) {
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
         "no RDMA device of this host has the address " + address.host_text());
  }
  fail_verbs(error, "open the RDMA device of " + address.host_text());
}

RdmaCm::Resolution resolution(const char* timeout, const char* retries) {
  return {setting<int>(timeout, 1, INT_MAX).value_or(4000), setting<int>(retries, 0, INT_MAX).value_or(15)};
}

}  // namespace

Anchor::Anchor(const AdapterContext& context, std::function<void()> on_removal)
    : bound_(address_of(context.device, context.port)),
      channel_(context.engine, std::move(on_removal)),
      id_(bind_anchor(channel_, bound_)) {}

Site Anchor::site() const {
  return {id_->verbs->device, id_->port_num, RDMA_UDP_QKEY, kDefaultInline,
          be16toh(id_->route.addr.addr.ibaddr.pkey)};
}

void Anchor::drop_anchor() noexcept {
  channel_.forget_disconnects();
  id_.reset();
}

RdmaCm::RdmaCm(const AdapterContext& context)
    : Anchor(context, [this] { device().lose("was removed"); }),
      VerbsAdapter(context, site()),
      Dependent(VerbsAdapter::device()),
      address_resolution(resolution("DAPL_CM_ARP_TIMEOUT_MS", "DAPL_CM_ARP_RETRY_COUNT")),
      route_resolution(resolution("DAPL_CM_ROUTE_TIMEOUT_MS", "DAPL_CM_ROUTE_RETRY_COUNT")),
      type_of_service_(setting<std::uint8_t>("DAPL_CM_TOS", 0, 255)) {
  Capabilities& own = described();
  own.provider_name = "CMA";  // programs compare it with their peer's, which may be the stock provider
  own.max_reply_private_data = static_cast<DAT_COUNT>(room(kRejectRoom) - kRejectMark.size());
  own.max_private_data =
      device().is_iwarp() ? own.max_reply_private_data : static_cast<DAT_COUNT>(kRequestRoom);
  // Only iWARP's qualifiers are ports that a firewall sees.
  if (device().is_iwarp()) own.ports.range = context.options.ports;
}

CmId RdmaCm::create_id(CmHandler& handler, rdma_port_space space) {
  device().require_present();
  CmId id = channel_.create_id(&handler, space);
  if (auto value = type_of_service_) {
    if (rdmacm().rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*value, sizeof *value) != 0)
      fail_errno(errno, "set the type of service from DAPL_CM_TOS");
  }
  return id;
}

std::unique_ptr<Link> RdmaCm::connect(LinkOwner& owner, WorkOwner& work, const Address& remote,
                                      Bytes private_data, Multipath) {
  auto link = std::make_unique<CmLink>(*this, owner, work);
  link->connect(remote, private_data);
  device().rely_on_standby();
  return link;
}

std::unique_ptr<Adapter> open_with_rdma_cm(const AdapterContext& context) {
  rdmacm();  // first, since an address would not help without it
  return std::make_unique<RdmaCm>(context);
}

}  // namespace redat::ia::verbs
