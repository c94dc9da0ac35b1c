#pragma once

#include <list>
#include <optional>
#include <vector>

#include "dapl/objects/memory.h"

namespace redat::dapl {

// Receives that several endpoints draw on. A buffer keeps its slot until an endpoint takes it.
class Srq final : public Object, private ia::SharedQueueOwner {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_SRQ;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_SRQ;

  // An endpoint whose next message waits for a buffer. Waiters get new buffers in the order in which they
  // asked.
  class Waiter {
   public:
    virtual void on_shared_receive_posted() = 0;

    ia::ListHook<Waiter> hook;

   protected:
    ~Waiter() = default;
  };

  Srq(Ia& ia, Pz& pz, const DAT_SRQ_ATTR& attributes);

  ia::SharedQueue* device_queue() const { return device_queue_.get(); }
  std::uint32_t max_segments() const { return max_segments_; }
  std::uint32_t depth() const { return static_cast<std::uint32_t>(depth_); }
  const Pz* pz() const { return pz_.get(); }
  void describe(DAT_SRQ_PARAM& param) const;

  void post(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie);
  void resize(DAT_COUNT depth);
  void set_low_watermark(DAT_COUNT watermark);

  // Moves the buffer in `slot`, or the oldest for kOldestSlot, into `receive`. If the SRQ is empty, returns
  // false and tells `waiter`, if any, of the next post.
  bool take(std::uint32_t slot, Waiter* waiter, ia::Work& receive);
  void stop_waiting(Waiter& waiter) { waiters_.remove(waiter); }
  // The application has seen, or will never see, the completion of a buffer that was taken.
  void on_reaped() { --outstanding_; }

 private:
  void on_slot_unused(std::uint32_t slot) override;
  void reserve_slots(std::uint32_t count);
  void check_low_watermark();

  Use<Pz> pz_;
  std::uint32_t max_segments_;
  DAT_COUNT depth_;
  DAT_COUNT low_watermark_;
  bool watermark_armed_ = false;
  DAT_COUNT available_ = 0;
  DAT_COUNT outstanding_ = 0;  // available, or taken and not yet reaped
  ia::WorkArray slots_;
  std::vector<std::uint32_t> next_;  // by slot: the next in the list of free slots, or of available ones
  std::uint32_t first_free_ = 0;
  std::uint32_t oldest_ = 0;
  std::uint32_t newest_ = 0;
  std::unique_ptr<ia::SharedQueue> device_queue_;
  ia::IntrusiveList<Waiter, &Waiter::hook> waiters_;
};

}  // namespace redat::dapl
