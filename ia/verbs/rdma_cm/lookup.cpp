#include <endian.h>

#include <cstring>

#include "ia/verbs/datagrams.h"
#include "ia/verbs/rdma_cm/dialer.h"
#include "ia/verbs/rdma_cm/wire.h"

namespace redat::ia::verbs {
namespace {

class CmLookup final : public Lookup, Dependent, CmHandler {
 public:
  CmLookup(RdmaCm& manager, LookupOwner& owner, const VerbsDatagrams& endpoint, const Address& remote,
           Bytes private_data)
      : Dependent(manager.device()),
        owner_(owner),
        zone_(endpoint.zone()),
        queue_pair_(endpoint.info().queue_pair),
        data_(private_data.begin(), private_data.end()),
        id_(manager.create_id(*this, RDMA_PS_UDP)),
        dialer_(manager, *id_, remote) {}

  const char* unreached() const override { return asked_ ? nullptr : dialer_.unreached(); }
  void close() noexcept override { id_.reset(); }

 private:
  void on_cm_event(CmEvent& event) override {
    if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) return ask();
    if (event.type == RDMA_CM_EVENT_ESTABLISHED) return on_answer(event);
    if (const auto ending = dialer_.on_event(*id_, event)) end(*ending);
  }

  void on_device_lost(const std::string& reason) override {
    if (id_) end({EndReason::failed, ENODEV, reason});
  }

  void ask() {
    asked_ = true;
    if (id_->route.num_paths == 0) return end(failed_call(ENETUNREACH, "find a path"));
    const ibv_sa_path_rec& path = *id_->route.path_rec;
    const LookupHeader header{.version = LookupHeader::kVersion,
                              .data_size = static_cast<std::uint8_t>(data_.size()),
                              .source_lid = path.slid,
                              .queue_pair = htobe32(queue_pair_),
                              .service_level = path.sl,
                              .traffic_class = path.traffic_class,
                              .hop_limit = path.hop_limit,
                              .rate = path.rate,
                              .flow_label = path.flow_label,
                              .source_gid = path.sgid,
                              .destination_gid = path.dgid};
    const Bytes prefix = std::as_bytes(std::span(&header, 1));
    data_.insert(data_.begin(), prefix.begin(), prefix.end());
    rdma_conn_param question = carrying(data_, kLookupRoom);
    if (foreign(rdmacm().rdma_connect, id_.get(), &question) != 0)
      end(failed_call(errno, "send the request"));
  }

  void on_answer(const CmEvent& event) {
    DAT_IB_ADDR_HANDLE peer{};
    try {
      peer = zone_.add_peer(event.datagram.ah_attr, event.datagram.qp_num, dialer_.remote());
    } catch (const std::exception& error) {
      return end({EndReason::failed, 0, error.what()});
    }
    close();
    owner_.on_found(peer, event.private_data());
  }

  void end(const Ending& ending) {
    close();
    owner_.on_ended(ending);
  }

  LookupOwner& owner_;
  const VerbsZone& zone_;
  std::uint32_t queue_pair_;
  std::vector<std::byte> data_;
  CmId id_;
  Dialer dialer_;
  bool asked_ = false;
};

}  // namespace

std::unique_ptr<Lookup> RdmaCm::look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                        Bytes private_data) {
  check_fits(private_data, kLookupRoom - sizeof(LookupHeader));
  device().rely_on_standby();
  return std::make_unique<CmLookup>(*this, owner, static_cast<VerbsDatagrams&>(endpoint), remote,
                                    private_data);
}

}  // namespace redat::ia::verbs
