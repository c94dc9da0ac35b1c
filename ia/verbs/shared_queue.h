#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "ia/link.h"
#include "ia/verbs/memory.h"

namespace redat::ia::verbs {

// Few devices can resize a shared queue, so this one never does. Receives beyond the depth of the device's
// queue wait here, and follow in order as it empties.
class VerbsSharedQueue final : public SharedQueue {
 public:
  VerbsSharedQueue(Device& device, SharedQueueOwner& owner, const VerbsZone& zone, std::uint32_t depth,
                   std::uint32_t max_segments);

  void post(const Work& receive, std::uint32_t slot) override;
  void resize(std::uint32_t) override {}

  ibv_srq* handle() const { return handle_.get(); }
  // Where the receives of all its queue pairs complete.
  ibv_cq* completion_queue() const { return room_.queue(); }
  void add_parents(Parents& parents) const {
    parents.push_back(handle_);
    room_.add_parents(parents);
    zone_.add_parents(parents);
  }

  // The device has completed one receive.
  void on_consumed();
  void give_back(std::uint32_t slot) { owner_.on_slot_unused(slot); }

 private:
  struct Waiting {
    std::vector<Segment> segments;
    std::uint32_t slot;
  };

  int post_now(std::span<const Segment> segments, std::uint32_t slot);

  const Device& device_;
  SharedQueueOwner& owner_;
  const VerbsZone& zone_;
  std::uint32_t capacity_;
  std::uint32_t posted_ = 0;
  std::deque<Waiting> waiting_;
  Completions::Room room_;
  std::shared_ptr<ibv_srq> handle_;
};

}  // namespace redat::ia::verbs
