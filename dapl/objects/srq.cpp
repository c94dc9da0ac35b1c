#include "dapl/objects/srq.h"

#include <numeric>

#include "dapl/runtime/call.h"

namespace redat::dapl {

Srq::Srq(Ia& ia, Pz& pz, const DAT_SRQ_ATTR& attributes)
    : Object(ia, kType),
      pz_(&pz),
      max_segments_(static_cast<std::uint32_t>(attributes.max_recv_iov)),
      depth_(attributes.max_recv_dtos),
      low_watermark_(attributes.low_watermark),
      watermark_armed_(attributes.low_watermark > 0) {
  reserve_slots(static_cast<std::uint32_t>(depth_));
  device_queue_ =
      ia.adapter().create_shared_queue(*this, *pz.zone(), static_cast<std::uint32_t>(depth_), max_segments_);
}

// Slots only grow, since a device may hold any of them. The free list always ends at next_.size().
void Srq::reserve_slots(std::uint32_t count) {
  const auto known = static_cast<std::uint32_t>(next_.size());
  if (count <= known) return;
  ia::WorkArray slots(count, max_segments_);
  next_.resize(count);
  std::iota(next_.begin() + known, next_.end(), known + 1);
  slots.copy_from(slots_, known);
  slots_ = std::move(slots);
}

void Srq::describe(DAT_SRQ_PARAM& param) const {
  param = {ia().public_handle(),
           DAT_SRQ_STATE_OPERATIONAL,
           pz_.handle(),
           depth_,
           static_cast<DAT_COUNT>(max_segments_),
           low_watermark_,
           available_,
           outstanding_};
}

void Srq::post(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie) {
  if (available_ >= depth_) ia::fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_SRQ, "the SRQ is full");
  const std::uint32_t slot = first_free_;
  ia::Work& work = slots_[slot];
  work.cookie = cookie.as_64;
  work.op = ia::Op::receive;
  work.flags = 0;
  load_vector(ia().regions(), pz_->zone(), true, count, triplets, max_segments_, work);
  if (device_queue_) device_queue_->post(work, slot);
  first_free_ = next_[slot];
  if (!device_queue_) {
    (available_ == 0 ? oldest_ : next_[newest_]) = slot;
    newest_ = slot;
  }
  ++available_;
  ++outstanding_;
  while (available_ > 0 && !waiters_.empty()) {
    Waiter& first = *waiters_.front();
    waiters_.remove(first);
    first.on_shared_receive_posted();
  }
}

bool Srq::take(std::uint32_t slot, Waiter* waiter, ia::Work& receive) {
  if (available_ == 0) {
    if (waiter != nullptr) waiters_.add(*waiter);
    return false;
  }
  if (slot == ia::WorkOwner::kOldestSlot) slot = std::exchange(oldest_, next_[oldest_]);
  slots_[slot].copy_to(receive);
  next_[slot] = std::exchange(first_free_, slot);
  --available_;
  check_low_watermark();
  return true;
}

void Srq::on_slot_unused(std::uint32_t slot) { device_queue_->post(slots_[slot], slot); }

void Srq::resize(DAT_COUNT depth) {
  check_argument(depth > 0 && depth <= ia().capabilities().max_shared_depth, 2,
                 "the depth must be from 1 to max_recv_per_srq");
  if (depth < outstanding_ || depth <= low_watermark_) {
    ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE,
             "the depth is below the outstanding buffers or the low watermark");
  }
  reserve_slots(static_cast<std::uint32_t>(depth));
  if (device_queue_) device_queue_->resize(static_cast<std::uint32_t>(depth));
  depth_ = depth;
}

void Srq::set_low_watermark(DAT_COUNT watermark) {
  check_argument(watermark >= 0 && watermark <= depth_, 2, "the watermark must be from 0 to the SRQ's depth");
  low_watermark_ = watermark;
  watermark_armed_ = true;
  check_low_watermark();
}

void Srq::check_low_watermark() {
  if (available_ >= low_watermark_ || !std::exchange(watermark_armed_, false)) return;
  ia().raise_async(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, handle(), DAT_SRQ_LOW_WATERMARK_EVENT);
}

}  // namespace redat::dapl
