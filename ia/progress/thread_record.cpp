#include "ia/progress/thread_record.h"

#include <new>

namespace redat::ia {

ThreadRecord* ThreadRecord::adopt() noexcept {
  static constinit std::atomic<ThreadRecord*> all = nullptr;
  for (own_ = all.load(std::memory_order_acquire); own_ != nullptr; own_ = own_->next_) {
    // Reuse the record of an exited thread whose storage had this address. This thread inherits any lock that
    // the other owned, so the load acquires what that did under it.
    if (own_->thread_ == &own_ && own_->inside.load(std::memory_order_acquire) == nullptr) return own_;
  }
  own_ = new (std::nothrow) ThreadRecord;
  if (own_ == nullptr) return nullptr;
  own_->thread_ = &own_;
  while (!all.compare_exchange_weak(own_->next_, own_, std::memory_order_acq_rel)) continue;
  return own_;
}

}  // namespace redat::ia
