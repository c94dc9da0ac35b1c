#include "ia/verbs/shared_queue.h"

#include <algorithm>

#include "ia/verbs/queue_pair.h"

namespace redat::ia::verbs {
namespace {

// Leaves a small queue room to grow in the device.
constexpr std::uint32_t kLeastCapacity = 255;

}  // namespace

VerbsSharedQueue::VerbsSharedQueue(Device& device, SharedQueueOwner& owner, const VerbsZone& zone,
                                   std::uint32_t depth, std::uint32_t max_segments)
    : device_(device),
      owner_(owner),
      zone_(zone),
      // Some drivers keep one entry for themselves.
      capacity_(std::min(std::max(depth, kLeastCapacity),
                         static_cast<std::uint32_t>(device.limits().max_srq_wr - 1))),
      room_(device.completions(), capacity_) {
  ibv_srq_init_attr attributes{};
  attributes.attr.max_wr = capacity_;
  attributes.attr.max_sge = std::max(max_segments, 1U);
  handle_ = own(foreign(rdma().ibv_create_srq, zone.domain(), &attributes), "create a shared receive queue");
}

void VerbsSharedQueue::post(const Work& receive, std::uint32_t slot) {
  const std::span<const Segment> segments = receive.segments();
  if (posted_ == capacity_ || !waiting_.empty() || device_.lost()) {
    waiting_.push_back({{segments.begin(), segments.end()}, slot});
  } else if (const int error = post_now(segments, slot)) {
    fail_errno(error, "post a shared receive");
  }
}

void VerbsSharedQueue::on_consumed() {
  --posted_;
  while (!waiting_.empty() && posted_ < capacity_ &&
         post_now(waiting_.front().segments, waiting_.front().slot) == 0) {
    waiting_.pop_front();
  }
}

int VerbsSharedQueue::post_now(std::span<const Segment> segments, std::uint32_t slot) {
  ibv_recv_wr request = receive_request(segments, device_.driver(), work_id(Posted::shared_receive, slot));
  ibv_recv_wr* refused = nullptr;
  const int error = error_from(ibv_post_srq_recv(handle_.get(), &request, &refused));
  if (error == 0) ++posted_;
  return error;
}

}  // namespace redat::ia::verbs
