#include "ia/progress/poll_set.h"

#include <algorithm>
#include <utility>

namespace redat::ia {

void PollSet::recount(int more_sources) {
  count_ += more_sources;
  weight_ = (count_ == 0 || costly_ != nullptr ? kSystemCall : 1) + count_ / 4;
}

void PollSet::activate(Pollable& source) noexcept {
  if (source.cost_ == Pollable::Cost::system_call) {
    Pollable* const previous = std::exchange(costly_, &source);
    if (previous != nullptr && previous != &source && !previous->backlogged()) deactivate(*previous);
  }
  const bool joined = active_.add(source);
  recount(joined ? 1 : 0);
  source.was_busy_ = true;
  if ((std::exchange(source.leaving_, false) || joined) && !armed_) source.disarm();
}

void PollSet::deactivate(Pollable& source) noexcept {
  if (costly_ == &source) costly_ = nullptr;
  backlog_.remove(source);
  recount(active_.remove(source) ? -1 : 0);
}

void PollSet::add_backlog(Pollable& source) noexcept {
  activate(source);
  backlog_.add(source);
}

void PollSet::remove(Pollable& source) noexcept {
  deactivate(source);
  deferred_.remove(source);
}

bool PollSet::serve(Pollable& source) {
  if (source.backlogged()) return true;
  activate(source);
  const bool found = poll(source);
  return (armed_ && arm_and_drain(source, false)) || found;
}

bool PollSet::serve_backlog() {
  Pollable* const oldest = backlog_.front();
  return oldest != nullptr && backlog_.remove(*oldest) && serve(*oldest);
}

// Leaves the source armed with nothing waiting, or else with a backlog.
bool PollSet::arm_and_drain(Pollable& source, bool for_long) {
  constexpr int kMostRounds = 4;
  for (int round = 0; round < kMostRounds; ++round) {
    if (!source.active() || source.backlogged() || !source.arm(for_long) || !poll(source)) return round > 0;
  }
  if (source.active()) add_backlog(source);
  return true;
}

bool PollSet::arm() {
  armed_ = true;
  bool found = false;
  active_.for_each([&](Pollable& source) {
    if (source.backlogged()) source.arm(false);
    found |= arm_and_drain(source, source.leaving_);
  });
  return found;
}

void PollSet::disarm() {
  armed_ = false;
  active_.for_each_if([](const Pollable& source) { return !source.leaving_; },
                      [](Pollable& source) { source.disarm(); });
}

void PollSet::sweep(Time now) {
  active_.for_each([&](Pollable& source) {
    if (now - source.idle_since_ > (source.leaving_ ? kLastLookAfter : kLongestIdle) && !source.was_busy_) {
      if (arm_and_drain(source, true) || source.backlogged()) {
        source.leaving_ = true;
      } else if (std::exchange(source.leaving_, true)) {
        return deactivate(source);
      }
      source.idle_since_ = now;
    }
    if (!source.was_busy_ || !source.active()) return;
    // The source has had work, so it stays. Undo the arming if it was about to leave.
    if (std::exchange(source.leaving_, false) && !armed_) source.disarm();
    source.was_busy_ = false;
    source.idle_since_ = now;
  });
}

// A source that defers again in its flush goes to the back, and is not flushed twice.
std::uint64_t PollSet::flush(std::uint64_t turn) {
  const std::uint64_t walk = ++walks_;
  deferred_.for_each([&](Pollable& source) {
    if (source.due_turn_ > turn || std::exchange(source.flushed_in_, walk) == walk) return;
    deferred_.remove(source);
    survive([&source] { source.flush(); });
  });
  std::uint64_t next = kNever;
  deferred_.for_each([&](const Pollable& source) { next = std::min(next, source.due_turn_); });
  return next;
}

}  // namespace redat::ia
