#pragma once

#include "ia/verbs/queue_pair.h"

namespace redat::ia::verbs {

// An endpoint's first queue pair, made with the endpoint. Making one is the slowest step of a connect, and
// would hold up the other handshakes under way.
class SparePair final : public Preparation, Dependent, QueuePairOwner {
 public:
  SparePair(Device& device, const WorkOwner& work) : Dependent(device), pair_(make(device, *this, work)) {}

  // In the INIT state: the endpoint's spare, or else a new one.
  static std::unique_ptr<QueuePair> take(Device& device, QueuePairOwner& owner, WorkOwner& work) {
    const std::unique_ptr<Preparation> prepared = std::move(work.prepared);
    std::unique_ptr<QueuePair> pair =
        prepared ? std::move(static_cast<SparePair&>(*prepared).pair_) : nullptr;
    if (!pair) return make(device, owner, work);
    pair->hand_to(owner);
    return pair;
  }

 private:
  static std::unique_ptr<QueuePair> make(Device& device, QueuePairOwner& owner, const WorkOwner& work) {
    SolicitedStream* const stream = work.shared_queue == nullptr ? work.solicited_stream : nullptr;
    auto pair = std::make_unique<QueuePair>(device, owner, work, IBV_QPT_RC, stream);
    if (const int error = pair->initialize()) fail_verbs(error, "initialise a queue pair");
    return pair;
  }

  void on_device_lost(const std::string& /*reason*/) override { pair_.reset(); }
  void on_partition_moved() override { pair_->initialize(); }
  void take_completions(Fetched& fetched) override { fetched.pop(); }
  void on_queue_event(ibv_event_type /*event*/) override {}

  std::unique_ptr<QueuePair> pair_;
};

}  // namespace redat::ia::verbs
