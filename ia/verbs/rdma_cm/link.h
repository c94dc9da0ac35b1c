// A connection that one rdma_cm id sets up and ends.
#pragma once

#include "ia/verbs/link.h"
#include "ia/verbs/rdma_cm/blocking.h"
#include "ia/verbs/rdma_cm/dialer.h"

namespace redat::ia::verbs {

class CmLink final : public VerbsLink, CmHandler {
 public:
  // One of connect() and accept() follows.
  CmLink(RdmaCm& manager, LinkOwner& owner, WorkOwner& work);

  void connect(const Address& remote, Bytes private_data);
  // Takes the id, unless it throws. `offer` is the request's parameters.
  void accept(CmId& id, const rdma_conn_param& offer, Bytes private_data);

  const char* unreached() const override;

 private:
  void on_cm_event(CmEvent& event) override;
  void on_dialing_event(const CmEvent& event);
  rdma_conn_param parameters(Bytes private_data, std::size_t limit, unsigned reads_in,
                             unsigned reads_out) const;
  int follow_path(const rdma_conn_param* accepted);
  void send_request();
  void on_connect_returned();
  void take_queue_pair_back();

  void on_early_data() override;
  void catch_up() override { manager_.channel().dispatch_all(); }
  bool try_to_close_stream(bool late) override;
  void release_queue_pair() override;
  void hang_up() noexcept override;

  RdmaCm& manager_;
  CmId id_;
  std::optional<Dialer> dialer_;
  std::vector<std::byte> request_data_;
  bool requested_ = false;
  Timer notify_timer_;

  // On iWARP.
  std::unique_ptr<Connector> connector_;
  Watch connector_watch_;
  bool stream_open_ = false;  // from the connect or accept until the kernel says that TCP is over
  bool closing_ = false;
};

}  // namespace redat::ia::verbs
