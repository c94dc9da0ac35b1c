#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "ia/link.h"
#include "ia/verbs/memory.h"
#include "ia/verbs/queue_pair.h"
#include "ia/verbs/shared_queue.h"

namespace redat::ia::verbs {

// A UD queue pair. Every send is signalled, so that its address handle can be let go.
class VerbsDatagrams final : public Datagrams, Dependent, QueuePairOwner {
 public:
  VerbsDatagrams(Device& device, WorkOwner& work, const Address& local);
  ~VerbsDatagrams() override;

  const VerbsZone& zone() const { return zone_; }

  LinkInfo info() const override { return info_; }
  void address(Work& send, const DAT_IB_ADDR_HANDLE& peer) override;
  void request_posted() override;
  void receive_posted() override;
  bool quiesce() noexcept override;

 private:
  void take_completions(Fetched& fetched) override;
  void on_queue_event(ibv_event_type event) override;
  void on_device_lost(const std::string& reason) override;
  void on_partition_moved() override { restart_soon(); }

  int start();
  void post_sends();
  void report(const ibv_wc& completion);
  void complete_send(DAT_DTO_COMPLETION_STATUS status);
  bool try_to_stop();
  void restart_soon();
  void restart();
  void give_up();

  WorkOwner& work_;
  const VerbsZone& zone_;
  VerbsSharedQueue* const shared_;
  LinkInfo info_;
  std::deque<AddressHandle> peers_;  // of each queued send
  std::optional<QueuePair> pair_;    // empty once it has failed for good
  std::uint32_t next_request_ = 0;
  std::uint32_t next_receive_ = 0;
  bool running_ = false;
  bool closing_ = false;
  std::optional<Clock::time_point> stopping_since_;
  bool stopped_ = false;
  // What the device would not even take. It fails when its turn comes.
  std::optional<std::uint32_t> refused_request_;
  std::optional<std::uint32_t> refused_receive_;
  Timer timer_;
};

}  // namespace redat::ia::verbs
