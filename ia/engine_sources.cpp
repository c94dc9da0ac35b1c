// How watches, timers and sources join and leave an engine.
#include <cerrno>

#include "ia/cancellation.h"
#include "ia/engine.h"
#include "ia/error.h"
#include "ia/standby.h"

namespace redat::ia {
namespace {

bool unlink(Source*& list, Source* source, Source* Source::*next) {
  for (Source** link = &list; *link != nullptr; link = &((*link)->*next)) {
    if (*link != source) continue;
    *link = source->*next;
    return true;
  }
  return false;
}

}  // namespace

void Watch::start(int fd, std::uint32_t events, Handler handler) {
  if (fd == fd_) {
    change(events);
  } else {
    stop();
    epoll_event event{events, {this}};
    if (epoll_ctl(engine_.descriptors_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      fail_errno(errno, "watch a descriptor");
    }
    fd_ = fd;
    events_ = events;
  }
  handler_ = std::move(handler);
  engine_.descriptor_interval_ = 1;
  engine_.until_descriptors_.store(0, std::memory_order_relaxed);
}

void Watch::change(std::uint32_t events) {
  if (std::exchange(events_, events) != events) repeat();
}

void Watch::repeat() {
  if (fd_ < 0) return;
  epoll_event event{events_, {this}};
  epoll_ctl(engine_.descriptors_.get(), EPOLL_CTL_MOD, fd_, &event);
}

void Watch::stop() noexcept {
  if (fd_ < 0) return;
  // Closing is not enough: a child between fork and exec keeps the registration alive.
  epoll_ctl(engine_.descriptors_.get(), EPOLL_CTL_DEL, std::exchange(fd_, -1), nullptr);
  for (int index = 0; index < engine_.ready_count_; ++index) {
    epoll_event& event = engine_.ready_[static_cast<std::size_t>(index)];
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Timer::start(Clock::duration delay, std::function<void()> handler) {
  cancel();
  const Clock::time_point when = Clock::now() + delay;
  position_ = engine_.timers_.emplace(when, this);
  running_ = true;
  handler_ = std::move(handler);
  if (when >= engine_.alarm_) return;
  engine_.standby_->set_alarm(when);
  engine_.alarm_ = when;
}

void Timer::cancel() noexcept {
  if (std::exchange(running_, false)) engine_.timers_.erase(position_);
}

void Source::heat() noexcept {
  last_busy_ = engine_.turn();
  if (std::exchange(hot_, true)) return;
  next_hot_ = std::exchange(engine_.hot_, this);
  engine_.needs_arming_ = true;
  if (engine_.leased()) disarm();
}

void Source::focus() noexcept {
  Source* const previous = std::exchange(engine_.focused_, this);
  if (previous != nullptr && previous != this) engine_.cool(*previous);
  heat();
}

void Source::kick() noexcept {
  heat();
  if (!engine_.leased()) engine_.nudge_.set();
}

void Source::defer() noexcept {
  if (std::exchange(deferred_, true)) return;
  next_deferred_ = std::exchange(engine_.deferred_, this);
  engine_.needs_tick_.store(true, std::memory_order_relaxed);
  engine_.start_ticking();
}

void Source::withdraw() noexcept {
  engine_.cool(*this);
  if (std::exchange(deferred_, false) && !unlink(engine_.deferred_, this, &Source::next_deferred_)) {
    unlink(engine_.flushing_, this, &Source::next_deferred_);
  }
}

void Engine::cool(Source& source) noexcept {
  if (focused_ == &source) focused_ = nullptr;
  if (!std::exchange(source.hot_, false)) return;
  if (next_polled_ == &source) next_polled_ = source.next_hot_;
  unlink(hot_, &source, &Source::next_hot_);
}

void Engine::retire(std::unique_ptr<Retirable> object) noexcept {
  if (!object) return;
  object->next_retired_ = std::move(retired_);
  retired_ = std::move(object);
}

void Engine::destroy_retired() noexcept {
  while (retired_) {
    const Uncancellable held;
    const std::unique_ptr<Retirable> object = std::move(retired_);
    retired_ = std::move(object->next_retired_);
  }
}

}  // namespace redat::ia
