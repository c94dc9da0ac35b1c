#include "ia/progress/reactor.h"

#include <sys/timerfd.h>

#include <algorithm>

#include "ia/os/cancellation.h"
#include "ia/os/survive.h"
#include "ia/os/timespec.h"

namespace redat::ia {

int Watch::add(int fd) noexcept {
  epoll_event event{events_, {this}};
  const int result = epoll_ctl(reactor_->fd(), EPOLL_CTL_ADD, fd, &event);
  if (result == 0) fd_ = fd;
  return result;
}

void Watch::start(int fd, std::uint32_t events, Handler handler) {
  if (fd == fd_) {
    change(events);
  } else {
    stop();
    events_ = events;
    check_errno(add(fd), "watch a descriptor");
  }
  handler_ = std::move(handler);
}

void Watch::change(std::uint32_t events) {
  if (std::exchange(events_, events) == events || fd_ < 0) return;
  epoll_event event{events, {this}};
  epoll_ctl(reactor_->fd(), EPOLL_CTL_MOD, fd_, &event);
}

void Watch::stop() noexcept {
  if (fd_ < 0) return;
  // Closing is not enough: a child between fork and exec keeps the registration alive.
  epoll_ctl(reactor_->fd(), EPOLL_CTL_DEL, std::exchange(fd_, -1), nullptr);
  for (int index = 0; index < reactor_->ready_count_; ++index) {
    epoll_event& event = reactor_->ready_[static_cast<std::size_t>(index)];
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Watch::suspend() noexcept {
  const int fd = fd_;
  stop();
  fd_ = fd;
}

// Adding a descriptor reports it if it is ready, so no edge is lost.
bool Watch::move_to(Reactor& reactor) noexcept {
  const int fd = fd_;
  stop();
  reactor_ = &reactor;
  return fd < 0 || add(fd) == 0;
}

void Timer::start(Clock::duration delay, std::function<void()> handler) {
  cancel();
  position_ = reactor_->timers_.emplace(Clock::now() + delay, this);
  running_ = true;
  handler_ = std::move(handler);
  reactor_->wake_by(position_->first);
}

void Timer::cancel() noexcept {
  if (std::exchange(running_, false)) reactor_->timers_.erase(position_);
}

void Timer::move_to(Reactor& reactor) noexcept {
  if (running_) {
    position_ = reactor.timers_.insert(reactor_->timers_.extract(position_));
    reactor.wake_by(position_->first);
  }
  reactor_ = &reactor;
}

Alarm::Alarm() : fd_(Fd::make("create a timer", timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC)) {}

void Alarm::set(Clock::time_point when) const {
  const itimerspec setting{{}, to_timespec(when.time_since_epoch())};
  timerfd_settime(fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

Reactor::Reactor() : set_(Fd::make("create an epoll set", epoll_create1, EPOLL_CLOEXEC)) {}

Reactor::Dispatched Reactor::dispatch() {
  const Uncancellable held;
  ready_count_ = epoll_wait(fd(), ready_.data(), static_cast<int>(ready_.size()), 0);
  bool found = false;
  for (int index = 0; index < ready_count_; ++index) {
    const epoll_event event = ready_[static_cast<std::size_t>(index)];
    if (event.data.ptr == nullptr) continue;
    // A copy, since the handler may replace or destroy itself. Small handlers copy without allocating.
    found |=
        survive([&] { return Watch::Handler(static_cast<Watch*>(event.data.ptr)->handler_)(event.events); });
  }
  return {std::exchange(ready_count_, 0), found};
}

void Reactor::run_timers() {
  // Bounds how long the lock is held. If more timers are due, the alarm fires again at once.
  constexpr int kMostTimers = 64;
  const Clock::time_point now = Clock::now();
  for (int count = 0; count < kMostTimers && !timers_.empty() && timers_.begin()->first <= now; ++count) {
    Timer& timer = *timers_.begin()->second;
    timer.cancel();
    survive(std::exchange(timer.handler_, {}));  // the handler may destroy its Timer
  }
  alarm_at_ = Clock::time_point::max();
  if (!timers_.empty()) wake_by(timers_.begin()->first);
}

void Reactor::wake_by(Clock::time_point when) noexcept {
  if (when < alarm_at_) alarm_.set(alarm_at_ = when);
}

}  // namespace redat::ia
