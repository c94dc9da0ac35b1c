// A connection: one rdma_cm id and one reliable queue pair. link.cpp has its beginning,
// link_transfer.cpp the data path, and link_ending.cpp its end.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ia/link.h"
#include "ia/verbs/memory.h"
#include "ia/verbs/queue_pair.h"
#include "ia/verbs/rdma_cm/dialer.h"
#include "ia/verbs/shared_queue.h"

namespace redat::ia::verbs {

class VerbsLink final : public Link, Dependent, CmHandler, QueuePairOwner {
 public:
  // One of connect() and accept() follows.
  VerbsLink(Device& device, LinkOwner& owner, WorkOwner& work);

  void connect(const Address& remote, Bytes private_data);
  // Takes the id, unless it throws. `offer` is the request's parameters.
  void accept(CmId& id, const rdma_conn_param& offer, Bytes private_data);

  LinkInfo info() const override { return info_; }
  const char* unreached() const override;
  void request_posted(const Work& work) override;
  void receive_posted() override;
  std::uint32_t bind(Window& window, const Binding& binding) override;
  void drain() override;
  bool quiesce() noexcept override;
  void close() noexcept override;

 private:
  enum class State : std::uint8_t {
    dialing,
    accepting,
    connected,
    stopping,  // the device is flushing the queue pair
    stopped,   // the queue pair has gone, and its last completions are being reported
    closed,
  };

  struct PendingBind {
    std::uint32_t sequence;
    std::shared_ptr<WindowBinding> bound;
  };

  void on_cm_event(CmEvent& event) override;
  void on_dialing_event(const CmEvent& event);
  void on_queue_event(ibv_event_type event) override;
  void on_device_lost(const std::string& reason) override;
  bool on_keepalive() override;
  bool holds_requests() const override;

  void prepare_queue_pair();
  rdma_conn_param parameters(Bytes private_data, std::size_t limit, unsigned reads_in,
                             unsigned reads_out) const;
  int make_ready(const rdma_conn_param* accepted);
  void send_request();
  void on_connect_returned();
  void take_queue_pair_back();
  void establish(Bytes private_data);

  void on_disconnected(int status);
  void end_soon(Ending ending, Clock::duration delay = {});
  void fail_to(const char* what, int error);
  void end(Ending ending);
  void report_end();
  bool try_to_stop();
  bool try_to_close_stream(bool late);
  void check_on_stop();
  void destroy_queue_pair();
  void report_last_completions();
  void abandon_queue_pair();
  void hang_up() noexcept;
  std::optional<Ending> fault() const;
  void report_failures();

  void on_completion(const ibv_wc& completion) override;
  void on_irregular_completion(const ibv_wc& completion);
  void on_sent(const ibv_wc& completion);
  void on_sent_in_any_order(std::uint32_t sequence);
  void on_received(const ibv_wc& completion);
  void note_failure(const ibv_wc& completion);
  void complete_requests_before(std::uint32_t sequence);
  void post_receive(const Work& receive);
  void post_queued_receives();
  void post_unusual_request(const Work& work);
  bool awaits_bytes(std::uint32_t sequence) const;
  void post_waiting_requests();
  bool wants_completion(const Work& work) const;
  unsigned inline_flag(const Work& work) const;
  bool goes_as_read(const Work& work) const;
  bool holds_back();
  void release_sends();
  int post_request(const Work& work, std::uint32_t sequence);
  int post_bind(ibv_send_wr& request, std::uint32_t sequence);
  int post_probe(ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE);
  void watch_stream(bool heard);

  LinkOwner& owner_;
  WorkOwner& work_;
  VerbsSharedQueue* const shared_;
  SolicitedStream* const stream_;  // if null, every message counts as solicited
  const bool iwarp_;
  std::optional<QueuePair> pair_;

  State state_ = State::dialing;
  bool may_send_ = false;
  bool heard_ = false;  // something has completed since the last keepalive period
  bool must_drain_ = false;
  bool taking_ = false;  // inside take_shared_receive
  bool established_ = false;
  bool peer_gone_ = false;
  std::uint8_t probes_ = 0;
  std::uint32_t next_request_;     // the first that the device has not been given
  std::uint32_t confirmed_;        // the first that is not known to have succeeded
  std::uint32_t unsignalled_ = 0;  // requests since the last that asked for a completion
  std::uint32_t signal_interval_;
  std::uint32_t stores_end_;  // one past the last read or atomic

  CmId id_;
  LinkInfo info_;
  std::optional<Dialer> dialer_;
  std::vector<std::byte> request_data_;
  bool requested_ = false;

  // On iWARP.
  std::unique_ptr<Connector> connector_;
  Watch connector_watch_;
  bool stream_open_ = false;  // from the connect or accept until the kernel says that TCP is over
  bool closing_ = false;
  bool may_read_ = true;
  std::uint8_t silent_periods_ = 0;
  std::uint32_t probed_at_ = 0;
  std::uint32_t reads_done_;  // one past the last completed request of each kind
  std::uint32_t others_done_;

  std::vector<PendingBind> binds_;
  WindowBindings own_bindings_;  // those that only this link's peer may use

  // What the queue pair had completed when it was destroyed, and how much of that has been handled.
  std::vector<ibv_wc> last_;
  std::size_t last_handled_ = 0;
  // The first failure of each queue. They are reported after every success.
  std::optional<ibv_wc> failed_send_;
  std::optional<ibv_wc> failed_receive_;
  std::optional<Ending> ending_;    // what is about to be reported
  bool device_complained_ = false;  // and that is the device's own word
  bool reporting_end_ = false;      // the link is stopping for that, and not for its owner
  Clock::time_point stopping_since_;
  bool in_error_state_ = false;
  bool awaits_sends_ = false;
  bool awaits_shared_queue_ = false;
  Timer timer_;
};

}  // namespace redat::ia::verbs
