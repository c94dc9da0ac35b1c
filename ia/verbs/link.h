// A connection: one reliable queue pair. link.cpp has its beginning, link_transfer.cpp the data path, and
// link_ending.cpp its end. A connection manager derives from it, and adds the messages.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ia/link.h"
#include "ia/verbs/memory.h"
#include "ia/verbs/queue_pair.h"
#include "ia/verbs/shared_queue.h"

namespace redat::ia::verbs {

class VerbsLink : public Link, protected Dependent, QueuePairOwner {
 public:
  LinkInfo info() const final { return info_; }
  void request_posted(const Work& work) final;
  void receive_posted() final;
  void plain_receive_posted(const Work& receive) final;
  std::uint32_t bind(Window& window, const Binding& binding) override;
  void drain() final;
  bool quiesce() noexcept final;
  void close() noexcept final;

 protected:
  static constexpr std::uint8_t kMostRetries = 7;  // for a missing receive, this means for ever

  enum class State : std::uint8_t {
    dialing,
    accepting,
    connected,
    stopping,  // the device is flushing the queue pair
    stopped,   // the queue pair has gone, and its last completions are being reported
    closed,
  };

  // Fills in the attributes for the state that they name, and sets their mask. Returns 0 or an errno value.
  using Path = std::function<int(ibv_qp_attr& attributes, int& mask)>;

  VerbsLink(Device& device, LinkOwner& owner, WorkOwner& work);

  void prepare_queue_pair(State state);
  // Takes the queue pair from the state `first` to that in which it can send. Returns 0 or an errno value.
  int make_ready(ibv_qp_state first, const Path& path);
  void establish(Bytes private_data);
  void end(Ending ending);
  void end_soon(Ending ending, Clock::duration delay = {});
  // The peer has disconnected, or its process has ended.
  void on_disconnected(int status);
  // As on_disconnected(), for news that came by a socket or a datagram. That may have overtaken the device's
  // last acknowledgement, so this waits briefly for it.
  void end_without_peer(Ending ending);
  // Posts a signalled, empty request. While dialing, its completion establishes the connection. Returns 0 or
  // an errno value.
  int post_probe(ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE);
  // For a link that takes over another's connection.
  void hand_to(LinkOwner& owner, const LinkInfo& ends) {
    owner_ = &owner;
    info_ = {info_.transport, ends.local, ends.remote, info_.queue_pair, false, ends.peer, ends.detour};
  }

  // The peer's data has overtaken the last message of the handshake, which may also be lost.
  virtual void on_early_data() = 0;
  // The queue pair has gone. Tells the peer.
  virtual void hang_up() noexcept = 0;
  virtual void release_queue_pair() { pair_->destroy(last_); }
  // On iWARP, data can overtake the reply, which is already queued.
  virtual void catch_up() {}
  // On iWARP, returns whether the queue pair may be stopped.
  virtual bool try_to_close_stream(bool /*late*/) { return true; }

  State state() const { return state_; }
  bool was_established() const { return established_; }
  bool peer_has_gone() const { return peer_gone_; }
  void on_peer_gone() { peer_gone_ = true; }
  void forbid_reads() { may_read_ = false; }
  const WorkOwner& work() const { return work_; }
  QueuePair& pair() { return *pair_; }
  Owned<ibv_qp> abandon_queue_pair(Parents& parents) { return pair_->abandon(last_, work_, parents); }
  void set_ends(const Address& local, const Address& remote) {
    info_.local = local;
    info_.remote = remote;
  }

 private:
  struct PendingBind {
    std::uint32_t sequence;
    std::shared_ptr<WindowBinding> bound;
  };

  void on_queue_event(ibv_event_type event) final;
  void on_device_lost(const std::string& reason) final;
  bool on_keepalive() final;
  bool holds_requests() const final;

  void fail_to(const char* what, int result);  // of a driver, or an errno value
  bool awaits_acknowledgement() const;
  void report_end();
  bool try_to_stop();
  void check_on_stop();
  void destroy_queue_pair();
  void report_last_completions();
  std::optional<Ending> fault() const;
  void report_failures();

  void take_completions(Fetched& fetched) final;
  void take_completion(Fetched& fetched);
  void on_irregular_completion(const ibv_wc& completion);
  void on_sent(const ibv_wc& completion);
  void on_sent_in_any_order(std::uint32_t sequence);
  void on_received(const ibv_wc& completion);
  void note_failure(const ibv_wc& completion);
  void complete_requests_before(std::uint32_t sequence);
  void post_receive(const Work& receive);
  void post_plain(const Work& work, bool signalled);
  void post_queued_receives();
  void post_unusual_request(const Work& work);
  bool awaits_bytes(std::uint32_t sequence) const;
  void post_waiting_requests();
  bool wants_completion(const Work& work) const;
  bool goes_as_read(const Work& work) const;
  bool holds_back();
  void release_sends();
  int post_request(const Work& work, std::uint32_t sequence);
  int post_bind(ibv_send_wr& request, std::uint32_t sequence);
  void watch_stream(bool heard);

  LinkOwner* owner_;
  WorkOwner& work_;
  VerbsSharedQueue* const shared_;
  SolicitedStream* const stream_;  // if null, every message counts as solicited
  const bool iwarp_;
  std::unique_ptr<QueuePair> pair_;

  State state_ = State::dialing;
  bool may_send_ = false;  // while true, every posted request has been given to the device
  bool heard_ = false;     // something has completed since the last keepalive period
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

  LinkInfo info_;

  // On iWARP.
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
  bool device_complained_ = false;  // `ending_` comes from an asynchronous event of the device
  bool reporting_end_ = false;      // the link is stopping to report `ending_`, not because its owner asked
  Clock::time_point stopping_since_;
  bool in_error_state_ = false;
  bool awaits_sends_ = false;
  bool awaits_shared_queue_ = false;
  Timer timer_;
};

}  // namespace redat::ia::verbs
