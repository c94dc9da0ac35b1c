#include "ia/poll_set.h"

#include <utility>

namespace redat::ia {
namespace {

bool unlink(Pollable*& list, Pollable& source, Pollable* Pollable::*next) {
  for (Pollable** link = &list; *link != nullptr; link = &((*link)->*next)) {
    if (*link != &source) continue;
    *link = source.*next;
    return true;
  }
  return false;
}

}  // namespace

void PollSet::activate(Pollable& source) noexcept {
  if (source.cost_ == Pollable::Cost::system_call) {
    Pollable* const previous = std::exchange(costly_, &source);
    if (previous != nullptr && previous != &source && !previous->backlogged_) deactivate(*previous);
  }
  if (!source.backlogged_) source.last_busy_ = pass_;
  if (std::exchange(source.active_, true)) return;
  source.next_active_ = std::exchange(active_, &source);
  needs_arming = true;
  if (disarmed_) source.disarm();
}

void PollSet::add_backlog(Pollable& source) noexcept {
  activate(source);
  if (!std::exchange(source.backlogged_, true)) ++backlogs_;
}

void PollSet::defer(Pollable& source) noexcept {
  if (!std::exchange(source.deferred_, true)) source.next_deferred_ = std::exchange(deferred_, &source);
}

void PollSet::deactivate(Pollable& source) noexcept {
  if (costly_ == &source) costly_ = nullptr;
  if (std::exchange(source.backlogged_, false)) --backlogs_;
  if (!std::exchange(source.active_, false)) return;
  if (next_polled_ == &source) next_polled_ = source.next_active_;
  unlink(active_, source, &Pollable::next_active_);
}

void PollSet::remove(Pollable& source) noexcept {
  deactivate(source);
  if (std::exchange(source.deferred_, false) && !unlink(deferred_, source, &Pollable::next_deferred_))
    unlink(flushing_, source, &Pollable::next_deferred_);
}

bool PollSet::poll(std::uint32_t passes) {
  bool found = false;
  int position = 0;
  // The list is newest first, so in a crowd the oldest go back to their descriptors.
  for (Pollable* source = active_; source != nullptr; source = next_polled_) {
    next_polled_ = source->next_active_;
    if (source->backlogged_) continue;
    if (++position > kMostActive ? drop_unless_busy(*source) : survive([source] { return source->poll(); })) {
      source->last_busy_ = pass_;
      found = true;
    }
  }
  if (backlogs_ != 0) {
    serve_backlog();
    found = true;
  }
  pass_ += passes;
  if (pass_ - dropped_at_ >= kIdlePasses) drop_idle();
  return found;
}

void PollSet::serve_backlog() {
  Pollable* oldest = nullptr;
  for (Pollable* source = active_; source != nullptr; source = source->next_active_) {
    if (source->backlogged_ &&
        (oldest == nullptr || pass_ - source->last_busy_ >= pass_ - oldest->last_busy_))
      oldest = source;
  }
  oldest->backlogged_ = false;
  --backlogs_;
  activate(*oldest);
  survive([oldest] { return oldest->poll(); });
}

void PollSet::arm() {
  disarmed_ = needs_arming = false;
  for (Pollable* source = active_; source != nullptr; source = source->next_active_) source->arm();
}

void PollSet::disarm() {
  disarmed_ = true;
  for (Pollable* source = active_; source != nullptr; source = source->next_active_) source->disarm();
}

// Returns whether the source had work, and so stays active.
bool PollSet::drop_unless_busy(Pollable& source) {
  source.arm();
  const bool busy = survive([&source] { return source.poll(); }) || source.backlogged_;
  if (!busy) {
    deactivate(source);
  } else if (disarmed_ && source.active_) {
    source.disarm();
  }
  return busy;
}

void PollSet::drop_idle() {
  // Polling a few idle sources costs less than the doorbell that would wake one.
  constexpr int kKeptLonger = 4;
  int kept = 0;
  dropped_at_ = pass_;
  for (Pollable* source = active_; source != nullptr; source = next_polled_) {
    next_polled_ = source->next_active_;
    const std::uint32_t idle = pass_ - source->last_busy_;
    if (idle < kIdlePasses || (idle < 64 * kIdlePasses && ++kept <= kKeptLonger)) continue;
    // Work found here must make the caller arm and look again, as work in the pass does.
    if (drop_unless_busy(*source)) needs_arming = true;
  }
}

void PollSet::flush(bool overdue) {
  flushing_ = std::exchange(deferred_, nullptr);
  while (Pollable* source = flushing_) {
    flushing_ = source->next_deferred_;
    source->deferred_ = false;
    survive([source, overdue] { source->flush(overdue); });
  }
}

}  // namespace redat::ia
