#include <endian.h>

#include <cstring>

#include "ia/os/log.h"
#include "ia/verbs/datagrams.h"
#include "ia/verbs/ports.h"
#include "ia/verbs/rdma_cm/link.h"
#include "ia/verbs/rdma_cm/wire.h"

namespace redat::ia::verbs {
namespace {

// This counts only requests that have not been read yet; the EVD bounds the rest. A long backlog makes an
// iWARP listen slow.
constexpr int kBacklog = 1024;
constexpr int kIwarpBacklog = 128;

constexpr std::uint8_t kDefaultHopLimit = 64;

// RoCE lists an address once for each version of the protocol, and rdma_cm prefers the second.
std::uint8_t gid_index(const Device& device, std::uint8_t port, const ibv_gid& gid) {
  std::optional<std::uint8_t> found;
  for (int index = 0; index < std::min(device.port().gid_tbl_len, 256); ++index) {
    ibv_gid entry{};
    if (foreign(rdma().ibv_query_gid, &device.context(), port, index, &entry) != 0) continue;
    if (std::memcmp(&entry, &gid, sizeof gid) != 0) continue;
    found = static_cast<std::uint8_t>(index);
    if (device.is_infiniband() || is_roce_v2(device.name(), port, index)) break;
  }
  if (!found)
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE, "the request names another port's GID");
  return *found;
}

ibv_ah_attr way_back(const Device& device, std::uint8_t port, const LookupHeader& header) {
  ibv_ah_attr path{};
  path.port_num = port;
  path.dlid = be16toh(header.source_lid);
  path.sl = header.service_level;
  path.static_rate = header.rate;
  // The kernel decides alike for the other direction.
  if (device.is_infiniband() && header.hop_limit == 0 && (device.port().flags & IBV_QPF_GRH_REQUIRED) == 0)
    return path;
  path.is_global = 1;
  path.grh = {header.source_gid, be32toh(header.flow_label), gid_index(device, port, header.destination_gid),
              header.hop_limit > 0 ? header.hop_limit : kDefaultHopLimit, header.traffic_class};
  return path;
}

class CmRequest final : public Request, Dependent {
 public:
  CmRequest(RdmaCm& manager, CmEvent& event)
      : Dependent(manager.device()),
        manager_(manager),
        id_(std::move(event.request)),
        offer_(event.connection) {
    info = {"verbs", local_address(*id_), remote_address(*id_), offer_.qp_num};
    datagram = id_->qp_type == IBV_QPT_UD;
  }

  // Destroying an id refuses its request. On iWARP that would look like a missing listener without some data.
  ~CmRequest() override {
    constexpr std::array<std::byte, kRejectMark.size()> kNoMark{};
    if (id_ && device().is_iwarp()) rdmacm().rdma_reject(id_.get(), kNoMark.data(), kNoMark.size());
  }

  // False if the data is not a request that we understand.
  bool read(Bytes data) {
    if (datagram) {
      if (data.size() < sizeof header_) return false;
      std::memcpy(&header_, data.data(), sizeof header_);
      data = data.subspan(sizeof header_);
      if (header_.version != LookupHeader::kVersion || header_.data_size > data.size()) return false;
      data = data.first(header_.data_size);
      info.queue_pair = be32toh(header_.queue_pair);
    }
    private_data.assign(data.begin(), data.end());
    return true;
  }

  std::unique_ptr<Link> accept(LinkOwner& owner, WorkOwner& work, Bytes data) override {
    auto link = std::make_unique<CmLink>(manager_, owner, work);
    link->accept(id_, offer_, data);
    return link;
  }

  std::unique_ptr<Lookup> accept_datagram(LookupOwner& owner, Datagrams& endpoint, Bytes data) override {
    device().require_present();
    rdma_conn_param answer = carrying(data, kLookupReplyRoom);
    answer.qp_num = endpoint.info().queue_pair;
    const VerbsZone& zone = static_cast<VerbsDatagrams&>(endpoint).zone();
    const DAT_IB_ADDR_HANDLE peer =
        zone.add_peer(way_back(device(), id_->port_num, header_), info.queue_pair, info.remote);
    if (foreign(rdmacm().rdma_accept, id_.get(), &answer) != 0) {
      const int error = errno;
      zone.addresses().remove(peer);
      fail_errno(error, "answer the request");
    }
    id_.reset();
    owner.on_found(peer, {});
    return nullptr;
  }

  void reject(Bytes data) override {
    const std::size_t room = datagram ? kLookupReplyRoom : manager_.room(kRejectRoom);
    check_fits(data, room - kRejectMark.size());
    std::vector<std::byte> marked(kRejectMark.size() + data.size());
    std::copy(data.begin(), data.end(), std::copy(kRejectMark.begin(), kRejectMark.end(), marked.begin()));
    // This fails only if the requester has gone.
    if (id_) rdmacm().rdma_reject(id_.get(), marked.data(), static_cast<std::uint8_t>(marked.size()));
    id_.reset();
  }

 private:
  void on_device_lost(const std::string&) override { id_.reset(); }

  RdmaCm& manager_;
  CmId id_;
  rdma_conn_param offer_;
  LookupHeader header_{};
};

class PortSpaceListener final : Dependent, CmHandler {
 public:
  PortSpaceListener(RdmaCm& manager, ListenerOwner& owner, const Address& local, rdma_port_space space)
      : Dependent(manager.device()), manager_(manager), owner_(owner), local_(local), space_(space) {
    listen();
  }

 private:
  void listen() {
    CmId id = manager_.create_id(*this, space_);
    const auto fail_call = [&](int error) { fail_errno(error, "listen at " + local_.text()); };
    if (foreign(rdmacm().rdma_bind_addr, id.get(), local_.get()) != 0) fail_call(errno);
    if (!manager_.owns(*id)) fail_call(EADDRNOTAVAIL);
    if (foreign(rdmacm().rdma_listen, id.get(), device().is_iwarp() ? kIwarpBacklog : kBacklog) != 0)
      fail_call(errno);
    id_ = std::move(id);
  }

  void on_cm_event(CmEvent& event) override {
    if (event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
      log(Level::warning, "verbs: the address ", local_.host_text(), " has moved; listening afresh");
      id_.reset();
      return listen();
    }
    if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
    auto request = std::make_unique<CmRequest>(manager_, event);
    if (request->read(event.private_data())) return owner_.on_request(std::move(request));
    log(Level::warning, "verbs: refused a datagram request of an unknown format from ",
        request->info.remote.text());
  }

  void on_device_lost(const std::string&) override { id_.reset(); }

  RdmaCm& manager_;
  ListenerOwner& owner_;
  Address local_;
  rdma_port_space space_;
  CmId id_;
};

class CmListener final : public Listener {
 public:
  CmListener(RdmaCm& manager, ListenerOwner& owner, const Address& local) {
    if (manager.device().has_connections()) connections_.emplace(manager, owner, local, RDMA_PS_TCP);
    if (manager.device().has_datagrams()) lookups_.emplace(manager, owner, local, RDMA_PS_UDP);
  }

 private:
  std::optional<PortSpaceListener> connections_;
  std::optional<PortSpaceListener> lookups_;
};

}  // namespace

// For connections and, where the device has datagrams, for lookups on the same port.
std::unique_ptr<Listener> RdmaCm::listen(ListenerOwner& owner, const Address& local) {
  // A wildcard would take requests from every device, and the adapter's queues belong to one.
  return std::make_unique<CmListener>(
      *this, owner, local.is_wildcard() ? source_for(address(), local).with_port(local.port()) : local);
}

}  // namespace redat::ia::verbs
